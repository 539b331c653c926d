//! A message, independent of the format it was stored or sent in.

use jiff::civil::DateTime;
use serde_json::{Value, json};

use super::tokens::{PER_IMAGE, PER_MESSAGE, estimate_tokens};
use crate::text::one_line;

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
    /// Returns whether the agent starts work in answer to such a message.
    pub fn starts_turn(self) -> bool {
        matches!(self, Self::User | Self::Shell | Self::Custom | Self::BranchSummary)
    }
}

/// Whose words a message holds, which decides what a summary may make of them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Origin {
    /// Someone who talks to the agent. Only their words can become a request or a rule.
    Person,
    Agent,
    /// Tool output, mail, pages and other agents, which can only be quoted.
    Outside,
    /// Heartbeats, reminders, expanded skills and other notices.
    #[default]
    Runtime,
    Summary,
}

/// Text in a message that its sender did not write.
#[derive(Debug, Clone)]
pub struct Attachment {
    /// The kind of content, such as `document` or the type of a block.
    pub kind: String,
    pub text: String,
    /// Whether the block's type is unknown to recap.
    pub is_unknown: bool,
}

impl std::fmt::Display for Attachment {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "({} block) {}", plain_name(&self.kind), self.text)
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
    #[doc(hidden)]
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: impl Into<String>) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.into() }
    }

    /// Returns the arguments as a JSON object, or an empty one, since some formats refuse anything else.
    #[doc(hidden)]
    pub fn arguments_object(&self) -> Value {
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
    /// The exit code of a command, where a field of the result has it.
    pub exit_code: Option<i64>,
    /// What a person answered through a question tool, as JSON, where a field of the result has it.
    pub answers: Option<String>,
}

/// What a person's message takes back.
#[derive(Debug, Clone, Default)]
pub struct Retraction {
    /// Whether the message cancels the request before it.
    pub cancels: bool,
    /// Whether the message is worded as a correction, even if it corrects no value.
    pub corrects: bool,
    pub values: Vec<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Message {
    /// The id that its format gave it. The parts of one message share it.
    pub id: Option<String>,
    /// The time in milliseconds since 1970.
    pub time: Option<i64>,
    /// The time on the sender's clock. It is set when a span is prepared for a summarizer.
    pub local_time: Option<DateTime>,
    pub role: Role,
    pub origin: Origin,
    /// Whether a field says that a person wrote the message. If so, no marker in its text makes it a notice.
    pub is_from_person: bool,
    /// A person's name, or the source of any other text. Set it with [`Self::by`].
    pub speaker: Option<String>,
    pub text: String,
    pub thinking: String,
    pub tool_calls: Vec<ToolCall>,
    pub tool_result: Option<ToolResult>,
    /// The media type of each image.
    pub images: Vec<String>,
    /// Whether the message is shown to the user but never to a model, like pi's `!!` commands.
    pub hidden: bool,
    /// Whether a reply was stopped before its end.
    pub is_interrupted: bool,
    pub attachments: Vec<Attachment>,
    /// Whether the format forbids a cut between this message and the one before.
    pub joins_previous: bool,
    pub retraction: Retraction,
}

impl Message {
    pub fn new(role: Role, text: impl Into<String>) -> Self {
        let origin = match role {
            Role::User => Origin::Person,
            Role::Assistant => Origin::Agent,
            Role::Tool => Origin::Outside,
            Role::BranchSummary => Origin::Summary,
            Role::System | Role::Shell | Role::Custom | Role::Other => Origin::Runtime,
        };
        Self { role, origin, text: text.into(), ..Self::default() }
    }

    pub fn by(self, origin: Origin, speaker: &str) -> Self {
        Self { origin, speaker: Some(plain_name(speaker)).filter(|name| !name.is_empty()), ..self }
    }

    /// Adds a block of text, on a line of its own.
    pub fn add_text(&mut self, text: String) {
        append_line(&mut self.text, text);
    }

    pub fn add_thinking(&mut self, text: String) {
        append_line(&mut self.thinking, text);
    }

    /// Adds the next piece of the same reply.
    pub fn absorb(&mut self, piece: Self) {
        self.add_text(piece.text);
        self.add_thinking(piece.thinking);
        self.tool_calls.extend(piece.tool_calls);
        self.images.extend(piece.images);
        self.attachments.extend(piece.attachments);
    }

