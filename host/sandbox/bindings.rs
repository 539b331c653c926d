//! The WIT contract as Rust types, and recap's own types converted to them.

use recap_core::compaction::Trigger;
use recap_core::conversation::{Message, Role};

wasmtime::component::bindgen!({
    path: ["wit", "wit/context", "wit/state", "wit/batch", "wit/manifest", "wit/planner", "wit/providers"],
    inline: "
        package recap:host;
        world everything {
            include recap:compaction/observing-llm-provider@1.0.0;
            import recap:context/context@1.0.0;
            import recap:state/state@1.0.0;
            import recap:batch/batch@1.0.0;
            import recap:providers/providers@1.0.0;
            export recap:manifest/manifest@1.0.0;
            export recap:planner/planner@1.0.0;
        }
    ",
    world: "recap:host/everything",
    imports: {
        "recap:compaction/llm": async,
        "recap:context/context": async,
        "recap:batch/batch": async | trappable,
        "recap:providers/providers": async,
    },
    exports: { default: async },
    additional_derives: [serde::Serialize],
});

pub mod interpreter {
    wasmtime::component::bindgen!({
        path: "bundled/interpreters.wit",
        world: "interpreter",
        imports: { "recap:interpreters/runtime.call": async | trappable, default: trappable },
        exports: { default: async },
    });
}

pub mod validator {
    wasmtime::component::bindgen!({
        path: "bundled/interpreters.wit",
        world: "validator",
        exports: { default: async },
    });
}

pub use self::exports::recap::compaction::{compaction_provider as provider, hooks};
pub use self::exports::recap::manifest::manifest;
pub use self::exports::recap::planner::planner;
pub use self::recap::batch::batch;
pub use self::recap::compaction::{host, llm, types};
pub use self::recap::context::context;
pub use self::recap::providers::providers;
pub use self::recap::state::state;

impl types::Message {
    pub fn new(message: &Message, has_several_people: bool) -> Self {
        let is_named = message.role == Role::User && has_several_people;
        let call = |call: &recap_core::conversation::ToolCall| types::ToolCall {
            id: call.id.clone(),
            name: call.name.clone(),
            arguments: call.arguments.clone(),
        };
        Self {
            role: message.role.into(),
            text: match message.speaker.as_ref().filter(|_| is_named) {
                Some(name) => format!("{name}: {}", message.text),
                None => message.text.clone(),
            },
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

impl From<Role> for types::Role {
    fn from(role: Role) -> Self {
        match role {
            Role::User => Self::User,
            Role::Assistant => Self::Assistant,
            Role::Tool => Self::Tool,
            Role::Shell => Self::Shell,
            Role::Custom => Self::Custom,
            Role::BranchSummary => Self::BranchSummary,
            Role::System | Role::Other => Self::Other,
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
            _ => Self::Other,
        }
    }
}
