//! A message together with what `context` knows about it.

use crate::contract::{Details, Message, Origin, Request, Role, ToolCall, context};
use crate::text::head;
use crate::tools::ToolAction;

pub struct DetailedMessage<'a> {
    pub message: &'a Message,
    pub(crate) details: Details,
}

impl<'a> DetailedMessage<'a> {
    pub fn from_request(request: &'a Request) -> Vec<Self> {
        let described = request.messages.iter().zip(context::message_details());
        described.map(|(message, details)| Self { message, details }).collect()
    }

    pub fn origin(&self) -> Origin {
        self.details.origin
    }

    pub fn speaker(&self) -> Option<&str> {
        self.details.speaker.as_deref()
    }

    /// Returns the day on the sender's clock, such as `Mon 2026-09-07`.
    pub fn day(&self) -> Option<String> {
        let date: jiff::civil::Date = self.details.time.as_ref()?.get(..10)?.parse().ok()?;
        Some(format!("{} {date}", &format!("{:?}", date.weekday())[..3]))
    }

    pub fn cancels(&self) -> bool {
        self.details.cancels
    }

    pub fn retracts(&self) -> &[String] {
        &self.details.retracts
    }

    /// Returns the message's text, without the `Name: ` prefix that a person's text may have.
    pub fn text(&self) -> &'a str {
        let text = self.message.text.as_str();
        let name = self.speaker().filter(|_| self.origin() == Origin::Person);
        name.and_then(|name| text.strip_prefix(name)?.strip_prefix(": ")).unwrap_or(text).trim()
    }

    /// Names the source of a message that no person wrote.
    pub fn source(&self) -> &str {
        self.speaker().unwrap_or(if self.message.role == Role::Shell { "the user's shell" } else { "notice" })
    }

    /// Returns the text without the tags, ids and header lines that agents wrap a report in.
    pub fn unwrapped_text(&self) -> String {
        let (mut prose, start) = (Vec::new(), head(self.text(), 4000));
        let is_cut = start.len() < self.text().len();
        let text = start.rsplit_once('\n').filter(|_| is_cut).map_or(start, |(lines, _)| lines);
        // In `load < 5` or `n <= 3` the sign opens no tag.
        let opens_tag = |&at: &usize| !text[at + 1..].starts_with(|c: char| c == ' ' || c == '=' || c.is_ascii_digit());
        let mut start = 0;
        for end in text.match_indices('<').map(|(at, _)| at).filter(opens_tag).chain([text.len()]) {
            let (is_after_sign, piece) = (start > 0, &text[start..end]);
            start = end + 1;
            let (tag, text) =
                piece.split_once('>').filter(|(tag, _)| is_after_sign && tag.len() < 80).unwrap_or(("", piece));
            let is_header =
                |line: &str| line.starts_with('[') && line.contains('=') || !line.contains(' ') && line.is_ascii();
            let lines = text.trim_start_matches('>').lines().map(str::trim);
            prose.extend(lines.filter(|line| tag != "note" && !is_header(line)));
        }
        let prose = if prose.is_empty() { self.text().into() } else { prose.join("\n") };
        // Claude Code escapes a report inside its tags.
        match text.contains("<task-notification>") {
            true => prose.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"),
            false => prose,
        }
    }

    pub fn calls(&self) -> impl Iterator<Item = (&'a ToolCall, ToolAction<'_>)> {
        self.message.tool_calls.iter().zip(self.details.tools.iter().map(ToolAction::of))
    }
}

#[cfg(test)]
mod tests {
    use crate::fixtures::*;

    #[test]
    fn a_comparison_is_not_taken_for_a_tag() {
        for text in ["The load was < 5 and memory > 2 GB", "It took > 2 s"] {
            assert_eq!(outside("mail", text).detailed().unwrapped_text(), text);
            assert_eq!(outside("mail", &format!("<result>{text}</result>")).detailed().unwrapped_text(), text);
        }
    }

    #[test]
    fn only_a_persons_own_name_is_stripped_from_the_text() {
        let cases = [
            (named("Ines", "Hello. "), "Hello."),
            (named("Ines", "Omar: hello"), "Omar: hello"),
            (user("Note: hello"), "Note: hello"),
            (outside("mail", "mail: hello"), "mail: hello"),
        ];
        for (message, expected) in cases {
            assert_eq!(message.detailed().text(), expected);
        }
    }

    #[test]
    fn only_a_valid_time_gives_a_day() {
        for (time, day) in [
            ("2024-02-29T23:59:00Z", Some("Thu 2024-02-29")),
            ("2023-02-29T00:00:00Z", None),
            ("today", None),
            ("二〇二四年", None),
        ] {
            assert_eq!(user("Hello.").at(time).detailed().day().as_deref(), day, "{time}");
        }
    }

    #[test]
    fn a_report_loses_its_wrapping() {
        let cases = [
            ("<id>a17</id><result>The roof is sound.</result>", "The roof is sound."),
            ("[job=17]\nThe roof is sound.", "The roof is sound."),
            ("<note>This is automatic.</note>The roof is sound.", "The roof is sound."),
            ("done", "done"),
        ];
        for (text, expected) in cases {
            assert_eq!(outside("sub-agent", text).detailed().unwrapped_text(), expected);
        }
    }
}
