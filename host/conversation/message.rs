//! A message, independent of the format it was stored or sent in.

use serde_json::{Value, json};

use super::tokens::{PER_IMAGE, PER_MESSAGE, estimate_tokens};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Role {
    System,
    User,
    Assistant,
    Tool,
    Shell,
    Custom,
    BranchSummary,
    #[default]
    Other,
}

impl Role {
    /// Whether the agent starts work in answer to such a message.
    pub fn starts_turn(self) -> bool {
        matches!(self, Self::User | Self::Shell | Self::Custom | Self::BranchSummary)
    }
}

/// A model's request to run a tool.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolCall {
    /// Pairs the call with its result.
    pub id: String,
    /// The tool to run.
    pub name: String,
    /// The arguments as JSON text.
    pub arguments: String,
}

impl ToolCall {
    /// For formats that take arguments as an object, and refuse anything else.
    pub(crate) fn arguments_object(&self) -> Value {
        serde_json::from_str(&self.arguments).ok().filter(Value::is_object).unwrap_or_else(|| json!({}))
    }
}

#[derive(Debug, Clone, Default)]
pub struct ToolResult {
    pub call_id: String,
    pub tool_name: String,
    pub is_error: bool,
    /// The status and exit code of a failed tool, where it gave them.
    pub status: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Message {
    pub role: Role,
    pub text: String,
    pub thinking: String,
    pub tool_calls: Vec<ToolCall>,
    pub tool_result: Option<ToolResult>,
    /// The media type of each image.
    pub images: Vec<String>,
    /// Shown to the user but never to a model, such as pi's `!!` commands.
    pub hidden: bool,
}

impl Message {
    pub fn new(role: Role, text: impl Into<String>) -> Self {
        Self { role, text: text.into(), ..Self::default() }
    }

    pub fn tokens(&self) -> usize {
        if self.hidden {
            return 0;
        }
        let calls = self.tool_calls.iter().flat_map(|call| [&call.name, &call.arguments]);
        let text: usize = calls.chain([&self.text, &self.thinking]).map(|text| estimate_tokens(text)).sum();
        PER_MESSAGE + text + self.images.len() * PER_IMAGE
    }

    pub fn bytes(&self) -> usize {
        let calls = self.tool_calls.iter().map(|call| call.id.len() + call.name.len() + call.arguments.len());
        self.text.len() + self.thinking.len() + calls.sum::<usize>()
    }

    /// The speaker, as prompts and summaries name it.
    pub fn label(&self) -> String {
        match (self.role, &self.tool_result) {
            (_, Some(result)) => {
                let outcome = if result.is_error { "error" } else { "result" };
                format!("Tool {outcome} ({})", crate::base::text::one_line(&result.tool_name, 60))
            }
            (Role::System, _) => "System".into(),
            (Role::User, _) => "User".into(),
            (Role::Assistant, _) => "Assistant".into(),
            (Role::Shell, _) => "Shell".into(),
            (Role::BranchSummary, _) => "Branch summary".into(),
            (Role::Tool | Role::Custom | Role::Other, _) => "Note".into(),
        }
    }

    /// All that it holds, for people to read.
    pub fn body(&self) -> String {
        let thinking = (!self.thinking.is_empty()).then(|| format!("(thinking) {}", self.thinking));
        let text = (!self.text.is_empty()).then(|| self.text.clone());
        let images = self.images.iter().map(|media_type| format!("[image {media_type}]"));
        let calls = self.tool_calls.iter().map(|call| format!("→ {} {}", call.name, call.arguments));
        thinking.into_iter().chain(text).chain(images).chain(calls).collect::<Vec<_>>().join("\n")
    }

    pub fn mask_secrets(&mut self) {
        let arguments = self.tool_calls.iter_mut().map(|call| &mut call.arguments);
        arguments.chain([&mut self.text, &mut self.thinking]).for_each(crate::conversation::secrets::mask);
    }

    pub fn shape(&self) -> Shape {
        Shape { tokens: u32::try_from(self.tokens()).unwrap_or(u32::MAX), ..self.pairing() }
    }

    /// The shape without its tokens, which take a pass over the text.
    pub fn pairing(&self) -> Shape {
        Shape {
            role: self.role,
            tokens: 0,
            calls: self.tool_calls.iter().map(|call| Key::of(&call.id)).collect(),
            answers: self.tool_result.as_ref().map(|result| Key::of(&result.call_id)),
        }
    }
}

/// What planning a cut needs to know of a message, small enough to hold for millions.
#[derive(Debug, Clone, Default)]
pub struct Shape {
    pub role: Role,
    pub tokens: u32,
    pub calls: Box<[Key]>,
    pub answers: Option<Key>,
}

/// Stands for an id in an index. The hash is keyed per process, so no file can force a collision.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key(std::num::NonZeroU64);

impl Key {
    pub fn of(id: &str) -> Self {
        use std::hash::{BuildHasher, RandomState};
        static HASHER: std::sync::LazyLock<RandomState> = std::sync::LazyLock::new(RandomState::new);
        Self(std::num::NonZeroU64::MIN | HASHER.hash_one(id))
    }
}
