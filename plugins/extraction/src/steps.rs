//! A tool call with its outcome, and the count of each command's runs.

use crate::contract::ToolCall;
use crate::text::{find, head};
use crate::tools::{ToolAction, error_line, named_error};

const MAX_COMMANDS: usize = 100;

/// A tool call and its outcome. It is described lazily, because only the last few appear in the summary.
pub struct ToolStep<'a> {
    pub call: &'a ToolCall,
    pub action: ToolAction<'a>,
    pub output: &'a str,
    pub is_error: bool,
}

impl ToolStep<'_> {
    pub fn describe(&self) -> String {
        let attempt = self.action.describe(self.call);
        match self.hidden_error() {
            _ if self.is_error => format!("{attempt} failed: {}", error_line(self.output)),
            Some(line) => format!("{attempt} printed: {line}"),
            None => attempt,
        }
    }

    /// Returns a line of the output that names an error, if a pipe has hidden the command's exit code.
    pub fn hidden_error(&self) -> Option<String> {
        let is_piped = matches!(self.action, ToolAction::Run(command) if command.contains(" | "));
        is_piped.then(|| named_error(self.output)).flatten()
    }
}

/// Whether `output` says that the command is still running, so that its outcome is unknown.
pub fn is_still_running(output: &str) -> bool {
    let start = head(output, 200);
    let phrases = ["still running", "running in background", "running with session"];
    find(start, "unning").is_some() && phrases.iter().any(|phrase| start.contains(phrase))
}

/// Adds `times` to the count of `name`, and makes it the most recent.
pub fn count_command(counts: &mut Vec<(String, usize)>, name: &str, times: usize) {
    let before = counts.iter().position(|(known, _)| known == name).map_or(0, |position| counts.remove(position).1);
    counts.push((name.into(), before.saturating_add(times)));
    counts.drain(..counts.len().saturating_sub(MAX_COMMANDS));
}
