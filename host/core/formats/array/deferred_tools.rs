//! Tools with `defer_loading`, which a model is shown only after a message has loaded them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::json::raw::{Raw, mentions, splice};

const DEFERS: &str = "defer_loading";
const REFERENCE: &str = r#""tool_reference""#;
/// The deepest reference is in a list, in a search's result, in a block, in a message's content.
const MAX_DEPTH: usize = 6;

/// Returns the names that Anthropic's `tool_reference` blocks in `items` load, if any of `tools` is deferred.
pub fn loaded_by<'a>(tools: Raw, items: impl Iterator<Item = Raw<'a>>) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    if mentions(tools.json(), DEFERS) {
        items.for_each(|item| collect_references(item, 0, &mut names));
    }
    names
}

fn collect_references(json: Raw, depth: usize, names: &mut BTreeSet<String>) {
    if depth > MAX_DEPTH || !mentions(json.json(), REFERENCE) {
        return;
    }
    let fields = json.fields();
    if fields.get("type").json() == REFERENCE {
        names.extend(fields.first(&["tool_name", "name"]).text());
    }
    let inner = fields.all().into_iter().map(|(_, value)| value).chain(json.items());
    inner.for_each(|value| collect_references(value, depth + 1, names));
}

/// Returns the definitions that the model is shown from the start, or that are `loaded`.
pub fn offered<'a>(tools: Raw<'a>, loaded: &BTreeSet<String>) -> Vec<Raw<'a>> {
    if !mentions(tools.json(), DEFERS) {
        return vec![tools];
    }
    // OpenAI groups tools in namespaces.
    let each = tools.items().into_iter().flat_map(|tool| match tool.get("tools") {
        members if members.is_list() => members.items(),
        _ => vec![tool],
    });
    each.filter(|tool| !tool.get(DEFERS).is_true() || loaded.contains(&tool.fields().text("name"))).collect()
}

/// Returns `tools` with those that the `replaced` items loaded no longer deferred, if that changes any.
pub fn without_deferral<'a>(tools: Raw, replaced: impl Iterator<Item = Raw<'a>>) -> Option<String> {
    let loaded = loaded_by(tools, replaced);
    let listed = if loaded.is_empty() { Vec::new() } else { tools.items() };
    let flags = listed.iter().filter(|tool| loaded.contains(&tool.fields().text("name"))).map(|tool| tool.get(DEFERS));
    let edits = Vec::from_iter(flags.filter(|it| it.is_true()).map(|it| (it.place_in(tools.json()), "false".into())));
    (!edits.is_empty()).then(|| String::from_utf8_lossy(&splice(tools.json().as_bytes(), edits)).into())
}

/// Returns an item of Responses that offers what the searches among the `replaced` items found, if they found any.
pub fn additional_tools<'a>(replaced: impl Iterator<Item = Raw<'a>>) -> Option<String> {
    const OUTPUT: &str = r#""tool_search_output""#;
    let outputs = replaced.filter(|item| mentions(item.json(), OUTPUT) && item.get("type").json() == OUTPUT);
    let mut tools = Vec::new();
    for found in outputs.flat_map(|output| output.get("tools").items()) {
        let mut tool = crate::json::parse(found.json()).ok()?;
        remove_deferral(&mut tool);
        if !tools.contains(&tool) {
            tools.push(tool);
        }
    }
    (!tools.is_empty()).then(|| json!({ "type": "additional_tools", "role": "developer", "tools": tools }).to_string())
}

fn remove_deferral(tool: &mut Value) {
    let Some(fields) = tool.as_object_mut() else { return };
    fields.shift_remove(DEFERS);
    fields.get_mut("tools").and_then(Value::as_array_mut).into_iter().flatten().for_each(remove_deferral);
}
