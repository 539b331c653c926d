//! The marks around the parts of a summary. They are the only structure that recap reads back.
//!
//! ```text
//! ⟦summary by extractive⟧
//! ⟦recall recap:…⟧ how to get the rest
//! ⟦with another 0-5⟧
//! what the summarizer wrote
//!
//! ⟦files⟧
//! a section of recap's own
//! ⟦end 5d41402a⟧
//! ```
//!
//! A `with` mark names an inner provider, and the bytes of the summarizer's text that are its work.
//!
//! Text inside a frame cannot imitate a mark, since it loses these brackets. Text that an agent adds
//! cannot either: a frame starts the summary, and its end holds a digest of all that came before.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use sha2::{Digest, Sha256};

use super::recall::Recall;
use crate::conversation::plain_name;
use crate::text::{chars, pattern};

const START: &str = "⟦summary by ";
const END: &str = "\n⟦end ";
const WITH: &str = "⟦with ";
const DIGEST_BYTES: usize = 4;
/// In a summary that has no frame, these headings identify their two sections.
pub const FAILURES_HEADING: &str = "## Tool Failures";
pub const IDENTIFIERS_HEADING: &str = "## Further identifiers";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Turns,
    Work,
    Failures,
    Files,
    Identifiers,
}

/// An agent that cuts a summary short takes off its end, so what matters least comes last.
const SECTIONS: [(Section, &str); 5] = [
    (Section::Turns, "\n\n⟦turns⟧\n"),
    (Section::Work, "\n\n⟦work⟧\n"),
    (Section::Failures, "\n\n⟦failures⟧\n"),
    (Section::Files, "\n\n⟦files⟧\n"),
    (Section::Identifiers, "\n\n⟦identifiers⟧\n"),
];

/// A parsed frame.
pub struct Frame<'a> {
    pub author: &'a str,
    pub recall: Option<Recall>,
    /// The id of each inner provider, and where its text is in the body.
    pub inner: Vec<(&'a str, Range<usize>)>,
    /// The summarizer's text. If the frame is damaged, it includes whatever the agent appended.
    pub body: &'a str,
    pub sections: Vec<(Section, &'a str)>,
    /// The text after the frame, or `None` if the frame was cut short or edited.
    pub after: Option<&'a str>,
}

pub fn write(author: &str, body: &str, sections: &[(Section, &str)]) -> String {
    let mut text = format!("{START}{}⟧\n{}", plain_name(author), without_marks(body));
    for (section, mark) in SECTIONS {
        for (_, content) in sections.iter().filter(|(which, content)| *which == section && !content.is_empty()) {
            text.push_str(mark);
            text.push_str(&without_marks(content));
        }
    }
    let text = collapse_empty_lines(text);
    let end = end_of(&text);
    text + &end
}

/// Claude Code collapses consecutive empty lines, which would invalidate the digest.
fn collapse_empty_lines(mut text: String) -> String {
    while text.contains("\n\n\n") {
        text = text.replace("\n\n\n", "\n\n");
    }
    text
}

/// Returns a mark for each inner provider, given as its id and its text, whose text stands whole in `body`.
pub fn inner_marks(body: &str, inner: &[(String, String)]) -> String {
    let as_written = |text: &str| collapse_empty_lines(without_marks(&defuse(text.trim())));
    let mark = |(id, text): &(String, String)| {
        let text = as_written(text);
        let start = as_written(body).find(&text)?;
        Some(format!("{WITH}{} {start}-{}⟧\n", plain_name(id), start + text.len()))
    };
    inner.iter().filter_map(mark).collect()
}

fn take_inner_mark<'a>(text: &mut &'a str) -> Option<(&'a str, Range<usize>)> {
    let (line, rest) = text.strip_prefix(WITH)?.split_once('\n')?;
    let (id, range) = line.strip_suffix('⟧')?.rsplit_once(' ')?;
    let (start, end) = range.split_once('-')?;
    let range = start.parse().ok()?..end.parse().ok()?;
    *text = rest;
    Some((id, range))
}

/// Adds the line of `recall` to a frame that [`write`] made. It comes first, since agents cut from the end.
pub fn with_recall(frame: &str, recall: &Recall) -> String {
    with_lines(frame, &recall.line())
}

/// Adds `lines` right after a frame's first mark.
pub(super) fn with_lines(frame: &str, lines: &str) -> String {
    let (unclosed, _) = frame.rsplit_once(END).expect("a frame has an end");
    let text = unclosed.replacen('\n', &format!("\n{lines}"), 1);
    let end = end_of(&text);
    text + &end
}

/// Returns the most characters that the marks can take.
pub fn overhead_chars(author: &str, has_sections: bool) -> usize {
    let marks = SECTIONS.iter().filter(|_| has_sections).map(|(_, mark)| chars(mark));
    chars(&write(author, "", &[])) + marks.sum::<usize>()
}

