//! Where the summarized part ends and the kept tail begins.

use foldhash::HashMap;

use super::Trigger;
use super::budget::{Budget, DEFAULT_TAIL};
use crate::compaction::settings::CompactionConfig;
use crate::conversation::{Role, Shape};

/// The policy for how much of a conversation is kept unchanged.
#[derive(Clone, Copy)]
pub struct Tail {
    /// The tail's budget. `None` means a hard checkpoint, which keeps no tail.
    budget: Option<Budget>,
    keeps_unanswered: bool,
}

impl Tail {
    /// A manual compaction without `keepRecentTokens` keeps nothing.
    pub fn new(config: &CompactionConfig, budget: Budget, trigger: Trigger) -> Self {
        let is_automatic = trigger != Trigger::Manual;
        let has_tail = is_automatic || config.keep_recent_tokens.is_some();
        Self { budget: has_tail.then_some(budget), keeps_unanswered: is_automatic }
    }

    /// Also keeps the messages that the model has yet to answer, if `wanted` is true.
    pub fn keeping_unanswered(self, wanted: bool) -> Self {
        Self { keeps_unanswered: self.keeps_unanswered || wanted, ..self }
    }

    /// Returns the number of messages that come before the tail.
    pub fn start(self, shapes: &[&Shape]) -> usize {
        let start = self.budget.map_or(shapes.len(), |budget| keeping(shapes, budget.tail, budget.max_tail));
        if self.keeps_unanswered { start.min(unanswered(shapes)) } else { start }
    }
}

/// Returns the start of the tail for an agent that has decided to compact and leaves the cut to recap.
///
/// The tail always has what came after the model's last reply. In a short conversation it has no more than that,
/// and in any other it leaves a quarter to summarize, since the agent needs the room.
pub fn for_agent(shapes: &[&Shape], budget: Budget) -> usize {
    let after_reply = shapes.iter().rposition(|shape| shape.role == Role::Assistant).map_or(0, |reply| reply + 1);
    let (unread, total) = (back_to_legal(shapes, after_reply), tokens(shapes));
    match total > budget.tail.min(DEFAULT_TAIL) {
        true => keeping(shapes, budget.tail.min(total * 3 / 4), budget.max_tail.min(total * 3 / 4)).min(unread),
        false => unread,
    }
}

/// Returns, for each position up to and including the end, whether the tail may start there.
///
/// A call that never got its result binds nothing, so it blocks no cut.
pub fn legal_cuts(shapes: &[&Shape]) -> Vec<bool> {
    let mut latest_call = HashMap::default();
    let mut bound_to = Vec::with_capacity(shapes.len());
    for (position, shape) in shapes.iter().enumerate() {
        bound_to.push(shape.answers.and_then(|id| latest_call.get(&id).copied()).unwrap_or(position));
        latest_call.extend(shape.calls.iter().map(|&id| (id, position)));
    }
    let mut legal = vec![true; shapes.len() + 1];
    let mut earliest_bound = shapes.len();
    for position in (0..shapes.len()).rev() {
        earliest_bound = earliest_bound.min(bound_to[position]);
        legal[position] = position == 0
            || earliest_bound == position && shapes[position].role != Role::Tool && !shapes[position].joins_previous;
    }
    legal
}

/// Returns the start of a tail of about `target` tokens and at most `max`. Zero means that everything fits.
fn keeping(shapes: &[&Shape], target: usize, max: usize) -> usize {
    let mut tail_tokens = vec![0; shapes.len() + 1];
    for position in (0..shapes.len()).rev() {
        tail_tokens[position] = tail_tokens[position + 1] + shapes[position].tokens as usize;
    }
    if tail_tokens[0] <= target {
        return 0;
    }
    let legal = legal_cuts(shapes);
    let usable = |&position: &usize| legal[position] && tail_tokens[position] <= max;
    let reaches_target = tail_tokens.iter().rposition(|&tokens| tokens >= target).unwrap_or(0).max(1);
    let at_or_after = (reaches_target..shapes.len()).find(usable);
    at_or_after.or_else(|| (1..reaches_target).rfind(usable)).unwrap_or(shapes.len())
}

/// Moves `cut` back until no result in the tail has its call before it.
pub fn back_to_legal(shapes: &[&Shape], cut: usize) -> usize {
    legal_cuts(shapes)[..=cut].iter().rposition(|&legal| legal).unwrap_or(0)
}

/// Returns the start of the turn that `cut` falls inside, or `None` if it falls between turns.
pub fn split_turn(shapes: &[&Shape], cut: usize) -> Option<usize> {
    let continues = match shapes.get(cut) {
        Some(next) => !next.role.starts_turn(),
        None => shapes.last().is_some_and(|last| last.role == Role::Tool || !last.calls.is_empty()),
    };
    let last = |wanted: fn(Role) -> bool| shapes[..cut].iter().rposition(|shape| wanted(shape.role));
    continues.then(|| last(|role| role == Role::User).or_else(|| last(Role::starts_turn)).unwrap_or(0))
}

/// Returns the start of what the model has yet to answer: a request, or calls with any results.
fn unanswered(shapes: &[&Shape]) -> usize {
    match shapes.last() {
        Some(last) if last.role != Role::Assistant || !last.calls.is_empty() => back_to_legal(shapes, shapes.len() - 1),
        _ => shapes.len(),
    }
}

pub fn tokens(shapes: &[&Shape]) -> usize {
    shapes.iter().map(|shape| shape.tokens as usize).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conversation::Key;

    /// `u` is a request, `a` an answer, `c` a call and `r` its result. Each has 100 tokens, and a capital 10,000.
    fn shapes(letters: &str) -> Vec<Shape> {
        let shape = |letter: char| {
            let shape = Shape { tokens: if letter.is_uppercase() { 10_000 } else { 100 }, ..Shape::default() };
            match letter.to_ascii_lowercase() {
                'u' => Shape { role: Role::User, ..shape },
                'a' => Shape { role: Role::Assistant, ..shape },
                'c' => Shape { role: Role::Assistant, calls: [Key::of("call")].into(), ..shape },
                _ => Shape { role: Role::Tool, answers: Some(Key::of("call")), ..shape },
            }
        };
        letters.chars().map(shape).collect()
    }

    #[test]
    fn an_agent_keeps_the_newest_messages_and_all_that_is_unread() {
        let budget = Budget { window: 4000, reserve: 0, tail: 400, max_tail: 2000 };
        let cases = [
            "uauauaua|uaua",
            "uauauauacr|crcr",
            // All of these fit the tail.
            "uaua|",
            "ua|u",
            "u|cr",
            "u|cru",
            "|u",
            // A quarter is left to summarize.
            "ua|uau",
            // An unread step stays whatever its size, and one that was read does not.
            "uauau|cR",
            "uauau|cRu",
            "uauaucR|a",
        ];
        for case in cases {
            let shapes = shapes(&case.replace('|', ""));
            assert_eq!(Some(for_agent(&Vec::from_iter(&shapes), budget)), case.find('|'), "{case}");
        }
    }
}
