//! The messages that were parsed while their file was indexed, so that a compaction need not parse them again.

use recap_core::conversation::Message;

/// Parsed messages and their offsets, newest first, which is the order that the file is read in.
#[derive(Default)]
pub struct ParsedMessages {
    offsets: Vec<u64>,
    messages: Vec<Message>,
}

impl ParsedMessages {
    /// Adds `earlier`, which must be in the file's order and end before the messages already here.
    pub fn add(&mut self, earlier: Vec<(u64, Message)>) {
        for (offset, message) in earlier.into_iter().rev() {
            self.offsets.push(offset);
            self.messages.push(message);
        }
    }

    /// Returns the messages at the `wanted` offsets, oldest first, or `None` unless all are here in that order.
    pub fn into_messages(mut self, wanted: impl DoubleEndedIterator<Item = u64>) -> Option<Vec<Message>> {
        let mut wanted = wanted.rev().peekable();
        let mut is_wanted = self.offsets.iter().map(|offset| wanted.next_if_eq(offset).is_some());
        self.messages.retain(|_| is_wanted.next() == Some(true));
        self.messages.reverse();
        wanted.next().is_none().then_some(self.messages)
    }
}
