//! The transcripts of agents that recap only reads. They are turned into pi's entries, which every command works on.

use super::pi::import;
use super::steps::{Addition, Branch, Line};
use super::{claude_code, codex};
use crate::Result;
use crate::json::raw::Raw;

/// The first lines may be bookkeeping, or damaged.
const LINES_TO_DETECT: usize = 50;

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum ForeignFormat {
    #[strum(to_string = "Claude Code")]
    ClaudeCode,
    Codex,
}

impl ForeignFormat {
    /// Detects which agent's transcript starts with `text`.
    pub fn detect(text: &str) -> Option<Self> {
        lines(text).take(LINES_TO_DETECT).flatten().find_map(|line| match () {
            () if codex::recognizes(&line) => Some(Self::Codex),
            () if claude_code::recognizes(&line) => Some(Self::ClaudeCode),
            () => None,
        })
    }

    /// Converts `text` to a pi session file, and also returns warnings with their line numbers.
    pub fn import(self, text: &str) -> (Vec<u8>, Vec<(u32, String)>) {
        let (lines, branch) = self.read(text);
        let cwd = lines.iter().find_map(|line| match self {
            Self::ClaudeCode => line.fields.get("cwd").text(),
            Self::Codex => line.fields.get("payload").get("cwd").text(),
        });
        (import::session(&branch.steps, cwd), branch.warnings)
    }

    /// Returns the lines to append to `text` so that this agent continues from a summary.
    pub fn compaction(self, text: &str, addition: &Addition) -> Result<String> {
        let (lines, branch) = self.read(text);
        match self {
            Self::ClaudeCode => Ok(claude_code::compaction(&branch, addition)),
            Self::Codex => codex::compaction_line(&lines, &branch, addition),
        }
    }

    fn read(self, text: &str) -> (Vec<Line<'_>>, Branch<'_>) {
        let mut branch = Branch::default();
        let mut parsed = Vec::new();
        for line in lines(text) {
            match line {
                Ok(line) => parsed.push(line),
                Err(number) => branch.warnings.push((number, "skipped, because it is not one valid entry".into())),
            }
        }
        match self {
            Self::ClaudeCode => claude_code::read(&parsed, &mut branch),
            Self::Codex => codex::read(&parsed, &mut branch),
        }
        (parsed, branch)
    }
}

/// Parses each line that is not blank. A damaged line gives its number as the error.
fn lines(text: &str) -> impl Iterator<Item = Result<Line<'_>, u32>> {
    let numbered = (1..).zip(text.trim_start_matches('\u{feff}').split('\n'));
    numbered.filter(|(_, line)| !line.trim_ascii().is_empty()).map(|(number, line)| {
        let json = Raw::parse(line).ok().filter(|json| json.is_object()).ok_or(number)?;
        let fields = json.fields();
        Ok(Line { number, json, kind: fields.text("type"), fields })
    })
}
