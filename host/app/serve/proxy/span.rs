//! The part of a request that its next fold replaces.

use recap_core::Result;
use recap_core::compaction::cut::{self, Tail};
use recap_core::compaction::{Span, Unframed};
use recap_core::conversation::secrets::Redactor;
use recap_core::conversation::{Message, Role};
use recap_core::formats::array::Array;
use recap_core::formats::request::Document;
use recap_core::formats::wire::Api;

use super::fold::Fold;
use super::limits::{Limits, Size};
use super::outline::Outline;

type Source<'a> = (&'a Document<'a>, Api, &'a Outline);

/// Returns the span after the fold `current`, and how many foldable items a fold of that span would replace. A planner
/// may have `planned` the place of the first item to keep.
pub fn next(
    source: Source,
    current: Option<&Fold>,
    (tail, planned): (Tail, Option<usize>),
    limits: Limits,
) -> Result<(Span, usize)> {
    let (outline, (array, folded)) = (source.2, read(source, current)?);
    let shapes: Vec<_> = array.messages[folded..].iter().map(Message::shape).collect();
    let shapes = Vec::from_iter(&shapes);
    let kept_from = |place: usize| (0..shapes.len()).filter(|&cut| array.first_kept(folded + cut) >= place).count();
    let tail = tail.as_planned(planned.map(kept_from));

    let (legal, least_place) = (cut::legal_cuts(&shapes), least_place(outline, limits));
    let is_enough = |&cut: &usize| array.first_kept(folded + cut) >= least_place;
    let is_at_reply = |&cut: &usize| legal[cut] && shapes[cut].role == Role::Assistant;
    let usual = Some(tail.start_at_reply(&shapes)).filter(is_enough);
    let cut = usual.or_else(|| (0..shapes.len()).filter(is_enough).find(is_at_reply)).unwrap_or(shapes.len());
    // The last message stays, since the model must answer it.
    let cut = cut.min(cut::back_to_legal(&shapes, shapes.len().saturating_sub(1)));

    let first_kept = array.first_kept(folded + cut);
    let span = Span { split_turn: cut::split_turn(&shapes, cut), ..split(array, current, folded, folded + cut) };
    Ok((span, outline.items.partition_point(|item| item.place < first_kept)))
}

/// Returns the span from the fold `current` to the end of the first `count` foldable items.
pub fn up_to(source: Source, current: Option<&Fold>, count: usize) -> Result<Span> {
    let (end, (array, folded)) = (source.2.place_after(count), read(source, current)?);
    let cut = (0..array.messages.len()).take_while(|&position| array.first_kept(position) < end).count();
    Ok(split(array, current, folded, cut))
}

/// Decodes what follows the fold `current`. Also returns how many of the first messages that fold has replaced.
fn read<'a>((document, api, outline): Source<'a>, current: Option<&Fold>) -> Result<(Array<'a>, usize)> {
    let start = outline.place_after(current.map_or(0, |fold| fold.source.replaced));
    let carried = outline.carried.iter().map(|item| item.place).take_while(|&place| place < start);
    let places = carried.chain(outline.places.iter().copied().filter(|&place| place >= start));
    let array = Array::read_part(document, api.spec().messages, places)?;
    // The item that holds a service's own summary may also hold messages, which the current fold has replaced.
    let folded = (0..array.messages.len()).take_while(|&position| array.first_kept(position) < start).count();
    Ok((array, folded))
}

fn split(mut array: Array, current: Option<&Fold>, folded: usize, cut: usize) -> Span {
    let earlier = current.map(Fold::next_span).unwrap_or_default();
    let mut span = Span {
        tail: array.messages.split_off(cut),
        messages: array.messages.split_off(folded),
        previous_summary: earlier.previous_summary.or(array.previous_summary),
        unframed: Unframed::EndsInLists,
        system_prompt: Some(array.system_prompt).filter(|prompt| !prompt.is_empty()),
        ..earlier
    };
    // Clients soon drop this thinking, and a fold that was written in sight of it could not outlast a renewed key.
    span.tail.iter_mut().for_each(|message| message.thinking.clear());
    span
}

/// Returns the first place at which a tail has no more than half of the pictures and of the bytes that are allowed.
fn least_place(outline: &Outline, limits: Limits) -> usize {
    let is_too_much = |size: Size| size.media > limits.media / 2 || size.bytes > limits.bytes / 2;
    let replaced = outline.items.partition_point(|item| is_too_much(outline.size - item.replaced));
    if is_too_much(outline.size) { outline.place_after(replaced + 1) } else { 0 }
}

/// Redacts the caller's keys. Masking recognizes keys by their shape or name, and these may have neither.
pub fn redact_keys(span: &mut Span, keys: &[String]) -> Result<()> {
    let redactor = Redactor::of_keys(keys.iter().map(String::as_str))?;
    let texts = span.messages.iter_mut().chain(&mut span.tail).flat_map(Message::texts_mut);
    texts.chain(&mut span.system_prompt).for_each(|text| redactor.redact(text));
    Ok(())
}
