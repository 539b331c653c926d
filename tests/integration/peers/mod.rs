//! recap beside the real programs that it works with. `tests/run --all` installs and starts them.

mod languages;
mod local_models;
pub mod pi;
