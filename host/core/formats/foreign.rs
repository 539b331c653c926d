//! The transcripts of agents that recap only reads. They are turned into pi's entries, which every command works on.

use std::fmt;

use super::pi::import;
use super::{claude_code, codex};
use crate::Result;
use crate::conversation::Message;
use crate::json::raw::{Fields, Raw};

/// The first lines may be bookkeeping, or damaged.
const LINES_TO_DETECT: usize = 50;

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ForeignFormat {
    ClaudeCode,
    Codex,
}

/// The active branch of a conversation, oldest first.
#[derive(Default)]
pub struct Branch<'a> {
    pub steps: Vec<Step<'a>>,
    /// Each with its line.
    pub warnings: Vec<(u32, String)>,
}

pub struct Step<'a> {
    pub id: String,
    pub time: Option<i64>,
    pub event: Event,
    /// The records that it was read from.
    pub records: Vec<Raw<'a>>,
}

pub enum Event {
    Message(Box<Message>),
    Compaction { summary: String, first_kept: Option<String>, tokens_before: Option<f64> },
}

/// A compaction to add to a copy of a transcript.
pub struct Addition<'a> {
    pub summary: &'a str,
    pub first_kept: Option<&'a str>,
    pub tokens_before: usize,
}

/// A line that parsed.
pub struct Line<'a> {
    pub number: u32,
    pub json: Raw<'a>,
    pub fields: Fields<'a>,
    pub kind: String,
}

impl ForeignFormat {
    /// Whose transcript starts with `text`.
    pub fn detect(text: &str) -> Option<Self> {
        lines(text).take(LINES_TO_DETECT).flatten().find_map(|line| match () {
            () if codex::recognizes(&line) => Some(Self::Codex),
            () if claude_code::recognizes(&line) => Some(Self::ClaudeCode),
            () => None,
        })
    }

    /// `text` as a session file of pi's, and what is wrong with it by line.
    pub fn import(self, text: &str) -> (Vec<u8>, Vec<(u32, String)>) {
        let (_, branch) = self.read(text);
        (import::session(&branch.steps), branch.warnings)
    }

    /// The lines that, after `text`, make this agent carry on from a summary.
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

impl fmt::Display for ForeignFormat {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::ClaudeCode => "Claude Code",
            Self::Codex => "Codex",
        })
    }
}

impl<'a> Step<'a> {
    pub fn new(id: String, line: &Line, event: Event, record: Raw<'a>) -> Self {
        let time = line.fields.text("timestamp").parse().ok().map(jiff::Timestamp::as_millisecond);
        Self { id, time, event, records: vec![record] }
    }

    pub fn message(&self) -> Option<&Message> {
        if let Event::Message(message) = &self.event { Some(message) } else { None }
    }
}

impl From<Message> for Event {
    fn from(message: Message) -> Self {
        Self::Message(message.into())
    }
}

impl<'a> Branch<'a> {
    /// The steps from the one that has `id` on.
    pub fn since(&self, id: Option<&str>) -> &[Step<'a>] {
        let start = self.steps.iter().rposition(|step| Some(step.id.as_str()) == id);
        &self.steps[start.unwrap_or(self.steps.len())..]
    }
}

/// The id of the message at `position` among those of one record.
pub fn part_id(id: &str, position: usize) -> String {
    if position == 0 { id.into() } else { format!("{id}.{position}") }
}

/// Each line that is not blank, or its number if it is damaged.
fn lines(text: &str) -> impl Iterator<Item = Result<Line<'_>, u32>> {
    let numbered = (1..).zip(text.trim_start_matches('\u{feff}').split('\n'));
    numbered.filter(|(_, line)| !line.trim_ascii().is_empty()).map(|(number, line)| {
        let json = Raw::parse(line).ok().filter(|json| json.is_object()).ok_or(number)?;
        let fields = json.fields();
        Ok(Line { number, json, kind: fields.text("type"), fields })
    })
}
