//! Where the summarized part ends and the kept tail begins.

use foldhash::HashMap;

use super::Trigger;
use super::budget::Budget;
use crate::config::CompactionConfig;
use crate::conversation::{Role, Shape};

/// How much of a conversation stays as it is.
#[derive(Clone, Copy)]
pub struct Tail {
    /// `None` is a hard checkpoint.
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

    /// Also keeps what the model has yet to answer, if that is `wanted`.
    pub fn keeping_unanswered(self, wanted: bool) -> Self {
        Self { keeps_unanswered: self.keeps_unanswered || wanted, ..self }
    }

    /// How many messages come before it.
    pub fn start(self, shapes: &[&Shape]) -> usize {
        let start = self.budget.map_or(shapes.len(), |budget| keeping(shapes, budget.tail, budget.max_tail));
        if self.keeps_unanswered { start.min(unanswered(shapes)) } else { start }
    }
}

/// For each position up to and including the end, whether the tail may start there.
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

/// The start of a tail of about `target` tokens and at most `max`. Zero means that all of it fits.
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

/// Where the turn starts that `cut` falls inside, if it does.
pub fn split_turn(shapes: &[&Shape], cut: usize) -> Option<usize> {
    let continues = match shapes.get(cut) {
        Some(next) => !next.role.starts_turn(),
        None => shapes.last().is_some_and(|last| last.role == Role::Tool || !last.calls.is_empty()),
    };
    let last = |wanted: fn(Role) -> bool| shapes[..cut].iter().rposition(|shape| wanted(shape.role));
    continues.then(|| last(|role| role == Role::User).or_else(|| last(Role::starts_turn)).unwrap_or(0))
}

/// Where the part starts that is still under way: a request, or calls with any results.
fn unanswered(shapes: &[&Shape]) -> usize {
    match shapes.last() {
        Some(last) if last.role != Role::Assistant || !last.calls.is_empty() => back_to_legal(shapes, shapes.len() - 1),
        _ => shapes.len(),
    }
}

pub fn tokens(shapes: &[&Shape]) -> usize {
    shapes.iter().map(|shape| shape.tokens as usize).sum()
}
