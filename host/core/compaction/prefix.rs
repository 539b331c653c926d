//! The start of a conversation that a summary was prepared for, and whether a later conversation can still use it.

use super::cut;
use crate::conversation::{Message, Role};
use crate::formats::fingerprint::{Digest, digest, shown};

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Prefix {
    /// The number of messages that the summary replaces.
    replaced: usize,
    /// The number of messages that must be unchanged. A summarizer may have read the tail too.
    compared: usize,
    digest: Digest,
}

impl Prefix {
    /// The summary replaces the first `cut` of `messages`, and is written in sight of the rest.
    pub fn new(previous_summary: Option<&str>, messages: &[Message], cut: usize) -> Self {
        // The last reply may still be growing.
        let compared = messages.iter().rposition(|message| message.role == Role::Assistant).unwrap_or(0).max(cut);
        Self { replaced: cut, compared, digest: digest_of(previous_summary, &messages[..compared]) }
    }

    /// The number of messages that the summary replaces.
    pub fn replaced(&self) -> usize {
        self.replaced
    }

    pub fn is_start_of(&self, previous_summary: Option<&str>, messages: &[Message]) -> bool {
        messages.get(..self.compared).is_some_and(|start| digest_of(previous_summary, start) == self.digest)
    }

    /// Checks that `messages`, which start with this prefix, may be cut at its end instead of at `usual_cut`.
    ///
    /// They run to the conversation's end if `has_tail` is true.
    pub fn check_cut(
        &self,
        messages: &[Message],
        has_tail: bool,
        usual_cut: usize,
        max_extra_tokens: usize,
    ) -> Result<(), &'static str> {
        let shapes = Vec::from_iter(messages.iter().map(Message::shape));
        let shapes = Vec::from_iter(&shapes);
        if !cut::legal_cuts(&shapes)[self.replaced] {
            Err("a result has come for a call that the prepared summary replaces")
        } else if has_tail && self.replaced > cut::unread(&shapes) {
            Err("the model has not read all that the prepared summary replaces")
        } else if cut::tokens(&shapes[self.replaced.min(usual_cut)..usual_cut]) > max_extra_tokens {
            Err("too much has come since the summary was prepared")
        } else {
            Ok(())
        }
    }
}

fn digest_of(previous_summary: Option<&str>, messages: &[Message]) -> Digest {
    let previous = digest(previous_summary);
    digest([previous].into_iter().chain(messages.iter().map(|message| digest(shown(message)))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conversation::{ToolCall, ToolResult};
    use crate::fixtures::*;

    /// `u` is a request, `a` an answer, `c` a call and `r` its result. A capital is a long one with other words.
    fn messages(letters: &str) -> Vec<Message> {
        let message = |letter: char| {
            let text = if letter.is_uppercase() { "long words ".repeat(500) } else { "Short.".into() };
            let result = ToolResult { call_id: "call".into(), ..ToolResult::default() };
            match letter.to_ascii_lowercase() {
                'u' => user(&text),
                'a' => assistant(&text),
                'c' => Message { tool_calls: vec![ToolCall::new("call", "ls", "{}")], ..assistant(&text) },
                _ => Message { tool_result: Some(result), ..Message::new(Role::Tool, text) },
            }
        };
        letters.chars().filter(|&letter| letter != '|').map(message).collect()
    }

    fn prefix(letters: &str) -> Prefix {
        Prefix::new(Some("Earlier."), &messages(letters), letters.find('|').unwrap())
    }

    #[test]
    fn a_conversation_may_grow_and_may_not_change() {
        let cases = [
            ("ua|uaua", "uauaua", true),
            ("ua|uaua", "uauauaucr", true),
            // The last reply was still being written.
            ("ua|uaua", "uauauC", true),
            ("ua|", "uau", true),
            ("ua|uaua", "Uauaua", false),
            ("ua|uaua", "uaUaua", false),
            ("ua|uaua", "uaua", false),
            ("ua|", "uA", false),
            ("ua|", "u", false),
        ];
        for (then, now, is_start) in cases {
            assert_eq!(prefix(then).is_start_of(Some("Earlier."), &messages(now)), is_start, "{then} {now}");
        }
        for previous in [None, Some("Other.")] {
            assert!(!prefix("ua|").is_start_of(previous, &messages("ua")));
        }
    }

    #[test]
    fn the_cut_must_be_legal_and_leave_a_tail_that_fits() {
        let cases = [
            ("ua|u", "uaua|ua", true, None),
            ("uaua|", "ua|uau", true, None),
            ("ua|u", "uaua|UA", true, None),
            ("ua|u", "uaUA|ua", true, Some("too much")),
            ("ua|", "uaUA|", false, Some("too much")),
            ("uc|", "ucra|", false, Some("a result has come")),
            ("ucr|a", "u|cr", true, Some("has not read")),
            ("ucr|", "ucr|", false, None),
        ];
        for (then, now, has_tail, reason) in cases {
            let found = prefix(then).check_cut(&messages(now), has_tail, now.find('|').unwrap(), 500).err();
            assert_eq!(found.is_some(), reason.is_some(), "{then} {now}: {found:?}");
            assert_has(found.unwrap_or_default(), reason.as_slice());
        }
    }
}
