//! One line of a transcript, and the message that it stands for.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::loose::Loose;
use crate::base::{Error, Result};
use crate::conversation::{Message, Role, ToolCall, ToolResult};

/// The fields of every entry type that recap acts on.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub struct Record<'a> {
    pub r#type: Loose<'a>,
    pub id: Loose<'a>,
    pub parent_id: Loose<'a>,
    pub version: Loose<'a>,
    pub append_mode: Loose<'a>,
    pub target_id: Loose<'a>,
    pub first_kept_entry_id: Loose<'a>,
    pub first_kept_entry_index: Loose<'a>,
    message: Loose<'a, StoredMessage<'a>>,
    content: Loose<'a, Block<'a>>,
    summary: Loose<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct StoredMessage<'a> {
    role: Loose<'a>,
    content: Loose<'a, Block<'a>>,
    tool_call_id: Loose<'a>,
    tool_name: Loose<'a>,
    is_error: Loose<'a>,
    details: Loose<'a, ToolDetails<'a>>,
    command: Loose<'a>,
    output: Loose<'a>,
    exit_code: Loose<'a>,
    exclude_from_context: Loose<'a>,
    summary: Loose<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct Block<'a> {
    r#type: Loose<'a>,
    text: Loose<'a>,
    thinking: Loose<'a>,
    mime_type: Loose<'a>,
    id: Loose<'a>,
    name: Loose<'a>,
    arguments: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct ToolDetails<'a> {
    status: Loose<'a>,
    exit_code: Loose<'a>,
}

/// A line as JavaScript reads it, which takes invalid UTF-8 too.
pub fn parse_line(line: &[u8]) -> serde_json::Result<Value> {
    crate::base::json::parse(&String::from_utf8_lossy(line))
}

pub fn entry_id(line: &[u8]) -> Option<String> {
    Record::with(line, |record| record.id.into_text()).ok()
}

/// What the entry on `line` puts in the context.
pub fn entry_message(line: &[u8]) -> Option<Message> {
    Record::with(line, |record| record.into_message()).ok().flatten()
}

/// Reads a message in the form that transcripts store.
pub fn decode_message(message: &Value) -> Result<Message> {
    let json = message.to_string();
    let stored = StoredMessage::deserialize(&mut serde_json::Deserializer::from_str(&json));
    let stored = stored.ok().filter(|_| message["role"].is_string());
    stored.map(Message::from).ok_or_else(|| Error::input("a message must be an object with a `role`"))
}

impl Record<'_> {
    /// Parses `line` and hands the record to `read`.
    pub fn with<T>(line: &[u8], read: impl FnOnce(Record) -> T) -> Result<T, String> {
        if !line.trim_ascii_start().starts_with(b"{") {
            return Err("it is not a JSON object".into());
        }
        if let Ok(record) = serde_json::from_slice(line) {
            return Ok(read(record));
        }
        // JavaScript also accepts lone surrogates, invalid UTF-8 and repeated keys.
        let describe = |error: serde_json::Error| error.to_string().replace("line 1 column", "column");
        let mended = parse_line(line).map_err(describe)?.to_string();
        serde_json::from_str(&mended).map(read).map_err(describe)
    }

    pub fn has_message(&self) -> bool {
        matches!(&self.message, Loose::Object(message) if message.role.text().is_some())
    }

    /// What this entry puts in the context. Compactions are the caller's concern.
    pub fn into_message(self) -> Option<Message> {
        match (self.r#type.text()?, self.message) {
            ("message", Loose::Object(stored)) => Some(stored.into()),
            ("custom_message", _) => Some(from_content(Role::Custom, self.content)),
            ("branch_summary", _) => {
                Some(Message::new(Role::BranchSummary, self.summary.into_text())).filter(|it| !it.text.is_empty())
            }
            _ => None,
        }
    }
}

impl From<StoredMessage<'_>> for Message {
    fn from(stored: StoredMessage) -> Self {
        let role = match stored.role.text().unwrap_or_default() {
            "system" => Role::System,
            "user" => Role::User,
            "assistant" => Role::Assistant,
            "toolResult" => Role::Tool,
            "bashExecution" => Role::Shell,
            "custom" | "hookMessage" => Role::Custom,
            "branchSummary" => Role::BranchSummary,
            _ => Role::Other,
        };
        let mut message = from_content(role, stored.content);
        message.hidden = stored.exclude_from_context.is_true();
        match role {
            Role::Tool => {
                message.tool_result = Some(ToolResult {
                    call_id: stored.tool_call_id.into_text(),
                    tool_name: stored.tool_name.into_text(),
                    is_error: stored.is_error.is_true(),
                    status: status(&stored.details),
                });
            }
            Role::Shell => {
                message.text = format!("$ {}\n{}", stored.command.into_text(), stored.output.into_text());
                if let Some(code) = stored.exit_code.number().filter(|&code| code != 0.0) {
                    message.text += &format!("\n[exit code {code}]");
                }
            }
            Role::BranchSummary | Role::Other => append_line(&mut message.text, stored.summary.into_text()),
            _ => {}
        }
        message
    }
}

fn status(details: &Loose<ToolDetails>) -> Option<String> {
    let Loose::Object(details) = details else { return None };
    let status = details.status.text().map(|status| format!("status={status}"));
    let code = details.exit_code.number().map(|code| format!("exitCode={code}"));
    [status, code].into_iter().flatten().reduce(|status, code| format!("{status} {code}"))
}

fn from_content(role: Role, content: Loose<Block>) -> Message {
    let mut message = Message::new(role, "");
    let blocks = match content {
        Loose::List(blocks) => blocks,
        single => vec![single],
    };
    for block in blocks {
        let Loose::Object(block) = block else {
            append_line(&mut message.text, block.into_text());
            continue;
        };
        match block.r#type.text() {
            Some("thinking") => append_line(&mut message.thinking, block.thinking.into_text()),
            Some("image") => message.images.push(block.mime_type.into_text()),
            Some("toolCall") => message.tool_calls.push(ToolCall {
                id: block.id.into_text(),
                name: block.name.into_text(),
                arguments: block.arguments.map_or_else(|| "{}".into(), arguments),
            }),
            _ => append_line(&mut message.text, block.text.into_text()),
        }
    }
    message
}

/// Some writers escape all that is not ASCII, which neither a model nor a provider should pay for.
fn arguments(raw: &RawValue) -> String {
    let json = raw.get();
    let decoded = json.contains("\\u").then(|| crate::base::json::parse(json).ok()).flatten();
    decoded.map_or_else(|| json.to_owned(), |value| value.to_string())
}

fn append_line(text: &mut String, line: String) {
    if text.is_empty() {
        *text = line;
    } else if !line.is_empty() {
        text.push('\n');
        text.push_str(&line);
    }
}
