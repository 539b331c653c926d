//! Setting recap up beside an agent: the bridges, the checks of `recap doctor`, and the background service.

pub mod background_service;
pub mod bridges;
pub mod doctor;
