//! Setting recap up beside an agent: the bridges, the background service, `recap doctor` and `recap setup`.

pub mod background_service;
pub mod bridges;
pub mod doctor;
pub mod setup;
