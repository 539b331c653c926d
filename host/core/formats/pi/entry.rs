//! A whole entry: reading what recap needs of one, and making new ones.

use std::fmt;

use serde_json::{Value, json};

use super::record::parse_line;
use crate::conversation::Role;
use crate::formats::steps::Addition;
use crate::json::{list, string};

/// The `customType` of the entry that records a memory flush.
const FLUSH_MARK: &str = "recap.memory-flush";
const STUB: &str = "recap.stub";
/// The entry types of which only the newest entry has any effect.
const SETTINGS: [&str; 3] = ["model_change", "thinking_level_change", "session_info"];

#[derive(Clone)]
pub struct Entry(Value);

/// The position of a new entry in the tree. Version 1 has no ids.
pub struct Place {
    pub version: u32,
    pub id: String,
    pub parent: Option<String>,
}

/// What a compaction entry records.
pub struct Compaction<'a> {
    pub summary: &'a str,
    pub tokens_before: usize,
    pub tokens_after: usize,
    pub read_files: &'a [String],
    pub modified_files: &'a [String],
    /// The record of who summarized and why, which is stored as `details.recap`.
    pub record: Value,
    pub is_safeguarded: bool,
    /// The id of the first entry that stays, if one does.
    pub first_kept: Option<String>,
    /// The position of that entry, for version 1, which has no ids. With no tail it is the compaction's own position.
    pub first_kept_position: usize,
    pub system_message: Option<Value>,
}

/// The condition under which an entry that is not a message is copied into a successor transcript.
pub enum Survival {
    Never,
    /// The entry is copied unless a later one has this type.
    IfNewest(&'static str),
    /// The entry is copied if the entry with this id is.
    WithTarget(String),
    Always,
}

impl Entry {
    /// Returns `None` if the line holds JSON that is not an object.
    pub fn parse(line: &[u8]) -> serde_json::Result<Option<Self>> {
        parse_line(line).map(|json| json.is_object().then_some(Self(json)))
    }

    pub fn header(version: u32, id: &str, cwd: Value) -> Self {
        Self(json!({ "type": "session", "version": version, "id": id, "timestamp": now(), "cwd": cwd }))
    }

    /// Returns the header of the session that continues this header's session, which is at `path`.
    pub fn successor_header(&self, version: u32, id: &str, path: &str) -> Self {
        let mut header = Self::header(version, id, self.0["cwd"].clone());
        header.0["parentSession"] = path.into();
        header
    }

    pub fn with_id(mut self, id: &str) -> Self {
        self.0["id"] = id.into();
        self
    }

    fn new(entry_type: &str, place: &Place, fields: Value) -> Self {
        let mut entry = json!({ "type": entry_type });
        if place.version > 1 {
            entry["id"] = place.id.as_str().into();
            entry["parentId"] = place.parent.clone().into();
        }
        entry["timestamp"] = now().into();
        if let (Value::Object(entry), Value::Object(fields)) = (&mut entry, fields) {
            entry.extend(fields);
        }
        Self(entry)
    }

    pub fn of_message(place: &Place, message: Value) -> Self {
        Self::new("message", place, json!({ "message": message }))
    }

    /// A `provisional` mark lapses once the conversation goes on.
    pub fn flush_mark(place: &Place, provisional: bool) -> Self {
        Self::new("custom", place, json!({ "customType": FLUSH_MARK, "data": { "provisional": provisional } }))
    }

    /// Unlike a `context_edit`, this changes only recap's own requests, so a summary is still written from the original.
    pub fn stub(place: &Place, target: &str, text: &str) -> Self {
        Self::new("custom", place, json!({ "customType": STUB, "data": { "targetId": target, "text": text } }))
    }

    pub fn compaction(place: &Place, compaction: Compaction) -> Self {
        let fields = json!({
            "summary": compaction.summary,
            "tokensBefore": compaction.tokens_before,
            "details": {
                "readFiles": compaction.read_files,
                "modifiedFiles": compaction.modified_files,
                "recap": compaction.record,
            },
            "fromHook": compaction.is_safeguarded,
        });
        let Self(mut entry) = Self::new("compaction", place, fields);
        match place.version {
            1 => entry["firstKeptEntryIndex"] = compaction.first_kept_position.into(),
            _ => entry["firstKeptEntryId"] = compaction.first_kept.unwrap_or_else(|| place.id.clone()).into(),
        }
        if place.version >= 4 {
            entry["tokensAfter"] = compaction.tokens_after.into();
        }
        if let Some(mut system) = compaction.system_message {
            system["timestamp"] = milliseconds(&entry["timestamp"]).into();
            entry["systemMessage"] = system;
        }
        Self(entry)
    }

    pub fn id(&self) -> &str {
        string(&self.0["id"])
    }

    /// Returns the timestamp exactly as it is written.
    pub fn time(&self) -> &Value {
        &self.0["timestamp"]
    }

    pub fn milliseconds(&self) -> Option<i64> {
        milliseconds(self.time())
    }

