//! The text of a content block whose type is not known, or that is data rather than prose.

use crate::conversation::Attachment;
use crate::json::raw::Raw;

/// Fields that mean nothing to a reader.
const OPAQUE: [&str; 9] = [
    "type",
    "id",
    "tool_use_id",
    "call_id",
    "signature",
    "cache_control",
    "providerOptions",
    "file_data",
    "media_type",
];
/// A longer run without a space is encoded data.
const MAX_WORD_BYTES: usize = 256;
/// Depth is limited because each level parses its text again.
const MAX_DEPTH: usize = 12;

pub fn unknown(block: Raw) -> Attachment {
    let kind = block.get("type").text().unwrap_or_else(|| "untyped".into());
    Attachment { is_unknown: true, ..attachment(&kind, block) }
}

pub fn attachment(kind: &str, block: Raw) -> Attachment {
    Attachment { kind: kind.into(), text: readable(block), is_unknown: false }
}

/// Renders a line for each value in `json`, prefixed with the name of its field.
pub fn readable(json: Raw) -> String {
    let mut lines = Vec::new();
    collect("", json, 0, &mut lines);
    lines.join("\n")
}

fn collect(name: &str, json: Raw, depth: usize, lines: &mut Vec<String>) {
    if json.is_object() && depth < MAX_DEPTH {
        let fields = json.fields();
        let is_encoded = fields.text("type") == "base64"
            || ["mediaType", "mimeType", "mime_type", "format"].iter().any(|it| fields.has(it));
        for (name, value) in fields.all() {
            if !(OPAQUE.contains(&name) || name.starts_with("encrypted") || name == "data" && is_encoded) {
                collect(name, value, depth + 1, lines);
            }
        }
    } else if json.is_list() && depth < MAX_DEPTH {
        for item in json.items() {
            collect(name, item, depth + 1, lines);
        }
    } else if json.is_set() {
        let text = json.text().unwrap_or_else(|| json.compact());
        let is_base64 = || text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=_-".contains(&byte));
        if text.is_empty()
            || text.starts_with("data:") && text.contains(";base64,")
            || text.len() > MAX_WORD_BYTES && is_base64()
        {
            return;
        }
        lines.push(if ["", "text", "content"].contains(&name) { text } else { format!("{name}: {text}") });
    }
}
