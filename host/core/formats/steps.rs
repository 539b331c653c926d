//! What the readers of Claude Code's and Codex's transcripts share: lines go in, and the steps of a branch come out.

use crate::conversation::Message;
use crate::json::raw::{Fields, Raw};

/// The active branch of a conversation, oldest first.
#[derive(Default)]
pub struct Branch<'a> {
    pub steps: Vec<Step<'a>>,
    /// The warnings, each with its line number.
    pub warnings: Vec<(u32, String)>,
}

pub struct Step<'a> {
    pub id: String,
    pub time: Option<i64>,
    pub event: Event,
    /// The records that the step was read from.
    pub records: Vec<Raw<'a>>,
}

pub enum Event {
    Message(Box<Message>),
    Compaction(Compaction),
}

#[derive(Default)]
pub struct Compaction {
    pub summary: String,
    pub first_kept: Option<String>,
    pub tokens_before: Option<f64>,
    /// How long the agent took for it, if the transcript shows that.
    pub duration_ms: Option<i64>,
}

/// A compaction to add to a copy of a transcript.
pub struct Addition<'a> {
    pub summary: &'a str,
    pub first_kept: Option<&'a str>,
    pub tokens_before: usize,
}

/// A line that was parsed successfully.
pub struct Line<'a> {
    pub number: u32,
    pub json: Raw<'a>,
    pub fields: Fields<'a>,
    pub kind: String,
}

impl Line<'_> {
    /// Returns when it was written, in milliseconds since 1970.
    pub fn time(&self) -> Option<i64> {
        self.fields.text("timestamp").parse().ok().map(jiff::Timestamp::as_millisecond)
    }
}

impl<'a> Step<'a> {
    pub fn new(id: String, line: &Line, event: Event, record: Raw<'a>) -> Self {
        Self { id, time: line.time(), event, records: vec![record] }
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
    /// Returns the steps from the one with `id` to the end.
    pub fn since(&self, id: Option<&str>) -> &[Step<'a>] {
        let start = self.steps.iter().rposition(|step| Some(step.id.as_str()) == id);
        &self.steps[start.unwrap_or(self.steps.len())..]
    }
}

/// Returns the id of the message at `position` among those of one record.
pub fn part_id(id: &str, position: usize) -> String {
    if position == 0 { id.into() } else { format!("{id}.{position}") }
}
