//! What a person typed while Claude Code was working. In 2.1.42 the queue's log is the only record of it.

use std::collections::{HashSet, VecDeque};

use crate::formats::steps::Line;

pub struct Queue {
    waiting: VecDeque<String>,
    /// The prompts that later versions also store as attachments.
    attached: HashSet<String>,
}

impl Queue {
    pub fn new(lines: &[Line]) -> Self {
        let attached = lines.iter().filter_map(|line| line.fields.get("attachment").get("prompt").text()).collect();
        Self { waiting: VecDeque::new(), attached }
    }

    /// Applies `operation`, and returns the words that it delivered to the model, unless another entry has them.
    pub fn apply(&mut self, operation: &Line) -> Option<String> {
        let content = operation.fields.get("content").text();
        match (operation.fields.text("operation").as_str(), content) {
            // Notifications wait for the end of the turn, and then get an entry.
            ("enqueue", Some(content)) if !content.starts_with("<task-notification>") => {
                self.waiting.push_back(content)
            }
            ("remove", content) => {
                let delivered = content.inspect(|content| self.forget(content)).or_else(|| self.waiting.pop_front());
                let was_read = operation.fields.get("reason").text().is_none_or(|reason| reason == "absorbed_mid_turn");
                return delivered.filter(|words| was_read && !self.attached.contains(words));
            }
            ("popAll" | "popOne", Some(content)) => self.forget(&content),
            ("popAll", None) => self.waiting.clear(),
            _ => {}
        }
        None
    }

    /// Removes words that were withdrawn, or that now have an entry of their own.
    pub fn forget(&mut self, words: &str) {
        if let Some(position) = self.waiting.iter().position(|waiting| waiting == words) {
            self.waiting.remove(position);
        }
    }
}