    pub fn cwd(&self) -> &str {
        self.0["cwd"].as_str().unwrap_or_default()
    }

    pub fn parent_session(&self) -> Option<&str> {
        self.0["parentSession"].as_str()
    }

    pub fn summary(&self) -> Option<&str> {
        self.0["summary"].as_str()
    }

    /// Returns how long another agent took for this compaction. Only an imported entry has that.
    pub fn duration_ms(&self) -> Option<i64> {
        self.0["durationMs"].as_i64()
    }

    pub fn tokens_before(&self) -> &Value {
        &self.0["tokensBefore"]
    }

    /// Returns a field of a compaction's `details.recap`.
    pub fn recorded(&self, field: &str) -> &Value {
        &self.0["details"]["recap"][field]
    }

    /// Returns the files that were read, and those that were modified.
    pub fn files(&self) -> [Vec<String>; 2] {
        let paths = |name| list(&self.0["details"][name]).filter_map(Value::as_str).map(String::from).collect();
        ["readFiles", "modifiedFiles"].map(paths)
    }

    pub fn system_message(&self) -> Option<&Value> {
        self.0.get("systemMessage").filter(|system| system.is_object())
    }

    /// Returns the messages that a compaction puts at the start of the context.
    pub fn leading_messages(&self) -> Vec<Value> {
        let summary = synthesize("compactionSummary", &self.0, &["summary", "tokensBefore"]);
        self.system_message().cloned().into_iter().chain([summary]).collect()
    }

    /// Converts this compaction for use in another agent's transcript.
    pub fn as_addition(&self) -> Addition<'_> {
        Addition {
            summary: self.summary().unwrap_or_default(),
            first_kept: self.0["firstKeptEntryId"].as_str().filter(|&id| id != self.id()),
            tokens_before: self.tokens_before().as_u64().unwrap_or(0) as usize,
        }
    }

    /// Returns whether the entry records a memory flush that still counts.
    pub fn marks_flush(&self, is_last: bool) -> bool {
        self.0["customType"] == FLUSH_MARK && (self.0["data"]["provisional"] != true || is_last)
    }

    /// Returns the id of the result that this stub replaces, and its text.
    pub fn as_stub(&self) -> Option<(&str, &str)> {
        let data = Some(&self.0["data"]).filter(|_| self.0["customType"] == STUB)?;
        data["targetId"].as_str().zip(data["text"].as_str())
    }

    /// Returns whether this `context_edit` removes its target from the context.
    pub fn hides_target(&self) -> bool {
        self.0["replacement"].is_null()
    }

    pub fn survival(&self) -> Survival {
        match string(&self.0["type"]) {
            "leaf" => Survival::Never,
            "custom" if self.0["customType"] == FLUSH_MARK => Survival::Never,
            "custom" if self.0["customType"] == STUB => {
                Survival::WithTarget(string(&self.0["data"]["targetId"]).into())
            }
            "label" | "context_edit" => Survival::WithTarget(string(&self.0["targetId"]).into()),
            other => {
                SETTINGS.into_iter().find(|setting| *setting == other).map_or(Survival::Always, Survival::IfNewest)
            }
        }
    }

    /// Returns the message as pi's `buildSessionContext()` gives it, after any `edit`.
    pub fn into_message(self, version: u32, role: Role, edit: Option<Self>) -> Option<Value> {
        let Self(mut entry) = self;
        let mut message = match entry["type"].as_str() {
            Some("custom_message") => synthesize("custom", &entry, &["customType", "content", "display", "details"]),
            Some("branch_summary") => synthesize("branchSummary", &entry, &["summary", "fromId"]),
            _ => entry.get_mut("message").filter(|message| message.is_object())?.take(),
        };
        if version < 3 && message["role"] == "hookMessage" {
            message["role"] = "custom".into();
        }
        if message["content"].is_null() {
            if role == Role::System {
                message["content"] = "".into();
            } else if matches!(role, Role::User | Role::Assistant | Role::Tool) || entry["type"] == "custom_message" {
                message["content"] = json!([]);
            }
        }
        if let Some(Self(edit)) = edit {
            message["content"] = match edit["replacement"]["content"].clone() {
                Value::String(text) if matches!(role, Role::Assistant | Role::Tool) => {
                    json!([{ "type": "text", "text": text }])
                }
                content => content,
            };
        }
        Some(message)
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

pub fn now() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}

/// Builds the message that represents an entry which is not itself a message.
fn synthesize(role: &str, entry: &Value, fields: &[&str]) -> Value {
    let mut message = json!({ "role": role });
    for &field in fields {
        if let Some(value) = entry.get(field) {
            message[field] = value.clone();
        }
    }
    message["timestamp"] = milliseconds(&entry["timestamp"]).into();
    message
}

/// Converts an entry's time to milliseconds, the form that messages use.
fn milliseconds(timestamp: &Value) -> Option<i64> {
    match timestamp {
        Value::String(time) => time.parse::<jiff::Timestamp>().ok().map(|time| time.as_millisecond()),
        other => other.as_i64(),
    }
}
