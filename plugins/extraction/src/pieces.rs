//! Splits a message into pieces, the units that a summary keeps or drops. A piece has no line breaks or markup.

use crate::outline::{self, LABEL, PARAGRAPH, is_labelled, is_numbered, list_level};
use crate::text::{collapse_whitespace, find, head, sentences, tail, utf16_len, weighted_length};
use crate::wrapping::unwrapped;

/// Only this much of a long message's start is read, and a quarter as much of its end.
const SCANNED_CHARS: usize = 12_000;
const MAX_PIECE_CHARS: usize = 300;
/// A shorter sentence, such as "Done!", is joined to the next one.
const MIN_PIECE_LENGTH: usize = 22;
/// A longer block of code is left out. The agent can read its file again.
const MAX_CODE_CHARS: usize = 240;
/// A code block of one line this short is usually a hash, a command or a number, so it joins the sentence before it.
const INLINE_CODE_CHARS: usize = 120;

/// The words of prose are shorter than this on average.
const MAX_WORD_LENGTH: usize = 12;

pub const SENTENCE_ENDS: [char; 8] = ['.', '!', '?', ':', '。', '！', '？', '：'];

pub const ITEM_MARK: &str = "•";
pub const CUT_MARK: &str = "…";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PieceKind {
    /// The first sentence of a paragraph.
    ParagraphStart,
    /// The first sentence of a list item, or of any line that would otherwise run into the one before.
    ListItem,
    NestedItem,
    Sentence,
    /// The rest of a sentence that was too long for one piece.
    Clause,
    /// A short block of code, or a row of a table.
    Code,
}

#[derive(Clone)]
pub struct Piece {
    pub text: String,
    pub kind: PieceKind,
    /// The depth of its line in the message's outline.
    pub level: u8,
    /// Whether text was left out just before this piece.
    pub follows_cut: bool,
    /// Whether the piece only announces the next tool call.
    pub announces_call: bool,
}

impl Piece {
    pub fn new(kind: PieceKind, text: String) -> Self {
        Self { text, kind, level: 0, follows_cut: false, announces_call: false }
    }

    /// Whether the piece is a heading or introduces a list.
    pub fn is_lead_in(&self) -> bool {
        self.text.ends_with([':', '：'])
    }

    /// Whether the piece is code, or a pasted log, path or stack trace.
    pub fn looks_like_code(&self) -> bool {
        let is_sign = |byte: u8| b"{}[]()<>=;|\\\"$".iter().fold(false, |found, &sign| found | (byte == sign));
        let signs: usize = self.text.bytes().map(|byte| usize::from(is_sign(byte))).sum();
        let words = memchr::memchr_iter(b' ', self.text.as_bytes()).count() + 1;
        let has_long_words = self.text.is_ascii() && self.text.len() > MAX_WORD_LENGTH * words;
        self.kind == PieceKind::Code || signs * 10 > self.text.len() || has_long_words
    }

    pub fn starts_line(&self) -> bool {
        !matches!(self.kind, PieceKind::Sentence | PieceKind::Clause)
    }

    pub fn is_listed(&self) -> bool {
        matches!(self.kind, PieceKind::ListItem | PieceKind::NestedItem | PieceKind::Code)
    }
}

#[derive(Default)]
struct Splitter {
    pieces: Vec<Piece>,
    has_cut: bool,
    /// The level of the line that is being read.
    level: u8,
}

pub fn split_message(text: &str) -> Vec<Piece> {
    let start = head(text, SCANNED_CHARS);
    let end = tail(&text[start.len()..], SCANNED_CHARS / 4);
    let mut splitter = Splitter::default();
    if start.len() + end.len() == text.len() {
        splitter.add_text(text);
    } else {
        splitter.add_text(start.rsplit_once(char::is_whitespace).map_or(start, |(whole, _)| whole));
        splitter.has_cut = true;
        // The end may start inside a block of code.
        let end = if end.matches("```").count() % 2 == 1 { end.split_once("```").map_or(end, |it| it.1) } else { end };
        splitter.add_text(end.split_once(char::is_whitespace).map_or(end, |(_, whole)| whole));
    }
    splitter.finish()
}

/// Splits a line of an earlier summary back into the pieces that it was rendered from.
pub fn split_summary_line(line: &str) -> Vec<Piece> {
    let mut splitter = Splitter::default();
    for (position, run) in format!(" {line} ").split(&format!(" {CUT_MARK} ")).enumerate() {
        splitter.has_cut |= position > 0;
        for (position, text) in format!(" {run}").split(&format!(" {ITEM_MARK} ")).enumerate() {
            splitter.add_line(if position == 0 { PieceKind::ParagraphStart } else { PieceKind::ListItem }, text.trim());
        }
    }
    outline::restore_levels(&mut splitter.pieces);
    splitter.finish()
}

