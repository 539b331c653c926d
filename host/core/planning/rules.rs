//! Turns what a planner asks for into what may be done.

use std::collections::BTreeMap;

use super::{Outline, Stub};
use crate::compaction::cut;

/// A summary would be no shorter than a smaller span.
const MIN_CUT_TOKENS: usize = 1000;

/// What a planner returned. Its indexes may be anything.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Plan {
    pub cut: Option<usize>,
    pub stubs: Vec<usize>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Decision {
    /// The number of messages to summarize.
    pub cut: Option<usize>,
    /// The messages after the cut that become stubs.
    pub stubs: BTreeMap<usize, Stub>,
}

impl Decision {
    /// A planner's stub takes the place of one of the `pruned`.
    pub fn new(outline: &Outline, plan: &Plan, can_cut: bool, pruned: BTreeMap<usize, Stub>) -> Self {
        let shapes = outline.shapes();
        let cut = plan.cut.map(|cut| cut::back_to_legal(&shapes, cut.min(cut::unread(&shapes))));
        let cut = cut.filter(|&cut| can_cut && outline.tokens_in(..cut) >= MIN_CUT_TOKENS);
        let mut stubs = pruned;
        stubs.extend(plan.stubs.iter().map(|&position| (position, Stub::Cleared { placeholder: None })));
        let can_stub = |position: usize| outline.messages().get(position).is_some_and(|message| message.can_stub);
        stubs.retain(|&position, _| position >= cut.unwrap_or(0) && can_stub(position));
        Self { cut, stubs }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conversation::Agents;
    use crate::fixtures::*;

    #[test]
    fn a_cut_moves_back_and_an_illegal_stub_is_dropped() {
        let long = "word ".repeat(700);
        let step = tool("read", json!({}), &long);
        let messages = [&[user(&long)], &step[..], &step, &[assistant("Done."), user(&long)], &step].concat();
        let outline = Outline::of(&messages, Agents::default());
        let all = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, usize::MAX];
        let cases: [(_, &[usize], _, &[usize]); 8] = [
            (None, &[], None, &[]),
            (Some(3), &[], Some(3), &[]),
            // These would part a call from its result, and take a result that the model has not read.
            (Some(4), &[], Some(3), &[]),
            (Some(9), &[], Some(7), &[]),
            (Some(usize::MAX), &[], Some(7), &[]),
            // Too little is left of this one.
            (Some(2), &[], None, &[]),
            (None, &all, None, &[2, 4]),
            (Some(3), &all, Some(3), &[4]),
        ];
        for (cut, stubs, legal_cut, legal_stubs) in cases {
            let decision = Decision::new(&outline, &Plan { cut, stubs: stubs.into() }, true, BTreeMap::new());
            assert_eq!((decision.cut, &Vec::from_iter(decision.stubs.into_keys())[..]), (legal_cut, legal_stubs));
        }
        let uncut = Decision::new(&outline, &Plan { cut: Some(3), stubs: all.into() }, false, BTreeMap::new());
        assert_eq!((uncut.cut, Vec::from_iter(uncut.stubs.into_keys())), (None, vec![2, 4]));
    }
}
