//! One model of a conversation, whatever format it came in.

mod message;
pub mod secrets;
pub mod tokens;

pub use message::{Key, Message, Role, Shape, ToolCall, ToolResult};
