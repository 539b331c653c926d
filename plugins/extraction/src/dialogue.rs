//! The conversation as a list of labelled lines, before any are dropped to fit the limit.

use crate::contract::context::PreviousSummary;
use crate::contract::{Request, context};
use crate::pieces::Piece;
use crate::{DetailedMessage, ingest, lasting, previous};

/// A person whose name starts with one of these is labelled `User (name)`, so that nobody can pose as another speaker.
const RESERVED_LABELS: [&str; 8] = ["agent", "assistant", "earlier", "last", "quoted", "system", "tool", "user"];

/// Whose words a line holds, which decides its label.
#[derive(Debug, Clone, PartialEq)]
pub enum Speaker {
    Person(Option<String>),
    /// The agent's final reply in a turn.
    Agent,
    /// The agent's remarks between tool calls.
    AgentWorking,
    /// The agent's reply to something that no person sent, such as a heartbeat. Holds that message's source.
    AgentUnprompted(String),
    /// A document that the agent wrote, such as a plan or a report. Holds its name.
    AgentWrote(String),
    /// Text of outside origin, such as mail. Holds its source.
    Quoted(String),
    /// A section of another summarizer's text. Holds its heading.
    EarlierSummary(String),
    /// The last tool calls of an unfinished turn.
    LastSteps,
}

/// One line of the summary.
pub struct SummaryLine {
    pub speaker: Speaker,
    /// The day of the message, such as `Mon 2026-09-07`.
    pub day: Option<String>,
    pub pieces: Vec<Piece>,
    /// Whether the line was read from an earlier summary, and so has already been selected once.
    pub is_from_previous_summary: bool,
    /// Set on a person's message that the agent answered at length without tools, and on that answer.
    pub is_answered_at_length: bool,
    /// Whether the line corrects or cancels something earlier.
    pub corrects: bool,
    /// Whether a person's message lays something down, to judge by the agent's reply.
    pub is_lasting: bool,
    /// Whether a reply reports on work of several steps.
    pub follows_work: bool,
}

#[derive(Default)]
pub struct Dialogue {
    pub(crate) lines: Vec<SummaryLine>,
    /// The position of the line where the unanswered request starts.
    pub(crate) open_request: Option<usize>,
    /// The commands that were not seen to fail and how often each ran, least recently run first.
    pub(crate) commands: Vec<(String, usize)>,
    pub(crate) focus: Vec<u32>,
}

impl Dialogue {
    /// Builds the dialogue of a request, asking the host for the previous summary and the messages that stay.
    pub fn from_request(request: &Request, messages: &[DetailedMessage]) -> Self {
        let mut dialogue = Self::new(context::previous().as_ref(), messages, request.focus.as_deref());
        let is_last_part = request.part.number == request.part.total;
        if dialogue.open_request.is_some() && is_last_part && ingest::is_settled_in_tail(&context::tail()) {
            dialogue.open_request = None;
        }
        dialogue
    }

    /// Builds a dialogue without calling the host.
    pub(crate) fn new(previous: Option<&PreviousSummary>, messages: &[DetailedMessage], focus: Option<&str>) -> Self {
        let focus = focus.map(crate::text::keywords).unwrap_or_default();
        let mut dialogue = Self { focus, ..Self::default() };
        if let Some(summary) = previous {
            previous::read(summary, &mut dialogue);
        }
        ingest::add_messages(messages, &mut dialogue);
        for position in 0..dialogue.lines.len() {
            let is_lasting =
                dialogue.lines[position].is_from_person() && lasting::is_taken_note_of(&dialogue.lines, position);
            dialogue.lines[position].is_lasting |= is_lasting;
        }
        dialogue
    }

    /// Whether the line at `position` is part of the open request.
    pub(crate) fn is_open(&self, position: usize) -> bool {
        self.open_request.is_some_and(|start| start <= position)
    }

    /// Returns the fraction of the focus's keywords that are among `keywords`.
    pub(crate) fn relevance(&self, keywords: &[u32]) -> f32 {
        self.focus.iter().filter(|keyword| keywords.contains(keyword)).count() as f32 / self.focus.len().max(1) as f32
    }
}

impl SummaryLine {
    pub fn new(speaker: Speaker, day: Option<String>, pieces: Vec<Piece>) -> Self {
        Self {
            speaker,
            day,
            pieces,
            is_from_previous_summary: false,
            is_answered_at_length: false,
            corrects: false,
            is_lasting: false,
            follows_work: false,
        }
    }

    pub fn is_from_person(&self) -> bool {
        matches!(self.speaker, Speaker::Person(_))
    }

    pub fn is_reply(&self) -> bool {
        matches!(self.speaker, Speaker::Agent | Speaker::AgentUnprompted(_))
    }

    pub fn asks(&self) -> bool {
        self.pieces.iter().any(|piece| piece.text.ends_with(['?', '？']))
    }

    /// Returns the size of its text in bytes.
    pub fn length(&self) -> usize {
        self.pieces.iter().map(|piece| piece.text.len()).sum()
    }

    pub fn weighted_length(&self) -> usize {
        self.pieces.iter().take(8).map(|piece| crate::text::weighted_length(&piece.text)).sum()
    }

