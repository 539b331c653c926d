//! One line of a transcript, and the message that it holds.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::loose::Loose;
use super::provenance::{Provenance, Recorded, Sender};
use crate::conversation::{Attachment, Message, Origin, Role, ToolCall, ToolResult};
use crate::formats::blocks;
use crate::json::raw::Raw;
use crate::{Error, Result};

/// The type of a block that recap made from another format's document, or from a block that it did not know.
pub const ATTACHMENT: &str = "recap.attachment";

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
    timestamp: Loose<'a>,
    message: Loose<'a, StoredMessage<'a>>,
    content: Loose<'a, Block<'a>>,
    summary: Loose<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct StoredMessage<'a> {
    /// The id that a bridge adds. In a transcript, the entry has the id instead.
    id: Loose<'a>,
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
    timestamp: Loose<'a>,
    provenance: Loose<'a, Provenance<'a>>,
    #[serde(rename = "__openclaw")]
    sender: Loose<'a, Sender<'a>>,
    recap: Loose<'a, Recorded<'a>>,
    model: Loose<'a>,
    stop_reason: Loose<'a>,
    openclaw_abort: Option<serde::de::IgnoredAny>,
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
    answers: Option<&'a RawValue>,
}

/// Parses a line as JavaScript does, which accepts invalid UTF-8 too.
pub fn parse_line(line: &[u8]) -> serde_json::Result<Value> {
    crate::json::parse(&String::from_utf8_lossy(line))
}

pub fn entry_id(line: &[u8]) -> Option<String> {
    Record::with(line, |record| record.id.into_text()).ok()
}

/// Returns the message that the entry on `line` puts in the context.
pub fn entry_message(line: &[u8]) -> Option<Message> {
    Record::with(line, |record| record.into_dated_message(line)).ok().flatten()
}

/// Reads a message in the form that transcripts store.
pub fn decode_message(json: &str) -> Result<Message> {
    let read = |stored: Loose<StoredMessage>| match stored {
        Loose::Object(stored) if stored.role.text().is_some() => {
            let mut message = Message::from(stored);
            if !message.attachments.is_empty() {
                message.attachments = attachments(Raw::parse(json).unwrap_or_default());
            }
            Some(message)
        }
        _ => None,
    };
    let message = match serde_json::from_str(json) {
        Ok(stored) => read(stored),
        Err(_) => normalized(json.as_bytes()).ok().and_then(|json| read(serde_json::from_str(&json).ok()?)),
    };
    message.ok_or_else(|| Error::input("a message must be an object with a `role`"))
}

/// Rewrites JSON that has lone surrogates, invalid UTF-8 or repeated keys, all of which JavaScript accepts.
fn normalized(json: &[u8]) -> serde_json::Result<String> {
    parse_line(json).map(|value| value.to_string())
}

impl Record<'_> {
    /// Parses `line` and hands the record to `read`.
    pub fn with<T>(line: &[u8], read: impl FnOnce(Record) -> T) -> Result<T, String> {
        if !line.trim_ascii_start().starts_with(b"{") {
            return Err("it is not a JSON object".into());
        }
        if let Ok(Ok(record)) = simdutf8::basic::from_utf8(line).map(serde_json::from_str) {
            return Ok(read(record));
        }
        let describe = |error: serde_json::Error| error.to_string().replace("line 1 column", "column");
        serde_json::from_str(&normalized(line).map_err(describe)?).map(read).map_err(describe)
    }

    pub fn has_message(&self) -> bool {
        matches!(&self.message, Loose::Object(message) if message.role.text().is_some())
    }

    /// Works like [`Self::into_message`], and adds the entry's id and time.
    pub fn into_dated_message(mut self, line: &[u8]) -> Option<Message> {
        let (id, written) = (self.id.text().map(String::from), std::mem::take(&mut self.timestamp));
        let message = self.into_message(line)?;
        let time = message.time.or_else(|| written.text()?.parse().ok().map(jiff::Timestamp::as_millisecond));
        Some(Message { id, time, ..message })
    }

    /// Returns the message that this entry, read from `line`, puts in the context. The caller handles compactions.
    pub fn into_message(self, line: &[u8]) -> Option<Message> {
        let mut message = match (self.r#type.text()?, self.message) {
            ("message", Loose::Object(stored)) => stored.into(),
            ("custom_message", _) => from_content(Role::Custom, self.content),
            ("branch_summary", _) => {
                Some(Message::new(Role::BranchSummary, self.summary.into_text())).filter(|it| !it.text.is_empty())?
            }
            _ => return None,
        };
        if !message.attachments.is_empty() {
            let line = String::from_utf8_lossy(line);
            let entry = Raw::parse(&line).unwrap_or_default();
            message.attachments = attachments(Some(entry.get("message")).filter(|it| it.is_set()).unwrap_or(entry));
        }
        Some(message)
    }
}