impl Splitter {
    /// An empty last piece preserves a cut at the end.
    fn finish(mut self) -> Vec<Piece> {
        if self.has_cut && !self.pieces.is_empty() {
            self.push(PieceKind::Sentence, String::new());
        }
        self.pieces
    }

    fn add_text(&mut self, text: &str) {
        let mut lines = text.lines();
        while let Some(raw) = lines.next() {
            let line = raw.trim();
            let indent = raw
                .bytes()
                .map_while(|byte| match byte {
                    b' ' => Some(1),
                    b'\t' => Some(4),
                    _ => None,
                })
                .sum();
            self.level = list_level(indent, false);
            if line.starts_with("```") && line.matches("```").count() == 1 {
                let code: Vec<_> = lines.by_ref().take_while(|line| !line.trim().starts_with("```")).collect();
                self.add_code(&code);
            } else if line.starts_with(['|', '│']) {
                self.add_row(line);
            } else if matches!(line, "<thinking>" | "</thinking>") {
                // Some models write these tags into their text.
            } else if line.starts_with('"') && line.contains("\": ") {
                // A field of a JSON text would seem to belong to whichever object is quoted before it.
                self.has_cut = true;
            } else {
                self.add_prose(&unwrapped(line, &mut lines), indent);
            }
        }
    }

    fn add_row(&mut self, row: &str) {
        // An empty cell keeps its place, or the others would seem to be in another column.
        let cells = row
            .trim_matches(['|', '│'])
            .split(['|', '│'])
            .map(str::trim)
            .map(|it| if it.is_empty() { "-" } else { it });
        match self.pieces.last_mut() {
            // The row before this rule names the columns.
            Some(header) if row.contains("--") && !row.contains(char::is_alphanumeric) => {
                header.text.push(':');
                header.level = header.level.min(list_level(0, true));
            }
            _ => self.add_line(PieceKind::Code, &strip_markup(&Vec::from_iter(cells).join(" | "))),
        }
    }

    fn add_prose(&mut self, line: &str, indent: usize) {
        let (mark, rest) = line.split_once(' ').unwrap_or(("", line));
        let is_bold = line.starts_with("**") && line.ends_with("**") && count_bold_marks(line) == 2;
        let is_heading = mark.starts_with('#') && mark.bytes().all(|byte| byte == b'#');
        let listed = if indent > 1 { PieceKind::NestedItem } else { PieceKind::ListItem };
        let runs_on = self.pieces.last().is_some_and(|last| !last.text.ends_with(SENTENCE_ENDS));
        if is_heading || is_bold && line.len() < 60 {
            let title = strip_markup(if is_bold { line } else { rest });
            let kind = if runs_on { PieceKind::ListItem } else { PieceKind::ParagraphStart };
            self.level = if is_heading { mark.len().min(6) as u8 } else { LABEL };
            self.add_line(kind, &if title.ends_with(['.', '!', '?', ':']) { title } else { title + ":" });
        } else if ["-", "*", "•", "+"].contains(&mark) {
            self.add_line(listed, &strip_markup(rest));
        } else if is_numbered(line) {
            self.level = list_level(indent, true);
            self.add_line(listed, &strip_markup(line));
        } else if line.ends_with(['{', '}']) || line.ends_with(");") {
            self.add_line(PieceKind::Code, &strip_markup(line));
        } else {
            let text = strip_markup(line);
            self.level = match () {
                () if indent > 1 && !is_labelled(&text) => self.level,
                () if is_labelled(&text) => LABEL,
                () if line.starts_with("**") => LABEL + 1,
                () => PARAGRAPH,
            };
            self.add_line(if runs_on { listed } else { PieceKind::ParagraphStart }, &text);
        }
    }

    fn add_code(&mut self, lines: &[&str]) {
        if lines.iter().map(|line| line.len()).sum::<usize>() > 2 * MAX_CODE_CHARS {
            self.has_cut = true;
            return;
        }
        let lines: Vec<_> =
            lines.iter().map(|line| collapse_whitespace(line)).filter(|line| !line.is_empty()).collect();
        let code = format!("`{}`", lines.join(" ⏎ ").replace(ITEM_MARK, "·"));
        match self.pieces.last_mut().filter(|last| last.is_lead_in() && !self.has_cut) {
            _ if lines.is_empty() => {}
            _ if utf16_len(&code) > MAX_CODE_CHARS => self.has_cut = true,
            Some(last) if lines.len() == 1 && utf16_len(&code) <= INLINE_CODE_CHARS => last.text += &format!(" {code}"),
            _ => self.push(PieceKind::Code, code),
        }
    }

