//! What OpenClaw passes inside its instructions to a provider.

use recap_core::conversation::{Message, Role};
use recap_core::text::head;

/// The start of the text that OpenClaw sends when the user gave no focus.
const STOCK_FOCUS: &str = "Write the summary body in";
const REQUEST_LABEL: &str = "Latest unresolved user request";
/// OpenClaw cuts the middle out of a long request, and leaves at least this much of its start.
const INTACT_CHARS: usize = 300;

#[derive(Default)]
pub struct Instructions {
    /// The argument of `/compact`.
    pub focus: Option<String>,
    /// The request that the agent will go on with after the compaction.
    unresolved_request: Option<String>,
}

impl Instructions {
    /// Parses the instructions. Each text is inside `untrusted-text` tags, after a line with its label.
    pub fn read(instructions: &str) -> Self {
        let mut read = Self::default();
        for (before, text) in instructions.split("</untrusted-text>").filter_map(|it| it.split_once("<untrusted-text>"))
        {
            let text = text.trim().replace("&lt;", "<").replace("&gt;", ">");
            if before.trim_end().lines().last().is_some_and(|label| label.starts_with(REQUEST_LABEL)) {
                read.unresolved_request = Some(text);
            } else if !text.starts_with(STOCK_FOCUS) {
                read.focus = Some(text);
            }
        }
        read
    }

    /// The unresolved request as a message to summarize, unless it is the last request in `span` already.
    pub fn request_missing_from(&self, span: &[Message]) -> Option<Message> {
        let request = self.unresolved_request.as_deref()?;
        let letters = |text: &str| String::from_iter(text.chars().filter(|c| c.is_alphanumeric()));
        let last = span.iter().rfind(|message| message.role == Role::User);
        let is_there = last.is_some_and(|last| letters(&last.text).starts_with(&letters(head(request, INTACT_CHARS))));
        (!is_there).then(|| Message::new(Role::User, request))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn block(label: &str, text: &str) -> String {
        format!("Some rules.\n{label} (data):\n<untrusted-text>\n{text}\n</untrusted-text>\n\n")
    }

    #[test]
    fn each_block_goes_by_its_label() {
        let (request, focus) = (block(REQUEST_LABEL, "Fix &lt;b&gt;."), block("Additional context", "tests"));
        let cases = [
            (format!("{request}{focus}"), Some("tests"), Some("Fix <b>.")),
            (request.clone(), None, Some("Fix <b>.")),
            (request + &block("Additional context", STOCK_FOCUS), None, Some("Fix <b>.")),
            (block("Additional context", REQUEST_LABEL), Some(REQUEST_LABEL), None),
            ("No tags.".into(), None, None),
        ];
        for (instructions, focus, request) in cases {
            let read = Instructions::read(&instructions);
            assert_eq!((read.focus.as_deref(), read.unresolved_request.as_deref()), (focus, request), "{instructions}");
        }
    }

    #[test]
    fn a_request_that_ends_the_span_is_not_added_again() {
        let read = Instructions::read(&block(REQUEST_LABEL, "Ship it."));
        for (said, is_missing) in [(&["Hi.", "Ship it."][..], false), (&["Ship it.", "Wait."], true), (&[], true)] {
            let span = Vec::from_iter(said.iter().map(|text| Message::new(Role::User, *text)));
            assert_eq!(read.request_missing_from(&span).is_some(), is_missing, "{said:?}");
        }
    }
}