/// The blocks of other types are rare, so they are read in a second pass.
fn attachments(message: Raw) -> Vec<Attachment> {
    let content = message.get("content");
    let mut attachments = Vec::new();
    for block in if content.is_list() { content.items() } else { vec![content] } {
        let fields = block.fields();
        match fields.text("type").as_str() {
            "" | "text" | "thinking" | "image" | "toolCall" => {}
            ATTACHMENT => attachments.push(Attachment {
                kind: fields.text("kind"),
                text: fields.text("text"),
                is_unknown: fields.get("isUnknown").is_true(),
            }),
            _ => attachments.push(blocks::unknown(block)),
        }
    }
    attachments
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
        message.id = stored.id.text().map(String::from);
        message.hidden = stored.exclude_from_context.is_true();
        message.time = stored.timestamp.number().map(milliseconds);
        message.is_interrupted = matches!(stored.stop_reason.text(), Some("aborted" | "error"));
        match role {
            Role::Tool => {
                message.tool_result = Some(ToolResult {
                    call_id: stored.tool_call_id.into_text(),
                    tool_name: stored.tool_name.into_text(),
                    is_error: stored.is_error.is_true()
                        || stored.details.object().is_some_and(ToolDetails::is_unsuccessful),
                    status: stored.details.object().and_then(status),
                    exit_code: stored
                        .details
                        .object()
                        .and_then(|details| details.exit_code.number())
                        .map(|it| it as i64),
                    answers: stored.details.object().and_then(|details| details.answers).map(|json| json.get().into()),
                });
            }
            Role::Shell => {
                message.text = format!("$ {}\n{}", stored.command.into_text(), stored.output.into_text());
                if let Some(code) = stored.exit_code.number().filter(|&code| code != 0.0) {
                    message.text += &format!("\n[exit code {code}]");
                }
            }
            // OpenClaw's gateway stores its notices under this model, and also what the agent had said when it was stopped.
            Role::Assistant if stored.model.text() == Some("gateway-injected") && stored.openclaw_abort.is_none() => {
                message = message.by(Origin::Runtime, "notice")
            }
            Role::BranchSummary | Role::Other => message.add_text(stored.summary.into_text()),
            Role::User => {
                message = super::provenance::apply(message, stored.provenance.object(), stored.sender.object())
            }
            _ => {}
        }
        if stored.role.text() == Some("compactionSummary") {
            message.origin = Origin::Summary;
        }
        match stored.recap.object() {
            Some(recorded) => recorded.apply(message),
            None => message,
        }
    }
}

/// pi writes milliseconds, but other programs often write seconds, which would otherwise all fall in 1970.
fn milliseconds(time: f64) -> i64 {
    (if (1e9..1e10).contains(&time) { time * 1000.0 } else { time }) as i64
}

impl ToolDetails<'_> {
    /// OpenClaw flags no error for a call that was killed, was refused or still waits for approval.
    fn is_unsuccessful(&self) -> bool {
        matches!(self.status.text(), Some("error" | "failed" | "denied" | "approval-pending" | "approval-unavailable"))
    }
}

fn status(details: &ToolDetails) -> Option<String> {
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
    let is_call = |block: &&Loose<Block>| block.object().is_some_and(|block| block.r#type.text() == Some("toolCall"));
    message.tool_calls.reserve_exact(blocks.iter().filter(is_call).count());
    for block in blocks {
        let Loose::Object(block) = block else {
            message.add_text(block.into_text());
            continue;
        };
        match block.r#type.text() {
            Some("thinking") => message.add_thinking(block.thinking.into_text()),
            Some("image") => message.images.push(block.mime_type.into_text()),
            Some("toolCall") => message.tool_calls.push(ToolCall {
                id: block.id.into_text(),
                name: block.name.into_text(),
                arguments: block.arguments.map_or_else(|| "{}".into(), arguments),
            }),
            None | Some("text") => message.add_text(block.text.into_text()),
            Some(other) => {
                message.attachments.push(Attachment { kind: other.into(), text: String::new(), is_unknown: true })
            }
        }
    }
    message
}

/// Some writers escape all that is not ASCII, which neither a model nor a provider should pay for.
fn arguments(raw: &RawValue) -> String {
    let json = raw.get();
    static ESCAPE: LazyLock<Finder> = LazyLock::new(|| Finder::new("\\u"));
    if ESCAPE.find(json.as_bytes()).is_some() { Raw::from(raw).compact() } else { json.to_owned() }
}
