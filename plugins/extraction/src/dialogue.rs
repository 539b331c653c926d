//! All that is worth keeping of a conversation, before any of it is cut to fit.

use crate::contract::{Request, context};
use crate::pieces::Piece;
use crate::{Said, listen, previous};

/// A person whose name starts like one of these is labelled `User (name)`, so that no name passes for another voice.
const RESERVED: [&str; 8] = ["agent", "assistant", "earlier", "last", "quoted", "system", "tool", "user"];

#[derive(Clone, PartialEq)]
pub enum Voice {
    Person(Option<String>),
    /// The agent's last word in a turn.
    Agent,
    /// Its remarks between tool calls.
    Working,
    /// Its reply to something that no person sent, with the source of that.
    Unasked(String),
    /// Outside text, with its source.
    Quoted(String),
    /// A part of another summarizer's text, with its heading.
    Earlier(String),
    /// The last tool calls of a turn that is under way.
    Steps,
}

/// One line of the summary.
pub struct Entry {
    pub voice: Voice,
    /// Such as `Mon 2026-09-07`.
    pub day: Option<String>,
    pub pieces: Vec<Piece>,
    /// It comes from the previous summary, so it is what was worth keeping of something longer.
    pub is_carried: bool,
    /// A person's message that the agent answered at length and with no tool, or that answer.
    pub is_explained: bool,
    /// It takes back something that was said before.
    pub corrects: bool,
}

#[derive(Default)]
pub struct Dialogue {
    pub(crate) entries: Vec<Entry>,
    /// The entry at which the request starts that has no answer yet.
    pub(crate) open: Option<usize>,
    /// Each with how often it worked, least recently run first.
    pub(crate) commands: Vec<(String, usize)>,
    pub(crate) focus: Vec<u32>,
}

impl Dialogue {
    pub fn of(request: &Request, messages: &[Said]) -> Self {
        let focus = request.focus.as_deref().map(crate::prose::topics).unwrap_or_default();
        let mut dialogue = Self { focus, ..Self::default() };
        if let Some(summary) = context::previous() {
            previous::read(&summary, &mut dialogue);
        }
        listen::read(messages, &mut dialogue);
        if dialogue.open.is_some() && request.part.number == request.part.total && listen::is_settled_in_tail() {
            dialogue.open = None;
        }
        dialogue
    }

    /// Whether the entry at `position` is part of the open request.
    pub(crate) fn is_open(&self, position: usize) -> bool {
        self.open.is_some_and(|start| start <= position)
    }

    /// The share of the focus that a text with these topics is about.
    pub(crate) fn relevance(&self, topics: &[u32]) -> f32 {
        self.focus.iter().filter(|topic| topics.contains(topic)).count() as f32 / self.focus.len().max(1) as f32
    }
}

impl Entry {
    pub fn new(voice: Voice, day: Option<String>, pieces: Vec<Piece>) -> Self {
        Self { voice, day, pieces, is_carried: false, is_explained: false, corrects: false }
    }

    pub fn is_persons(&self) -> bool {
        matches!(self.voice, Voice::Person(_))
    }

    pub fn is_reply(&self) -> bool {
        matches!(self.voice, Voice::Agent | Voice::Unasked(_))
    }

    pub fn substance(&self) -> usize {
        self.pieces.iter().take(8).map(|piece| crate::prose::substance(&piece.text)).sum()
    }

    /// A greeting, thanks or a "go on", which asks for nothing by itself.
    pub fn is_nudge(&self) -> bool {
        let [piece] = &self.pieces[..] else { return self.pieces.is_empty() };
        let is_slash_command = piece.text.strip_prefix('/').is_some_and(|name| name.chars().all(char::is_alphabetic));
        let picks_an_option = piece.text.contains(|c: char| c.is_ascii_digit());
        let is_assent = || self.substance() <= 20 && crate::cues::Cues::of(&piece.text).is_assent();
        is_slash_command || !picks_an_option && (self.substance() <= 3 || is_assent())
    }
}

impl Voice {
    pub fn label(&self) -> String {
        match self {
            Self::Person(Some(name)) if is_plain(name) => name.clone(),
            Self::Person(Some(name)) => format!("User ({name})"),
            Self::Person(None) => "User".into(),
            Self::Agent => "Agent".into(),
            Self::Working => "Agent (working)".into(),
            Self::Unasked(source) => format!("Agent (after {source})"),
            Self::Quoted(source) => format!("Quoted ({source})"),
            Self::Earlier(heading) if heading.is_empty() => "Earlier summary".into(),
            Self::Earlier(heading) => format!("Earlier summary ({heading})"),
            Self::Steps => "Last steps".into(),
        }
    }

    /// The opposite of [`Self::label`].
    pub fn read(label: &str) -> Option<Self> {
        let detailed = label.strip_suffix(')').and_then(|label| label.split_once(" ("));
        Some(match detailed.unwrap_or((label, "")) {
            ("User", "") => Self::Person(None),
            ("User", name) => Self::Person(Some(name.into())),
            ("Agent", "") => Self::Agent,
            ("Agent", "working") => Self::Working,
            ("Agent", cause) => Self::Unasked(cause.strip_prefix("after ")?.into()),
            ("Quoted", source) => Self::Quoted(source.into()),
            ("Earlier summary", heading) => Self::Earlier(heading.into()),
            (name, "") if is_plain(name) => Self::Person(Some(name.into())),
            _ => return None,
        })
    }
}

fn is_plain(name: &str) -> bool {
    let lower = name.to_lowercase();
    // A letter of another script could stand in for one of a reserved word.
    let mixes_scripts = name.contains(|c: char| c.is_ascii_alphabetic()) && name.contains(|c: char| c > '\u{24f}');
    name.starts_with(char::is_alphabetic)
        && name.chars().all(|c| c.is_alphanumeric() || " -_.'".contains(c))
        && !mixes_scripts
        && !RESERVED.iter().any(|word| lower.starts_with(word))
}
