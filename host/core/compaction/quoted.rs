//! Detects whether a summary already quotes a message, ignoring markup and whitespace.

use memchr::memmem;

use crate::conversation::{Message, Role};
use crate::text::{head, tail};

/// A probe of this length does not match by chance.
const PROBE_BYTES: usize = 16;
const SCANNED_CHARS: usize = 6000;
/// A summary that has this much of a long message has chosen what to keep of it.
const ENOUGH_OF_A_REQUEST: usize = 200;
const ENOUGH_OF_A_REPLY: usize = 32;

pub struct SummaryText(String);

impl SummaryText {
    pub fn new(summary: &str) -> Self {
        Self(letters(summary))
    }

    pub fn quotes(&self, message: &Message) -> bool {
        let start = head(&message.text, SCANNED_CHARS);
        let text = letters(start) + &letters(tail(&message.text[start.len()..], SCANNED_CHARS));
        let holds = |probe: &[u8]| memmem::find(self.0.as_bytes(), probe).is_some();
        if text.len() < 2 * PROBE_BYTES {
            return !text.is_empty() && holds(text.as_bytes());
        }
        // A request often ends in its condition, so nearly all of a short one must be there.
        let needed = match message.role {
            Role::User => ENOUGH_OF_A_REQUEST.min(text.len() * 4 / 5),
            _ => ENOUGH_OF_A_REPLY,
        };
        // A summary may have only a reply's last sentence, which the probes need not line up with.
        if message.role != Role::User && holds(&text.as_bytes()[text.len() - ENOUGH_OF_A_REPLY..]) {
            return true;
        }
        let probes = needed / PROBE_BYTES;
        text.as_bytes().chunks_exact(PROBE_BYTES).filter(|probe| holds(probe)).take(probes).count() == probes
    }
}

fn letters(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).collect()
}
