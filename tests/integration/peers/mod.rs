//! recap beside the real programs that it works with. `tests/run --all` installs and starts them.

mod bridges;
mod claude_code;
mod clients;
mod differential;
mod languages;
mod lending;
mod local_models;
mod managers;
mod openclaw;
pub mod pi;
mod planning;
mod preparing;
mod proxy;
mod publishing;
mod recall;
mod replicas;
mod report_page;
pub mod sdks;
mod setup;
