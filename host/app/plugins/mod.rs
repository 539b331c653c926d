//! Plugins, outside the sandbox: finding and loading them, what grants give them, and the tools of their authors.

pub mod authoring;
pub mod capabilities;
pub mod oci;
pub mod registry;
