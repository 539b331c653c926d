//! recap beside the real programs that it works with. `tests/run --all` installs and starts them.

mod bridges;
mod claude_code;
mod clients;
mod differential;
mod languages;
mod local_models;
mod managers;
mod openclaw;
pub mod pi;
mod projects;
mod proxy;
mod recall;
pub mod sdks;
