//! The WIT contract as Rust types, and recap's own types converted to them.

use crate::compaction::{SummaryRequest, Trigger};
use crate::config::IdentifierPolicy;
use crate::conversation::{Message, Role};

wasmtime::component::bindgen!({
    path: "wit",
    world: "observing-llm-provider",
    imports: { "recap:compaction/llm": async },
    exports: { default: async },
});

pub use self::exports::recap::compaction::{compaction_provider as provider, hooks};
pub use self::recap::compaction::{host, llm, types};

impl provider::Request {
    pub fn new(request: SummaryRequest, settings: String) -> Self {
        Self {
            messages: request.messages.iter().map(Into::into).collect(),
            previous_summary: request.previous_summary.map(Into::into),
            instructions: request.instructions.into(),
            identifier_policy: match request.identifier_policy {
                IdentifierPolicy::Strict => provider::IdentifierPolicy::Strict,
                IdentifierPolicy::Off => provider::IdentifierPolicy::Off,
                IdentifierPolicy::Custom(text) => provider::IdentifierPolicy::Custom(text.clone()),
            },
            focus: request.focus.map(Into::into),
            trigger: request.trigger.into(),
            max_chars: request.max_chars as u32,
            part: provider::Part { number: request.part.0 as u32, total: request.part.1 as u32 },
            settings,
        }
    }
}

impl From<&Message> for types::Message {
    fn from(message: &Message) -> Self {
        let call = |call: &crate::conversation::ToolCall| types::ToolCall {
            id: call.id.clone(),
            name: call.name.clone(),
            arguments: call.arguments.clone(),
        };
        Self {
            role: match message.role {
                Role::User => types::Role::User,
                Role::Assistant => types::Role::Assistant,
                Role::Tool => types::Role::Tool,
                Role::Shell => types::Role::Shell,
                Role::Custom => types::Role::Custom,
                Role::BranchSummary => types::Role::BranchSummary,
                Role::System | Role::Other => types::Role::Other,
            },
            text: message.text.clone(),
            thinking: message.thinking.clone(),
            tool_calls: message.tool_calls.iter().map(call).collect(),
            tool_result: message.tool_result.as_ref().map(|result| types::ToolResult {
                call_id: result.call_id.clone(),
                tool_name: result.tool_name.clone(),
                is_error: result.is_error,
            }),
            images: message.images.clone(),
        }
    }
}

impl From<Trigger> for types::Trigger {
    fn from(trigger: Trigger) -> Self {
        match trigger {
            Trigger::Manual => Self::Manual,
            Trigger::Threshold => Self::Threshold,
            Trigger::Overflow => Self::Overflow,
            Trigger::FileSize => Self::FileSize,
            Trigger::Other => Self::Other,
        }
    }
}
