//! One edit of a JSON5 text.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstRootNode};
use serde_json::Value;

use super::{Action, Edit};

pub fn edit(text: &str, Edit { key, action }: &Edit) -> Option<String> {
    let root = CstRootNode::parse(text, &ParseOptions::default()).ok()?;
    let (name, parents) = key.split_last()?;
    let parent = parents.iter().try_fold(root.object_value_or_create()?, |it, part| it.object_value_or_create(part))?;
    match (action, parent.get(name)) {
        (Action::Set(value), Some(field)) => field.set_value(input(value)?),
        (Action::Set(value), None) => _ = parent.append(name, input(value)?),
        (Action::Remove, field) => field?.remove(),
        (Action::AddItem(item), _) => _ = parent.array_value_or_create(name)?.append(item.into()),
        (Action::RemoveItem(item), field) => {
            let is_it =
                |node: &CstNode| node.as_string_lit().is_some_and(|it| it.decoded_value().is_ok_and(|it| it == *item));
            field?.array_value()?.elements().into_iter().filter(is_it).for_each(CstNode::remove);
        }
    }
    Some(root.to_string())
}

fn input(value: &Value) -> Option<CstInputValue> {
    value.as_bool().map(Into::into).or(value.as_str().map(Into::into))
}
