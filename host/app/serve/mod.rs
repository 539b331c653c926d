//! What other programs connect to: the HTTP server, its proxy, and recall over MCP.

pub mod mcp;
pub mod proxy;
pub mod server;