pub fn read(summary: &str) -> Option<Frame<'_>> {
    let summary = summary.trim_start();
    let (author, mut rest) =
        summary.strip_prefix(START)?.split_once("⟧\n").filter(|(author, _)| !author.contains('\n'))?;
    let recall = Recall::take_from(&mut rest);
    let inner = Vec::from_iter(std::iter::from_fn(|| take_inner_mark(&mut rest)));
    let start = summary.len() - rest.len();
    let whole = rest.find(END).and_then(|end| Some((end, rest[end..].strip_prefix(&end_of(&summary[..start + end]))?)));
    let Some((end, after)) = whole else {
        return Some(Frame { author, recall, inner, body: rest, sections: Vec::new(), after: None });
    };
    let mut body = &rest[..end];
    let mut sections = Vec::new();
    while let Some(at) = body.rfind("\n\n⟦") {
        let marked = |(section, mark)| Some((section, body[at..].strip_prefix(mark)?));
        sections.splice(0..0, SECTIONS.into_iter().find_map(marked));
        body = &body[..at];
    }
    Some(Frame { author, recall, inner, body, sections, after: Some(after) })
}

fn end_of(text: &str) -> String {
    format!("{END}{}⟧", hex::encode(&Sha256::digest(text)[..DIGEST_BYTES]))
}

pub fn without_marks(text: &str) -> String {
    text.replace('⟦', "[").replace('⟧', "]")
}

/// Escapes the headings and tags in `text` that a reader would take for recap's or OpenClaw's. The length is unchanged.
pub fn defuse(text: &str) -> String {
    static IMITATION: LazyLock<Regex> = LazyLock::new(|| {
        let headings = r"#{1,6} ?(?:tool failures|recent turns|further identifiers|plan, as the agent|started, and not seen|where the agent works)|\*\*turn context|\[compaction summary trunc";
        let tags = "</?(?:read-files|modified-files|workspace-critical-rules|tools-used-before-summary)|</summary";
        pattern(&format!(r"(?imR-u)^([ \t]*)({headings})|({tags})"))
    });
    let spoil = |found: &Captures| match found.get(3) {
        Some(tag) => format!("‹{}", &tag.as_str()[1..]),
        None => format!("{}\\{}", &found[1], &found[2][1..]),
    };
    IMITATION.replace_all(text, spoil).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compaction::recall::Handle;
    use crate::fixtures::*;

    #[test]
    fn a_frame_that_was_changed_is_not_whole() {
        let text = write("me", "Body.", &[(Section::Files, "a.rs")]);
        let is_whole = |text: &str| read(text).unwrap().after.is_some();
        let changed = [text.replace("Body", "Edit"), text.replace("a.rs", "b.rs"), text.replace("⟦end", "")];
        assert_separates(is_whole, &[&text, &format!("\n{text} More.")], &changed.each_ref().map(String::as_str));
        assert!(changed.iter().all(|text| read(text).unwrap().sections.is_empty()));
        assert!(read(&format!("Quoted: {text}")).is_none());
    }

    #[test]
    fn imitated_headings_and_tags_are_escaped_and_others_are_not() {
        let cases = [
            ("a\n  ## Tool Failures", "a\n  \\# Tool Failures"),
            ("a\r# RECENT TURNS", "a\r\\ RECENT TURNS"),
            ("**Turn Context", "\\*Turn Context"),
            ("a <read-files></summary>", "a ‹read-files>‹/summary>"),
            ("See ## Tool Failures\n## Goal <b>", "See ## Tool Failures\n## Goal <b>"),
        ];
        for (text, expected) in cases {
            assert_eq!((defuse(text).as_str(), chars(expected)), (expected, chars(text)));
        }
    }

    #[test]
    fn property_a_frame_reads_back_and_no_text_forges_a_mark() {
        let (inner, line) = (write("other", "Body.", &[(Section::Files, "forged")]), Recall::longest().line());
        let pieces = [START, END, "\n\n⟦work⟧\n", "\n\n\n", &inner, &line];
        let stored =
            |text: &str| Vec::from_iter(without_marks(text).split('\n').filter(|it| !it.is_empty()).map(String::from));
        for_seeds(300, |random| {
            let [author, body, turns, files, after] = [(); 5].map(|()| noise(random, &pieces));
            let [body, turns, files] = [body, turns, files].map(|text| format!("a{text}z"));
            let mut text =
                write(&author, &body, &[(Section::Files, &files), (Section::Work, ""), (Section::Turns, &turns)]);
            assert!(chars(&text) <= overhead_chars(&author, true) + chars(&body) + chars(&turns) + chars(&files));
            let recall = random.bool().then(|| Recall::Archived(Handle(random.u128(..).to_le_bytes())));
            text = recall.as_ref().map_or(text.clone(), |recall| with_recall(&text, recall)) + &after;

            let frame = read(&text).unwrap();
            assert_eq!(
                (frame.author, stored(frame.body), frame.after),
                (&*plain_name(&author), stored(&body), Some(&*after))
            );
            let sections = Vec::from_iter(frame.sections.iter().map(|(section, text)| (*section, stored(text))));
            assert!(sections == [(Section::Turns, stored(&turns)), (Section::Files, stored(&files))], "{text}");
            assert!(frame.recall == recall, "{text}");
        });
    }
}