    fn add_line(&mut self, mut kind: PieceKind, line: &str) {
        if !line.contains(char::is_alphanumeric) && (!self.pieces.is_empty() || line.is_ascii()) {
            return;
        }
        let (mut start, mut end) = (0, 0);
        for sentence in sentences(line) {
            end = sentence.as_ptr().addr() - line.as_ptr().addr() + sentence.len();
            if weighted_length(&line[start..end]) >= MIN_PIECE_LENGTH {
                self.add_sentence(kind, line[start..end].trim());
                (start, kind) = (end, if kind == PieceKind::Code { PieceKind::Clause } else { PieceKind::Sentence });
            }
        }
        match self.pieces.last_mut() {
            _ if start == end => {}
            Some(last) if start > 0 && !line.ends_with([':', '?']) => last.text += &line[start..end],
            _ => self.add_sentence(kind, line[start..end].trim()),
        }
    }

    fn add_sentence(&mut self, mut kind: PieceKind, mut rest: &str) {
        while !rest.is_empty() {
            let start = head(rest, MAX_PIECE_CHARS);
            let after = |sign: &str| start.rfind(sign).map(|at| at + sign.len()).filter(|&end| end > start.len() / 3);
            let end = if start == rest { None } else { ["; ", ", ", "，", "、", " "].into_iter().find_map(after) };
            let piece;
            (piece, rest) = rest.split_at(end.unwrap_or(start.len()));
            self.push(kind, piece.trim_end().into());
            kind = PieceKind::Clause;
        }
    }

    fn push(&mut self, kind: PieceKind, text: String) {
        let follows_cut = std::mem::take(&mut self.has_cut);
        self.pieces.push(Piece { follows_cut, level: self.level, ..Piece::new(kind, text) });
    }
}

/// Removes bold marks, links to local files and backticks around single words.
fn strip_markup(line: &str) -> String {
    let mut line = collapse_whitespace(line);
    if find(&line, "](").is_some() {
        line = without_local_links(&line);
    }
    if memchr::memchr3(b'`', b'*', ITEM_MARK.as_bytes()[0], line.as_bytes()).is_none() {
        return line;
    }
    // Bold comes in pairs, and its last mark follows a word. Any other `**` is a glob, a power or `**kwargs`.
    let closes = |before: &str| !before.ends_with([' ', '(']) && !before.is_empty();
    let has_bold = count_bold_marks(&line).is_multiple_of(2) && line.rsplit_once("**").is_some_and(|it| closes(it.0));
    let spans: Vec<_> = line.split('`').collect();
    let mut text = String::with_capacity(line.len());
    for (position, span) in spans.iter().enumerate() {
        let is_code = position % 2 == 1 && position + 1 < spans.len();
        match is_code {
            true if span.contains(' ') => text.extend(["`", span, "`"]),
            true => text.push_str(span),
            false if has_bold && find(span, "**/").is_none() => text.extend(between_bold_marks(span)),
            false => text.push_str(span),
        }
    }
    if find(&text, ITEM_MARK).is_some() { text.replace(ITEM_MARK, "·") } else { text }
}

fn between_bold_marks(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest?;
        let mark = find(text, "**");
        rest = mark.map(|at| &text[at + 2..]);
        Some(&text[..mark.unwrap_or(text.len())])
    })
}

fn count_bold_marks(text: &str) -> usize {
    between_bold_marks(text).count() - 1
}

fn without_local_links(mut line: &str) -> String {
    let mut text = String::new();
    while let Some((before, rest)) = line.split_once("](") {
        let link = before.rsplit_once('[').zip(rest.split_once(')'));
        match link.filter(|(_, (target, _))| target.starts_with('/') || target.starts_with("file:")) {
            Some(((lead, words), (_, after))) => {
                text.extend([lead, words]);
                line = after;
            }
            None => {
                text.extend([before, "]("]);
                line = rest;
            }
        }
    }
    text + line
}

#[cfg(test)]
mod tests {
    use super::PieceKind::*;
    use super::*;

    #[track_caller]
    fn check(cases: &[(&str, &[(PieceKind, &str)])]) {
        for (message, expected) in cases {
            let pieces = split_message(message);
            assert_eq!(Vec::from_iter(pieces.iter().map(|it| (it.kind, it.text.as_str()))), *expected, "{message}");
        }
    }

