//! Where the summarized part ends and the kept tail begins.

use foldhash::HashMap;

use super::Trigger;
use super::budget::{Budget, DEFAULT_TAIL};
use crate::compaction::settings::CompactionConfig;
use crate::conversation::{Role, Shape};

/// The policy for how much of a conversation is kept unchanged.
#[derive(Clone, Copy)]
pub struct Tail {
    budget: Budget,
    /// Whether no tail is kept.
    is_checkpoint: bool,
    keeps_unanswered: bool,
    /// The number of messages that a planner wants kept.
    planned: Option<usize>,
}

impl Tail {
    /// A manual compaction without `keepRecentTokens` keeps nothing.
    pub fn new(config: &CompactionConfig, budget: Budget, trigger: Trigger) -> Self {
        let is_automatic = trigger != Trigger::Manual;
        let has_tail = is_automatic || config.keep_recent_tokens.is_some();
        Self { budget, is_checkpoint: !has_tail, keeps_unanswered: is_automatic, planned: None }
    }

    /// Also keeps the messages that the model has yet to answer, if `wanted` is true.
    pub fn keeping_unanswered(self, wanted: bool) -> Self {
        Self { keeps_unanswered: self.keeps_unanswered || wanted, ..self }
    }

    /// Keeps the last `messages` instead, if a planner has chosen a number and they leave enough room.
    pub fn as_planned(self, messages: Option<usize>) -> Self {
        Self { planned: messages, ..self }
    }

    /// Returns the number of messages that come before the tail.
    pub fn start(self, shapes: &[&Shape]) -> usize {
        let start = match planned(shapes, self.planned, self.budget) {
            Some(start) => start,
            None if self.is_checkpoint => shapes.len(),
            None => keeping(shapes, self.budget.tail, self.budget.max_tail),
        };
        if self.keeps_unanswered { start.min(unanswered(shapes)) } else { start }
    }

    /// Like [`Self::start`], for a summary that is sent as the user's message. Many chat templates refuse two of those
    /// in a row, so a tail starts with a reply, unless that takes too much room.
    pub fn start_at_reply(self, shapes: &[&Shape]) -> usize {
        let joined = |&shape: &&Shape| Shape {
            joins_previous: shape.joins_previous || shape.role != Role::Assistant,
            ..shape.clone()
        };
        let joined = Vec::from_iter(shapes.iter().map(joined));
        let joined = Vec::from_iter(&joined);
        let anywhere = self.start(shapes);
        if anywhere == shapes.len() {
            return anywhere;
        }
        let at_reply = self.start(&joined).min(back_to_legal(&joined, shapes.len() - 1));
        // A cut at the very start summarizes nothing, which is right only if there is little to gain.
        let spare = if at_reply > 0 { self.budget.max_tail } else { self.budget.max_tail / 8 };
        if tokens(&shapes[at_reply.min(anywhere)..anywhere]) <= spare { at_reply } else { anywhere }
    }
}

/// Returns the start of a tail that has the last `messages` and all that is unread, unless it is too large.
pub fn planned(shapes: &[&Shape], messages: Option<usize>, budget: Budget) -> Option<usize> {
    let start = back_to_legal(shapes, shapes.len().saturating_sub(messages?).min(unread(shapes)));
    (tokens(&shapes[start..]) <= budget.max_tail).then_some(start)
}

/// Returns the start of the tail for an agent that has decided to compact and leaves the cut to recap.
///
/// The tail always has what came after the model's last reply. In a short conversation it has no more than that,
/// and in any other it leaves a quarter to summarize, since the agent needs the room.
pub fn for_agent(shapes: &[&Shape], budget: Budget) -> usize {
    let (unread, total) = (unread(shapes), tokens(shapes));
    match total > budget.tail.min(DEFAULT_TAIL) {
        true => keeping(shapes, budget.tail.min(total * 3 / 4), budget.max_tail.min(total * 3 / 4)).min(unread),
        false => unread,
    }
}

