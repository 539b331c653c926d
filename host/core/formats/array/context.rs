//! The items of a request that its model is shown.

use crate::conversation::Role;
use crate::formats::decoder::role;
use crate::formats::request::Document;
use crate::formats::wire::anthropic;
use crate::json::raw::mentions;

/// Returns the places of all items but those that Anthropic drops: what precedes its own last summary, and the system
/// messages that a later message of the user has cleared.
pub fn places_in_context(document: &Document) -> Vec<usize> {
    let items = &document.items;
    let mut places = Vec::from_iter(0..items.len());
    if mentions(document.text, r#""compaction""#)
        && let Some(start) = items.iter().rposition(|&item| anthropic::compaction_in(item).is_some())
    {
        let leading = items[..start].iter().take_while(|item| role(&item.fields()) == Some(Role::System)).count();
        places.drain(leading..start);
    }
    if mentions(document.text, r#""clear_at""#) {
        let last_of_user = items.iter().rposition(|item| role(&item.fields()) == Some(Role::User)).unwrap_or(0);
        places.retain(|&place| place >= last_of_user || !anthropic::lasts_one_turn(items[place]));
    }
    places
}
