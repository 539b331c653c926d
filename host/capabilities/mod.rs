//! What the host lends to a plugin during a call.

mod llm;

pub use llm::LlmGrant;
