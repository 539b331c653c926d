//! The files that a conversation read and changed, across all of its compactions.

use std::collections::HashSet;

use serde::Deserialize;

use crate::base::text::{chars, one_line};
use crate::conversation::{Message, ToolCall};

const READ: &str = "read-files";
const MODIFIED: &str = "modified-files";
/// The lists are stored with every compaction, so they cannot grow for ever.
const MAX_FILES: usize = 1000;
const MAX_PATH_CHARS: usize = 1024;

/// Least recently used first. A modified file is not also listed as read.
#[derive(Debug, Clone, Default)]
pub struct FileLists {
    pub read: Vec<String>,
    pub modified: Vec<String>,
}

impl FileLists {
    /// From the text of a summary, which is all that some callers have.
    pub fn from_summary(summary: &str) -> Self {
        let list = |tag: &str| {
            let listed =
                summary.rsplit_once(&format!("<{tag}>\n")).and_then(|(_, rest)| rest.split_once(&format!("</{tag}>")));
            let lines = listed.into_iter().flat_map(|(listed, _)| listed.lines());
            lines.filter(|line| !line.is_empty() && !line.starts_with("...")).map(String::from).collect()
        };
        Self { read: list(READ), modified: list(MODIFIED) }
    }

    /// These lists followed by the files that `messages` touch.
    pub fn with(mut self, messages: &[Message]) -> Self {
        for (position, message) in messages.iter().enumerate() {
            for call in &message.tool_calls {
                let list = match call.name.to_lowercase().as_str() {
                    "read" | "read_file" => &mut self.read,
                    "write" | "edit" | "multiedit" | "write_file" | "edit_file" => &mut self.modified,
                    "str_replace_based_edit_tool" | "str_replace_editor" => {
                        match crate::base::json::parse(&call.arguments) {
                            Ok(arguments) if arguments["command"] == "view" => &mut self.read,
                            _ => &mut self.modified,
                        }
                    }
                    _ => continue,
                };
                let mut results = messages[position + 1..].iter().map_while(|later| later.tool_result.as_ref());
                if !results.any(|result| result.is_error && result.call_id == call.id) {
                    list.extend(path_argument(call));
                }
            }
        }
        let mut seen = HashSet::new();
        for list in [&mut self.modified, &mut self.read] {
            let newest_first = list.drain(..).rev().map(|path| one_line(&path, MAX_PATH_CHARS));
            *list = newest_first.filter(|path| seen.insert(path.clone())).take(MAX_FILES).collect();
            list.reverse();
        }
        self
    }

    /// Both lists in OpenClaw's form. When room is short, modified files and recent ones stay.
    pub fn render(&self, max_chars: usize) -> Vec<String> {
        let read_needs = render_list(READ, &self.read, max_chars / 3);
        let modified = render_list(MODIFIED, &self.modified, max_chars - chars(&read_needs));
        vec![render_list(READ, &self.read, max_chars - chars(&modified)), modified]
    }
}

fn render_list(tag: &str, paths: &[String], max_chars: usize) -> String {
    let mut room = max_chars.saturating_sub(format!("<{tag}>\n...and 1000 more\n</{tag}>").len());
    let fits = |path: &&String| room.checked_sub(chars(path) + 1).map(|left| room = left).is_some();
    let mut shown: Vec<_> = paths.iter().rev().filter(fits).map(|path| path.replace('<', "‹")).collect();
    if shown.is_empty() {
        return String::new();
    }
    shown.sort();
    if shown.len() < paths.len() {
        shown.push(format!("...and {} more", paths.len() - shown.len()));
    }
    format!("<{tag}>\n{}\n</{tag}>", shown.join("\n"))
}

/// The file that a call is about.
pub fn path_argument(call: &ToolCall) -> Option<String> {
    #[derive(Deserialize)]
    struct Arguments {
        path: Option<String>,
        file_path: Option<String>,
    }
    let arguments: Arguments = serde_json::from_str(&call.arguments).ok()?;
    arguments.path.or(arguments.file_path).filter(|path| !path.trim().is_empty())
}
