//! The part of a request that its next fold replaces.

use recap_core::Result;
use recap_core::compaction::budget::Budget;
use recap_core::compaction::cut::{self, Tail};
use recap_core::compaction::{CompactionConfig, Span, Trigger, Unframed};
use recap_core::conversation::secrets::Redactor;
use recap_core::conversation::{Message, Role, Shape};
use recap_core::formats::array::Array;
use recap_core::formats::request::Document;
use recap_core::formats::wire::Api;

use super::folds::Fold;
use super::outline::Outline;

/// Returns the span after the fold `current`, and how many foldable items a fold of that span would replace.
pub fn next(
    (document, api, outline): (&Document, Api, &Outline),
    current: Option<&Fold>,
    rules: &CompactionConfig,
    budget: Budget,
) -> Result<(Span, usize)> {
    let start = outline.place_after(current.map_or(0, |fold| fold.replaced));
    let carried = outline.carried.iter().map(|item| item.place).take_while(|&place| place < start);
    let mut array = Array::read_part(document, api.spec().messages, carried.chain(start..document.items.len()))?;
    let mut shapes: Vec<_> = array.messages.iter().map(Message::shape).collect();
    let cut = cut_in(&mut shapes, Tail::new(rules, budget, Trigger::Threshold), budget.max_tail);
    let first_kept = array.first_kept(cut);
    let earlier = current.map(|fold| fold.next.clone()).unwrap_or_default();
    let span = Span {
        split_turn: cut::split_turn(&Vec::from_iter(&shapes), cut),
        tail: array.messages.split_off(cut),
        messages: array.messages,
        previous_summary: earlier.previous_summary.or(array.previous_summary),
        unframed: Unframed::EndsInLists,
        system_prompt: Some(array.system_prompt).filter(|prompt| !prompt.is_empty()),
        ..earlier
    };
    Ok((span, outline.items.partition_point(|item| item.place < first_kept)))
}

/// The summary is a user's message, and many chat templates refuse two in a row. So the tail starts with a reply,
/// unless that takes too much room. It always has the last message.
fn cut_in(shapes: &mut [Shape], tail: Tail, max_tail: usize) -> usize {
    let start = |shapes: &[Shape]| {
        let shapes = Vec::from_iter(shapes);
        tail.start(&shapes).min(cut::back_to_legal(&shapes, shapes.len().saturating_sub(1)))
    };
    let anywhere = start(shapes);
    shapes.iter_mut().for_each(|shape| shape.joins_previous |= shape.role != Role::Assistant);
    let at_reply = start(shapes);
    let extra = cut::tokens(&Vec::from_iter(&shapes[at_reply.min(anywhere)..anywhere]));
    // A cut at the very start folds nothing, which is right only if there is little to gain.
    let spare = if at_reply > 0 { max_tail } else { max_tail / 8 };
    if extra <= spare { at_reply } else { anywhere }
}

/// Redacts the caller's keys. Masking recognizes keys by their shape or name, and these may have neither.
pub fn redact_keys(span: &mut Span, keys: &[String]) -> Result<()> {
    let redactor = Redactor::of_keys(keys.iter().map(String::as_str))?;
    let texts = span.messages.iter_mut().chain(&mut span.tail).flat_map(Message::texts_mut);
    texts.chain(&mut span.system_prompt).for_each(|text| redactor.redact(text));
    Ok(())
}
