//! The worktree that Claude Code has moved into. Paths and commits mean something else there.

use std::sync::LazyLock;

use regex::Regex;

use crate::conversation::ToolCall;
use crate::conversation::tools::STATUS_CHARS;
use crate::text::{head, one_line, pattern};

pub const HEADING: &str = "## Where the agent works";
const LABEL: &str = "- In the worktree ";

/// This holds the worktree's path, followed by its branch if that is known.
pub struct Worktree(Option<String>);

impl Worktree {
    /// Parses the line that [`Self::lines`] wrote.
    pub fn read(section: &str) -> Self {
        Self(section.lines().find_map(|line| line.strip_prefix(LABEL)).map(String::from))
    }

    /// Follows a call that succeeded.
    pub fn see_result(&mut self, call: &ToolCall, output: &str) {
        static PLACE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\w+ (?:\w+ )?worktree at (.+?)\.(?:\s|$)"));
        match call.name.as_str() {
            "EnterWorktree" => {
                self.0 = PLACE.captures(head(output, STATUS_CHARS)).map(|found| one_line(&found[1], STATUS_CHARS))
            }
            "ExitWorktree" => self.0 = None,
            _ => {}
        }
    }

    pub fn lines(&self) -> Vec<(usize, String)> {
        Vec::from_iter(self.0.iter().map(|place| (0, format!("{LABEL}{place}"))))
    }
}