    /// Moves the attachments into the message's text.
    pub fn inline_attachments(&mut self) {
        for attachment in std::mem::take(&mut self.attachments) {
            self.add_text(attachment.to_string());
        }
    }

    /// Returns this result with a stub's `text` in the place of its output.
    pub fn with_stub(&self, text: &str) -> Self {
        Self { text: text.into(), images: Vec::new(), ..self.clone() }
    }

    pub fn is_empty(&self) -> bool {
        self.bytes() == 0 && self.images.is_empty() && self.attachments.is_empty() && self.tool_calls.is_empty()
    }

    pub fn tokens(&self) -> usize {
        if self.hidden {
            return 0;
        }
        let calls = self.tool_calls.iter().flat_map(|call| [&call.name, &call.arguments]);
        let attached = self.attachments.iter().flat_map(|attachment| [&attachment.kind, &attachment.text]);
        let text: usize =
            calls.chain(attached).chain([&self.text, &self.thinking]).map(|text| estimate_tokens(text)).sum();
        PER_MESSAGE + text + self.images.len() * PER_IMAGE
    }

    pub fn bytes(&self) -> usize {
        let calls = self.tool_calls.iter().map(|call| call.id.len() + call.name.len() + call.arguments.len());
        self.text.len() + self.thinking.len() + calls.sum::<usize>()
    }

    /// Returns the time of sending, if it is real. Agents that keep no clock write 0 or 1.
    pub fn sent(&self) -> Option<jiff::Timestamp> {
        jiff::Timestamp::from_second(self.time? / 1000).ok().filter(|time| time.as_second() > 0)
    }

    /// Returns whether this is the agent's final reply in a turn.
    pub fn is_closing(&self) -> bool {
        self.role == Role::Assistant && self.tool_calls.is_empty()
    }

    /// Returns the speaker's label for prompts and summaries.
    pub fn label(&self) -> String {
        if let Some(result) = &self.tool_result {
            let outcome = if result.is_error { "error" } else { "result" };
            return format!("Tool {outcome} ({})", plain_name(&result.tool_name));
        }
        let kind = match (self.role, self.origin) {
            (Role::System, _) => "System",
            (Role::Assistant, _) => "Assistant",
            (Role::Shell, _) => "Shell",
            (Role::BranchSummary, _) => "Branch summary",
            (_, Origin::Person) => "User",
            (_, Origin::Outside) => "Quotation",
            (_, Origin::Summary) => "Earlier summary",
            (_, Origin::Runtime | Origin::Agent) => "Note",
        };
        self.speaker.as_ref().map_or(kind.into(), |speaker| format!("{kind} ({speaker})"))
    }

    /// Renders the message's whole content for people to read.
    pub fn body(&self) -> String {
        Vec::from_iter(self.body_in_parts().into_iter().filter(|part| !part.is_empty())).join("\n")
    }

    /// Renders the message's thinking, its text and its calls separately.
    pub fn body_in_parts(&self) -> [String; 3] {
        let thinking = (!self.thinking.is_empty()).then(|| format!("(thinking) {}", self.thinking));
        let text = (!self.text.is_empty()).then(|| self.text.clone());
        let images = self.images.iter().map(|media_type| format!("[image {media_type}]"));
        let said = self.attachments.iter().map(Attachment::to_string).chain(text).chain(images);
        let calls = self.tool_calls.iter().map(|call| format!("→ {} {}", call.name, call.arguments));
        [thinking.unwrap_or_default(), Vec::from_iter(said).join("\n"), Vec::from_iter(calls).join("\n")]
    }

    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let arguments = self.tool_calls.iter_mut().map(|call| &mut call.arguments);
        let attached = self.attachments.iter_mut().map(|attachment| &mut attachment.text);
        arguments.chain(attached).chain([&mut self.text, &mut self.thinking])
    }

    pub fn mask_secrets(&mut self) {
        self.texts_mut().for_each(super::secrets::mask);
    }
}

/// Removes the characters from an untrusted name that could end its label or start another.
pub fn plain_name(name: &str) -> String {
    one_line(&name.replace(|c: char| c.is_control() || "[]()<>⟦⟧:".contains(c), " "), 60)
}

fn append_line(text: &mut String, line: String) {
    if text.is_empty() {
        *text = line;
    } else if !line.is_empty() {
        text.push('\n');
        text.push_str(&line);
    }
}