    #[test]
    fn a_sentence_is_a_piece_unless_it_is_short() {
        check(&[
            (
                "The oven is heating up now. The dough has risen well.",
                &[(ParagraphStart, "The oven is heating up now."), (Sentence, "The dough has risen well.")],
            ),
            ("Done! The dough has risen well.", &[(ParagraphStart, "Done! The dough has risen well.")]),
            ("The dough has risen well. Good.", &[(ParagraphStart, "The dough has risen well. Good.")]),
            (
                "The dough has risen well. Bake it?",
                &[(ParagraphStart, "The dough has risen well."), (Sentence, "Bake it?")],
            ),
            ("👍", &[(ParagraphStart, "👍")]),
            (" \n---\n", &[]),
        ]);
    }

    #[test]
    fn markdown_structure_decides_the_kind() {
        check(&[
            (
                "## Steps\n- Mix\n  - Slowly\n2. Bake",
                &[(ParagraphStart, "Steps:"), (ListItem, "Mix"), (NestedItem, "Slowly"), (ListItem, "2. Bake")],
            ),
            ("**Steps**", &[(ParagraphStart, "Steps:")]),
            ("flour\nwater", &[(ParagraphStart, "flour"), (ListItem, "water")]),
            ("Flour.\nWater.", &[(ParagraphStart, "Flour."), (ParagraphStart, "Water.")]),
            ("| done | open |\n|---|---|\n| | rye |", &[(Code, "done | open:"), (Code, "- | rye")]),
            ("bake(loaf);", &[(Code, "bake(loaf);")]),
        ]);
    }

    #[test]
    fn a_short_code_block_is_kept_on_one_line() {
        check(&[
            ("Run:\n```sh\nmake all\n```", &[(ParagraphStart, "Run: `make all`")]),
            ("Run:\n```\nmake\nmake check\n```", &[(ParagraphStart, "Run:"), (Code, "`make ⏎ make check`")]),
            ("```\nunclosed", &[(Code, "`unclosed`")]),
            ("```\n\n```", &[]),
        ]);
    }

    #[test]
    fn a_long_code_block_leaves_a_cut() {
        for lines in [30, 300] {
            let pieces = split_message(&format!("Before.\n```\n{}```\nAfter.", "let a = 1;\n".repeat(lines)));
            let found = Vec::from_iter(pieces.iter().map(|it| (it.text.as_str(), it.follows_cut)));
            assert_eq!(found, [("Before.", false), ("After.", true)], "{lines} lines");
        }
    }

    #[test]
    fn a_long_sentence_splits_after_a_comma_and_loses_nothing() {
        let sentence = format!("{}and salt.", "some rye flour, ".repeat(30));
        let [first, rest] = &split_message(&sentence)[..] else { panic!("expected two pieces") };
        assert!(first.text.ends_with(',') && first.text.len() <= MAX_PIECE_CHARS, "{}", first.text);
        assert_eq!(rest.kind, Clause);
        assert_eq!(format!("{} {}", first.text, rest.text), sentence);
    }

    #[test]
    fn a_very_long_message_keeps_its_start_and_its_end() {
        let filler = "This line only takes up space.\n".repeat(600);
        let pieces = split_message(&format!("Start.\n{filler}Middle.\n{filler}End."));
        let has = |text| pieces.iter().any(|piece| piece.text == text);
        assert_eq!((has("Start."), has("Middle."), has("End.")), (true, false, true));
        assert_eq!(pieces.iter().filter(|piece| piece.follows_cut).count(), 1);
    }

    #[test]
    fn markup_is_stripped_and_lookalikes_are_kept() {
        let cases = [
            ("a **bold** word", "a bold word"),
            ("call `bake` now", "call bake now"),
            ("see [oven.rs](/src/oven.rs)", "see oven.rs"),
            ("a • b", "a · b"),
        ];
        for (line, expected) in cases {
            assert_eq!(strip_markup(line), expected);
        }
        for line in [
            "run `make all`",
            "2 ** 8",
            "f(**kwargs, **options)",
            "src/**/a and lib/**/b",
            "[docs](https://example.com)",
        ] {
            assert_eq!(strip_markup(line), line);
        }
    }

    #[test]
    fn a_summary_line_splits_at_its_marks() {
        let cases: [(&str, &[_]); 4] = [
            (
                "Steps: • Mix • Bake",
                &[(ParagraphStart, "Steps:", false), (ListItem, "Mix", false), (ListItem, "Bake", false)],
            ),
            ("… Mix. … Bake.", &[(ParagraphStart, "Mix.", true), (ParagraphStart, "Bake.", true)]),
            ("Mix. …", &[(ParagraphStart, "Mix.", false), (Sentence, "", true)]),
            ("Hmm… bake.", &[(ParagraphStart, "Hmm… bake.", false)]),
        ];
        for (line, expected) in cases {
            let pieces = split_summary_line(line);
            assert_eq!(Vec::from_iter(pieces.iter().map(|it| (it.kind, it.text.as_str(), it.follows_cut))), expected);
        }
    }
}
