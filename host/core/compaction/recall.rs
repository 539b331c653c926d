//! The line in which a summary says how to get what it left out.

use std::fmt;
use std::str::FromStr;

use crate::text::chars;
use crate::{Error, Result};

const START: &str = "⟦recall";
const IN_PART: &str = ", in part";
const FORGOTTEN: &str = ", forgotten";
const HANDLE_PREFIX: &str = "recap:";

/// The key to one archived span and those before it. Whoever has it may read them, so it is never logged.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Handle(pub [u8; 16]);

impl Handle {
    pub fn is_meant_by(text: &str) -> bool {
        text.starts_with(HANDLE_PREFIX) || text.parse::<Self>().is_ok()
    }
}

impl fmt::Display for Handle {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{HANDLE_PREFIX}{}", hex::encode(self.0))
    }
}

impl FromStr for Handle {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // People and models leave the prefix out, or copy the whole mark.
        let marked = text.trim().trim_start_matches(START).trim_end_matches('⟧').trim_end_matches(IN_PART);
        let digits = marked.trim().trim_start_matches(HANDLE_PREFIX);
        hex::FromHex::from_hex(digits).map(Self).map_err(|_| {
            Error::input("a handle is `recap:` and 32 hex digits. Copy it from the start of the latest summary")
        })
    }
}

/// The location of the messages that a summary replaces.
#[derive(Clone, PartialEq, Eq)]
pub enum Recall {
    /// This holds the transcript's path, as a shell takes it.
    InTranscript(String),
    Archived(Handle),
    /// Only the messages that an earlier summary replaced are archived.
    InPart(Handle),
    NotArchived,
    /// The conversation was erased from the archive, and nothing more of it goes there.
    Forgotten,
}

impl Recall {
    pub fn handle(&self) -> Option<Handle> {
        match *self {
            Self::Archived(handle) | Self::InPart(handle) => Some(handle),
            Self::InTranscript(_) | Self::NotArchived | Self::Forgotten => None,
        }
    }

    /// Returns the line for a summary. Only its mark is read back, and the words after the mark are for the agent.
    pub fn line(&self) -> String {
        let how = "pass this handle to the tool recap_recall, or to `recap recall`";
        match self {
            Self::InTranscript(path) => {
                format!("{START}⟧ To search what this summary leaves out, run `recap recall {path} WORDS`.\n")
            }
            Self::Archived(handle) => format!("{START} {handle}⟧ To search what this summary leaves out, {how}.\n"),
            Self::InPart(handle) => {
                format!("{START} {handle}{IN_PART}⟧ The last messages were not archived. For earlier ones, {how}.\n")
            }
            Self::NotArchived => format!("{START}⟧ What this summary leaves out could not be archived.\n"),
            Self::Forgotten => format!("{START}{FORGOTTEN}⟧ This conversation was erased from the archive.\n"),
        }
    }

    /// Returns the outcome of archiving that has the longest line.
    pub fn longest() -> Self {
        Self::InPart(Handle([0xa1; 16]))
    }

    pub fn chars(&self) -> usize {
        chars(&self.line())
    }

    /// Removes a recall line from the start of `text`, and returns it if it matters to the next compaction.
    pub fn take_from(text: &mut &str) -> Option<Self> {
        let (mark, rest) = text.strip_prefix(START)?.split_once('⟧')?;
        *text = rest.split_once('\n').map_or("", |(_, rest)| rest);
        match mark.strip_suffix(IN_PART) {
            Some(handle) => handle.parse().ok().map(Self::InPart),
            None if mark == FORGOTTEN => Some(Self::Forgotten),
            None => mark.parse().ok().map(Self::Archived),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    const HANDLE: Handle = Handle([0xab; 16]);

    #[test]
    fn a_line_is_removed_and_read_back_if_it_matters_later() {
        let lasting = [Recall::Archived(HANDLE), Recall::InPart(HANDLE), Recall::Forgotten];
        for recall in lasting.clone().into_iter().chain([Recall::InTranscript("a.jsonl".into()), Recall::NotArchived]) {
            let text = recall.line() + "Body.";
            let mut rest = text.as_str();
            assert!(Recall::take_from(&mut rest) == lasting.contains(&recall).then(|| recall.clone()), "{text}");
            assert!(rest == "Body." && recall.chars() <= Recall::longest().chars(), "{text}");
        }
        let text = format!("Body.\n{}", Recall::Archived(HANDLE).line());
        let mut rest = text.as_str();
        assert!(Recall::take_from(&mut rest).is_none() && rest == text);
    }

    #[test]
    fn a_handle_is_read_however_it_was_copied() {
        let digits = "ab".repeat(16);
        assert_separates(
            |text| text.parse::<Handle>().is_ok_and(|handle| handle == HANDLE),
            &[&HANDLE.to_string(), &digits, &format!(" ⟦recall {HANDLE}⟧\n"), &format!("⟦recall {HANDLE}, in part⟧")],
            &["", "recap:", &digits[2..], &format!("{digits}ab"), &digits.replace('a', "x")],
        );
        assert_separates(Handle::is_meant_by, &["recap:oops", &digits], &["recap.jsonl", "abab"]);
    }
}