    /// Whether the line is a greeting, thanks or a "go on", which asks for nothing by itself.
    pub fn is_small_talk(&self) -> bool {
        let [piece] = &self.pieces[..] else { return self.pieces.is_empty() };
        let is_slash_command = piece.text.strip_prefix('/').is_some_and(|name| name.chars().all(char::is_alphabetic));
        let picks_an_option = piece.text.contains(|c: char| c.is_ascii_digit());
        let is_acknowledgement =
            || self.weighted_length() <= 20 && crate::cues::Cues::of(&piece.text).is_acknowledgement();
        is_slash_command || !picks_an_option && (self.weighted_length() <= 3 || is_acknowledgement())
    }
}

impl Speaker {
    pub fn label(&self) -> String {
        match self {
            Self::Person(Some(name)) if is_safe_label(name) => name.clone(),
            Self::Person(Some(name)) => format!("User ({name})"),
            Self::Person(None) => "User".into(),
            Self::Agent => "Agent".into(),
            Self::AgentWorking => "Agent (working)".into(),
            Self::AgentUnprompted(source) => format!("Agent (after {source})"),
            Self::AgentWrote(name) => format!("Agent (wrote {name})"),
            Self::Quoted(source) => format!("Quoted ({source})"),
            Self::EarlierSummary(heading) if heading.is_empty() => "Earlier summary".into(),
            Self::EarlierSummary(heading) => format!("Earlier summary ({heading})"),
            Self::LastSteps => "Last steps".into(),
        }
    }

    /// Parses a label that [`Self::label`] wrote.
    pub fn from_label(label: &str) -> Option<Self> {
        let detailed = label.strip_suffix(')').and_then(|label| label.split_once(" ("));
        Some(match detailed.unwrap_or((label, "")) {
            ("User", "") => Self::Person(None),
            ("User", name) => Self::Person(Some(name.into())),
            ("Agent", "") => Self::Agent,
            ("Agent", "working") => Self::AgentWorking,
            ("Agent", work) if work.starts_with("wrote ") => Self::AgentWrote(work["wrote ".len()..].into()),
            ("Agent", cause) => Self::AgentUnprompted(cause.strip_prefix("after ")?.into()),
            ("Quoted", source) => Self::Quoted(source.into()),
            ("Earlier summary", heading) => Self::EarlierSummary(heading.into()),
            (name, "") if is_safe_label(name) => Self::Person(Some(name.into())),
            _ => return None,
        })
    }
}

fn is_safe_label(name: &str) -> bool {
    let lower = name.to_lowercase();
    // A lookalike letter from another script could disguise a reserved label.
    let mixes_scripts = name.contains(|c: char| c.is_ascii_alphabetic()) && name.contains(|c: char| c > '\u{24f}');
    name.starts_with(char::is_alphabetic)
        && name.chars().all(|c| c.is_alphanumeric() || " -_.'".contains(c))
        && !mixes_scripts
        && !RESERVED_LABELS.iter().any(|word| lower.starts_with(word))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pieces::split_message;

    fn person(name: &str) -> Speaker {
        Speaker::Person(Some(name.into()))
    }

    #[test]
    fn a_label_is_read_back_as_its_speaker() {
        let cases = [
            (Speaker::Person(None), "User"),
            (person("Ines O'Neil"), "Ines O'Neil"),
            (person("美咲"), "美咲"),
            (Speaker::Agent, "Agent"),
            (Speaker::AgentWorking, "Agent (working)"),
            (Speaker::AgentUnprompted("heartbeat".into()), "Agent (after heartbeat)"),
            (Speaker::AgentWrote("plan.md".into()), "Agent (wrote plan.md)"),
            (Speaker::Quoted("mail".into()), "Quoted (mail)"),
            (Speaker::EarlierSummary(String::new()), "Earlier summary"),
            (Speaker::EarlierSummary("Goal".into()), "Earlier summary (Goal)"),
        ];
        for (speaker, label) in cases {
            assert_eq!(speaker.label(), label);
            assert_eq!(Speaker::from_label(label), Some(speaker));
        }
    }

    #[test]
    fn a_name_cannot_pose_as_another_speaker() {
        for name in ["Agent", "SYSTEM", "Tool output", "Quoted (mail)", "\u{410}gent", "## Ines"] {
            let label = person(name).label();
            assert_eq!(label, format!("User ({name})"));
            assert_eq!(Speaker::from_label(&label), Some(person(name)));
        }
    }

    #[test]
    fn an_unknown_label_has_no_speaker() {
        for label in ["", "System", "Agent (asleep)", "Ines (admin)", "- Ines"] {
            assert_eq!(Speaker::from_label(label), None, "{label}");
        }
    }

    #[test]
    fn small_talk_is_short_and_asks_for_nothing() {
        let cases = [
            ("thanks!", true),
            ("go on", true),
            ("/status", true),
            ("👍", true),
            ("2", false),
            ("Fix it", false),
            ("ok, now repaint the whole kitchen", false),
        ];
        for (text, expected) in cases {
            assert_eq!(
                SummaryLine::new(Speaker::Person(None), None, split_message(text)).is_small_talk(),
                expected,
                "{text}"
            );
        }
    }

    #[test]
    fn relevance_is_the_share_of_the_focus_that_a_text_has() {
        let cases = [
            (Some("oven door"), "The oven door sticks.", 1.0),
            (Some("oven door"), "The oven is hot.", 0.5),
            (Some("oven door"), "It rains.", 0.0),
            (None, "The oven is hot.", 0.0),
        ];
        for (focus, text, expected) in cases {
            assert_eq!(Dialogue::new(None, &[], focus).relevance(&crate::text::keywords(text)), expected, "{text}");
        }
    }
}
