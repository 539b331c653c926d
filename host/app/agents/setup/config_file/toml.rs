//! One edit of a TOML text.

use serde::Serialize;
use toml_edit::ser::ValueSerializer;
use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::{Action, Edit};

pub fn edit(text: &str, Edit { key, action }: &Edit) -> Option<String> {
    let mut document: DocumentMut = text.parse().ok()?;
    let (name, parents) = key.split_last()?;
    let mut parent: &mut dyn TableLike = document.as_table_mut();
    for part in parents {
        if !parent.contains_key(part) {
            let mut table = Table::new();
            table.set_implicit(true);
            table.set_dotted(parent.is_dotted());
            parent.insert(part, Item::Table(table));
        }
        parent = parent.get_mut(part)?.as_table_like_mut()?;
    }
    match action {
        Action::Set(value) => {
            let mut value = value.serialize(ValueSerializer::new()).ok()?;
            match parent.get_mut(name).and_then(Item::as_value_mut) {
                Some(old) => {
                    *value.decor_mut() = old.decor().clone();
                    *old = value;
                }
                None => _ = parent.insert(name, Item::from(value).into_table().map_or_else(|other| other, Item::Table)),
            }
        }
        Action::Remove => _ = parent.remove(name)?,
        Action::AddItem(_) | Action::RemoveItem(_) => return None,
    }
    // toml_edit ends each line with a bare line feed.
    let edited = document.to_string();
    Some(if text.contains("\r\n") { edited.replace("\r\n", "\n").replace('\n', "\r\n") } else { edited })
}
