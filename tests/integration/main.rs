//! recap through its command line and its library, with real components.
//!
//! The tests under `peers` and `corpus` need other programs or files. They are
//! marked as ignored, and `tests/run --all` sets those up and runs them.

mod agents;
mod arrays;
mod authoring;
mod authority;
mod capabilities;
mod chat;
mod codecs;
mod compiling;
mod concurrency;
mod config;
mod context;
mod corpus;
mod crashes;
mod cuts;
mod database;
mod dialects;
mod doctor;
mod eval;
mod extractive;
mod fallback;
mod floors;
mod guard;
mod handover;
mod hardship;
mod hybrid;
mod identifiers;
mod invariants;
mod limits;
mod memory;
mod model_faults;
mod openclaw_configs;
mod peers;
mod probes;
mod pruning;
mod recall;
mod registry;
mod released;
mod reload;
mod responses;
mod rotation;
mod safeguard;
mod secrets;
mod serve;
mod session;
mod speakers;
mod staging;
mod support;
mod tokens;
mod transcripts;
mod work;