/// Returns the start of the last step, if the model has not read all of it, or else the end.
pub fn unread(shapes: &[&Shape]) -> usize {
    back_to_legal(shapes, shapes.iter().rposition(|shape| shape.role == Role::Assistant).map_or(0, |reply| reply + 1))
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
    use crate::fixtures::*;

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

    #[test]
    fn the_tail_depends_on_the_trigger_and_the_setting() {
        let cases = [
            (Trigger::Manual, None, "uauau|"),
            (Trigger::Manual, Some(200), "uaua|ua"),
            (Trigger::Manual, Some(200), "uaucr|a"),
            (Trigger::Manual, Some(5000), "|uaua"),
            (Trigger::Manual, Some(200), "uauaU|"),
            (Trigger::Threshold, Some(200), "uaua|U"),
            (Trigger::Overflow, Some(200), "uau|cR"),
            (Trigger::Threshold, Some(200), "uauA|"),
            (Trigger::Threshold, None, "Ua|uauauaua"),
        ];
        for (trigger, keep_recent_tokens, case) in cases {
            let config = CompactionConfig { keep_recent_tokens, ..config() };
            let (tail, shapes) =
                (Tail::new(&config, Budget::new(&config, 4000), trigger), shapes(&case.replace('|', "")));
            assert_eq!(Some(tail.start(&Vec::from_iter(&shapes))), case.find('|'), "{trigger:?} {case}");
        }
    }

    #[test]
    fn a_planned_tail_is_kept_if_it_leaves_room() {
        for (kept, case) in [(2, "uauaua|ua"), (2, "uau|cra"), (0, "uaua|u"), (4, "uaUa|u")] {
            let config = CompactionConfig { keep_recent_tokens: Some(100), ..config() };
            let tail = Tail::new(&config, Budget::new(&config, 4000), Trigger::Planner).as_planned(Some(kept));
            assert_eq!(Some(tail.start(&Vec::from_iter(&shapes(&case.replace('|', ""))))), case.find('|'), "{case}");
        }
    }

    #[test]
    fn a_call_binds_its_results_and_a_dead_call_binds_nothing() {
        for case in ["|u|a|", "|u|cr|a|", "|u|crr|", "|u|cur|a|", "|u|c|u|cr|", "|u|ar|u|", "|r|u|", "|"] {
            let shapes = shapes(&case.replace('|', ""));
            let letters = case.split('|').flat_map(str::chars).map(String::from).chain([String::new()]);
            let legal = legal_cuts(&Vec::from_iter(&shapes));
            let marked = legal.iter().zip(letters).map(|(&is_legal, it)| if is_legal { format!("|{it}") } else { it });
            assert_eq!(String::from_iter(marked), case);
        }
    }

    #[test]
    fn a_cut_inside_a_turn_finds_its_request() {
        let cases = [("ua|ua", None), ("ua|", None), ("uaucr|cr", Some(2)), ("uaucr|", Some(2)), ("cr|a", Some(0))];
        for (case, start) in cases {
            let shapes = shapes(&case.replace('|', ""));
            assert_eq!(split_turn(&Vec::from_iter(&shapes), case.find('|').unwrap()), start, "{case}");
        }
    }

    #[test]
    fn property_no_cut_separates_a_call_from_its_results_or_drops_what_is_unread() {
        for_seeds(500, |random| {
            // Calls are parallel or never answered, and results come in any order and between other messages.
            let (mut shapes, mut pending, mut pairs) = (Vec::new(), Vec::new(), Vec::new());
            for position in 0..random.usize(1..25) {
                let shape = Shape { tokens: random.u32(1..400), ..Shape::default() };
                shapes.push(match random.u8(..6) {
                    0 => Shape { role: Role::User, ..shape },
                    1 => Shape { role: Role::Custom, ..shape },
                    2..5 if !pending.is_empty() => {
                        let (id, call) = pending.swap_remove(random.usize(..pending.len()));
                        pairs.push((call, position));
                        Shape { role: Role::Tool, answers: Some(id), ..shape }
                    }
                    _ => {
                        let calls = Box::from_iter((0..random.u8(..3)).map(|it| Key::of(&format!("{position} {it}"))));
                        pending.extend(calls.iter().map(|&id| (id, position)));
                        Shape { role: Role::Assistant, calls, ..shape }
                    }
                });
            }
            let shapes = Vec::from_iter(&shapes);
            let config = CompactionConfig { keep_recent_tokens: Some(random.usize(..3000)), ..config() };
            let budget = Budget::new(&config, random.usize(500..8000));
            let [manual, automatic] =
                [Trigger::Manual, Trigger::Threshold].map(|it| Tail::new(&config, budget, it).start(&shapes));
            let agents = for_agent(&shapes, budget);
            for cut in [manual, automatic, agents] {
                assert!(pairs.iter().all(|&(call, result)| (call < cut) == (result < cut)), "{cut} in {shapes:?}");
            }
            assert!(tokens(&shapes[manual..]) <= budget.max_tail);
            let read = shapes.iter().rposition(|shape| shape.role == Role::Assistant).map_or(0, |reply| reply + 1);
            assert!(agents <= read, "{agents} in {shapes:?}");
            assert!(read == shapes.len() || automatic < shapes.len(), "{shapes:?}");
        });
    }

    #[test]
    fn a_tail_starts_only_between_whole_steps() {
        let calls = |ids: &[&str]| Shape {
            role: Role::Assistant,
            tokens: 10,
            calls: ids.iter().map(|id| Key::of(id)).collect(),
            ..Shape::default()
        };
        let result = |id, tokens| Shape { role: Role::Tool, tokens, answers: Some(Key::of(id)), ..Shape::default() };
        let [request, note, answer] = [(Role::User, 900), (Role::Custom, 100), (Role::Assistant, 50)]
            .map(|(role, tokens)| Shape { role, tokens, ..Shape::default() });
        let shapes = [
            request,
            calls(&["a", "dead"]),
            result("a", 300),
            calls(&["c"]),
            result("c", 10),
            calls(&["d", "e"]),
            result("d", 200),
            note,
            result("e", 200),
            answer,
        ];
        let kept = [20, 100, 300, 400, 500, 560, 590, 700, 900]
            .map(|target| shapes.len() - keeping(&shapes.each_ref(), target, 5000));
        assert_eq!(kept, [1, 1, 1, 1, 1, 5, 7, 7, 9]);
    }
}
