//! The stubs of a live conversation. Each is an entry beside the result that it replaces in requests.

use std::collections::HashMap;

use recap_core::Result;
use recap_core::compaction::cut::Tail;
use recap_core::conversation::Key;
use recap_core::conversation::tokens::estimate_tokens;
use recap_core::formats::pi::Entry;
use recap_core::formats::pi::link::LinkKind;

use super::{Context, Item, Transcript};

pub struct StoredStub {
    /// The position of its own entry.
    pub entry: usize,
    pub text: String,
}

impl Transcript {
    /// Stores a text for each of the results at these positions.
    pub(crate) fn append_stubs(&mut self, stubs: &[(usize, String)]) -> Result<()> {
        let stubs: Vec<_> = stubs.iter().map(|(at, text)| Ok((self.id(*at)?, text))).collect::<Result<_>>()?;
        self.refresh()?;
        self.append_chain(stubs, |place, (target, text)| Entry::stub(place, &target, text))
    }

    /// Returns the tokens that stubs take out of the messages before `tail`.
    pub(crate) fn saved_by_stubs_before(&self, tail: Tail) -> Result<usize> {
        let context = self.context()?;
        let (stubs, older) = (self.stubs(&context)?, context.conversation().take(tail.start(&context.shapes())));
        let saved =
            |item: &Item| (item.shape.tokens as usize).checked_sub(estimate_tokens(&stubs.get(&item.entry)?.text));
        Ok(older.filter_map(saved).sum())
    }

    /// Returns the newest stub of each result in `context`, by the result's position.
    pub(crate) fn stubs(&self, context: &Context) -> Result<HashMap<usize, StoredStub>> {
        let (first, mut stubs) = (context.items.first().map_or(usize::MAX, |item| item.entry), HashMap::new());
        let later = self.index.ancestors(context.leaf).take_while(|&position| position > first);
        for position in later.filter(|&position| matches!(self.index.entries[position].kind, LinkKind::Other)) {
            let entry = self.entry(position)?;
            let Some((target, text)) = entry.as_stub() else { continue };
            let target = if self.version() == 1 { target.parse().ok() } else { self.index.find(Key::of(target)) };
            if let Some(target) = target {
                stubs.entry(target).or_insert_with(|| StoredStub { entry: position, text: text.into() });
            }
        }
        Ok(stubs)
    }
}
