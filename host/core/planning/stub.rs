//! The text that takes the place of an old tool result.

use super::OutlinedTool;
use crate::compaction::recall::Recall;
use crate::conversation::{Message, plain_name};
use crate::text::{chars, count, head, printable_line, tail, thousands};

/// About the size of a stub's note.
pub const TOKENS: usize = 60;
const TRIMMED: &str = "[This tool result was trimmed from ";
const MAX_NOTE_CHARS: usize = 300;
const MAX_PATH_CHARS: usize = 120;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Stub {
    /// The start and the end of the text stay, and the images go.
    Trimmed { head_chars: usize, tail_chars: usize },
    /// Only a note stays, after the operator's own words if there are any.
    Cleared { placeholder: Option<String> },
}

impl Stub {
    /// Returns the text for `result`, which answers a call of `tool`. `recall` says where the original is.
    pub fn text(&self, result: &Message, tool: &OutlinedTool, recall: Option<&Recall>) -> String {
        let (text, length) = (&result.text, chars(&result.text));
        let images = (!result.images.is_empty()).then(|| format!(" and {}", count(result.images.len(), "image")));
        let size = format!("{} characters{}", thousands(length), images.unwrap_or_default());
        let how = match recall {
            Some(Recall::Archived(handle)) => {
                format!(" To search it, pass the handle {handle} to the tool recap_recall, or to `recap recall`.")
            }
            Some(Recall::InTranscript(path)) => format!(" To search it, run `recap recall {path} WORDS`."),
            _ => String::new(),
        };
        match *self {
            Self::Trimmed { head_chars, tail_chars } if length > head_chars + tail_chars => {
                format!("{}\n...\n{}\n{TRIMMED}{size}.{how}]", head(text, head_chars), tail(text, tail_chars))
            }
            Self::Trimmed { .. } => format!("{text}\n{TRIMMED}{size}.{how}]"),
            Self::Cleared { ref placeholder } => {
                let has_failed = result.tool_result.as_ref().is_some_and(|result| result.is_error);
                let (kind, name) = (if has_failed { "error" } else { "output" }, plain_name(&tool.name));
                let path = tool.paths.first().map(|path| format!(" for {}", printable_line(path, MAX_PATH_CHARS)));
                let lead = placeholder.as_ref().map_or(String::new(), |text| format!("{text}\n"));
                let path = path.unwrap_or_default();
                // An agent that has stored a trimmed result no longer sends the original, so the earlier note holds.
                let rest = trimming_note(text)
                    .map_or_else(|| format!("{size}.{how}]"), |note| printable_line(note, MAX_NOTE_CHARS));
                format!("{lead}[This old tool result was cleared. It was the {kind} of {name}{path}: {rest}")
            }
        }
    }
}

/// Returns what the note of a trimmed result says of its original.
pub fn trimming_note(text: &str) -> Option<&str> {
    text.rsplit('\n').next()?.strip_prefix(TRIMMED)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compaction::recall::Handle;
    use crate::conversation::Role;
    use crate::conversation::tools::ToolClass;

    #[test]
    fn a_stub_says_what_stood_there_and_how_to_get_it() {
        let tool = OutlinedTool { name: "Read".into(), class: ToolClass::Read, paths: vec!["a\n.rs".into()] };
        let result = Message { images: vec![String::new()], ..Message::new(Role::Tool, "abcdefgh") };
        let cleared = |placeholder: Option<&str>| Stub::Cleared { placeholder: placeholder.map(Into::into) };
        let trimmed = |head_chars| Stub::Trimmed { head_chars, tail_chars: 1 };
        let note = "[This old tool result was cleared. It was the output of Read for a .rs: 8 characters and 1 image.";
        let handle = Handle([7; 16]);
        let cases = [
            (cleared(None), None, format!("{note}]")),
            (cleared(Some("[gone]")), Some(Recall::InPart(handle)), format!("[gone]\n{note}]")),
            (cleared(None), Some(Recall::Archived(handle)), format!("{note} To search it, pass the handle {handle} ")),
            (
                cleared(None),
                Some(Recall::InTranscript("/t".into())),
                format!("{note} To search it, run `recap recall /t"),
            ),
            (trimmed(2), None, "ab\n...\nh\n[This tool result was trimmed from 8 characters and 1 image.]".into()),
            (trimmed(7), None, "abcdefgh\n[This tool result was trimmed from".into()),
        ];
        for (stub, recall, start) in cases {
            let text = stub.text(&result, &tool, recall.as_ref());
            assert!(text.starts_with(&start), "{text}");
            assert_eq!(trimming_note(&text).is_some(), matches!(stub, Stub::Trimmed { .. }));
        }
        let [first, second] = [Recall::Archived(handle), Recall::Archived(Handle([8; 16]))].map(Some);
        let stored = result.with_stub(&trimmed(2).text(&result, &tool, first.as_ref()));
        assert_eq!(
            cleared(None).text(&stored, &tool, second.as_ref()),
            cleared(None).text(&result, &tool, first.as_ref())
        );
    }
}
