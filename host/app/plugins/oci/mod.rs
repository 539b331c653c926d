//! Plugins in OCI registries.

mod address;
mod artifact;
mod client;

pub use address::{Address, version_of};
pub use client::{Client, Published};
