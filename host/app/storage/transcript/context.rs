//! What the model sees next: the newest summary, the tail it kept, and all that followed.

use std::collections::HashMap;

use rayon::prelude::*;
use recap_core::Result;
use recap_core::compaction::summary_tokens;
use recap_core::conversation::{Message, Role, Shape};
use recap_core::formats::pi::link::LinkKind;
use recap_core::formats::pi::{self, Entry, system};
use serde_json::Value;

use super::Transcript;
use super::index::Path;
use super::warnings::Warnings;

pub struct Context {
    /// The compaction entry that leads the context.
    pub compaction: Option<Entry>,
    pub items: Vec<Item>,
    /// The entry that this context ends in.
    pub leaf: Option<usize>,
    /// The position of the compaction or reset that this context starts from.
    pub boundary: Option<usize>,
    pub warnings: Warnings,
    system_tokens: usize,
}

/// A message of the context. Its text stays in the file until it is asked for.
#[derive(Clone)]
pub struct Item {
    pub entry: usize,
    pub shape: Shape,
    /// The `context_edit` entry that replaces its content.
    edit: Option<usize>,
}

impl Context {
    pub fn summary(&self) -> Option<&str> {
        self.compaction.as_ref()?.summary()
    }

    /// The summary and the system prompt that the compaction entry carries.
    pub fn leading_messages(&self) -> Vec<Value> {
        self.compaction.as_ref().map(Entry::leading_messages).unwrap_or_default()
    }

    pub fn message_count(&self) -> usize {
        self.leading_messages().len() + self.items.len()
    }

    pub fn summary_tokens(&self) -> usize {
        self.summary().map_or(0, summary_tokens)
    }

    pub fn tokens(&self) -> usize {
        let messages: usize = self.conversation().map(|item| item.shape.tokens as usize).sum();
        self.system_tokens + self.summary_tokens() + messages
    }

    /// The items that a compaction may summarize. System messages are carried over instead.
    pub fn conversation(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(|item| item.shape.role != Role::System)
    }

    pub fn shapes(&self) -> Vec<&Shape> {
        self.conversation().map(|item| &item.shape).collect()
    }
}

impl Transcript {
    pub(crate) fn context(&self) -> Result<Context> {
        self.context_at(self.index.leaf)
    }

    pub(crate) fn context_at(&self, leaf: Option<usize>) -> Result<Context> {
        let entries = &self.index.entries;
        let mut warnings = Warnings::default();
        let Path { positions, boundary, after_boundary, lacks_first_kept } = self.index.path(leaf);
        if let Some(boundary) = boundary.filter(|_| lacks_first_kept) {
            let problem = "the first entry that it keeps is not on its branch, so it keeps none";
            warnings.add(entries[boundary].line(), problem);
        }
        if let (None, Some(root)) = (boundary, positions.last().map(|&root| &entries[root]))
            && let Some(parent) = root.parent
        {
            let problem = if self.index.find(parent).is_some() { "closes a cycle" } else { "is missing" };
            warnings.add(root.line(), format_args!("its parent {problem}, so the context starts here"));
        }

        let mut edits = HashMap::new();
        let mut items = Vec::new();
        for (age, &position) in positions.iter().enumerate() {
            match &entries[position].kind {
                LinkKind::Edit { target } => _ = edits.entry(*target).or_insert(position),
                LinkKind::Message(shape) if shape.role != Role::System || age < after_boundary => {
                    items.push(Item { entry: position, shape: shape.clone(), edit: None });
                }
                _ => {}
            }
        }
        items.reverse();
        if !edits.is_empty() {
            let edit_of = |item: &Item| edits.get(&entries[item.entry].id?).copied();
            items = items
                .into_iter()
                .filter_map(|item| self.edited(edit_of(&item), item).transpose())
                .collect::<Result<_>>()?;
        }

        let compaction = boundary.filter(|&position| matches!(entries[position].kind, LinkKind::Compaction { .. }));
        let compaction = compaction.map(|position| self.entry(position)).transpose()?;
        let mut context = Context { compaction, items, leaf, boundary, warnings, system_tokens: 0 };
        context.system_tokens = self.system_message(&context)?.map_or(0, |message| system::tokens(&message));
        Ok(context)
    }

    fn edited(&self, edit: Option<usize>, mut item: Item) -> Result<Option<Item>> {
        let Some(edit) = edit else { return Ok(Some(item)) };
        if self.entry(edit)?.hides_target() {
            return Ok(None);
        }
        if matches!(item.shape.role, Role::User | Role::Assistant | Role::Tool | Role::Custom) {
            item.edit = Some(edit);
            item.shape = self.message(&item)?.shape();
        }
        Ok(Some(item))
    }

    /// The system prompt and tools in force at the end of `context`.
    pub(crate) fn system_message(&self, context: &Context) -> Result<Option<Value>> {
        let carried = context.compaction.as_ref().and_then(Entry::system_message);
        let patches = context.items.iter().filter(|item| item.shape.role == Role::System);
        let patches: Vec<_> = patches.map(|item| self.message_json(item)).collect::<Result<_>>()?;
        Ok(system::replay(carried.into_iter().chain(&patches)))
    }

    pub(crate) fn messages(&self, items: &[&Item]) -> Result<Vec<Message>> {
        items.par_iter().with_min_len(64).map(|item| self.message(item)).collect()
    }

    /// Like [`Self::messages`], but takes the messages that were parsed when the file was read, and empties that cache.
    pub(crate) fn take_messages(&mut self, items: &[&Item]) -> Result<Vec<Message>> {
        let offsets = items.iter().map(|item| self.index.entries[item.entry].offset);
        let Some(mut messages) = std::mem::take(&mut self.parsed).into_messages(offsets) else {
            return self.messages(items);
        };
        for (message, item) in messages.iter_mut().zip(items) {
            match item.edit {
                Some(_) => *message = self.message(item)?,
                None => self.name_by_position(message, item.entry),
            }
        }
        Ok(messages)
    }

    pub(crate) fn message(&self, item: &Item) -> Result<Message> {
        if item.edit.is_some() {
            let edited = pi::decode_message(&self.message_json(item)?.to_string())?;
            return Ok(Message { id: Some(self.id(item.entry)?), ..edited });
        }
        self.stored_message(item.entry)
    }

    /// Returns the message at `position` as it was stored, ignoring later edits.
    pub(crate) fn stored_message(&self, position: usize) -> Result<Message> {
        let mut message = pi::entry_message(&self.line(position)?).ok_or_else(|| self.changed())?;
        self.name_by_position(&mut message, position);
        Ok(message)
    }

    fn name_by_position(&self, message: &mut Message, position: usize) {
        if self.index.version == 1 {
            message.id = Some(position.to_string());
        }
    }

    /// The message as pi's `buildSessionContext()` gives it.
    pub(crate) fn message_json(&self, item: &Item) -> Result<Value> {
        let edit = item.edit.map(|edit| self.entry(edit)).transpose()?;
        self.entry(item.entry)?.into_message(self.index.version, item.shape.role, edit).ok_or_else(|| self.changed())
    }

    /// The prompt that the system messages of `context` add up to.
    pub(crate) fn system_prompt(&self, context: &Context) -> Result<Option<String>> {
        Ok(self.system_message(context)?.as_ref().map(system::prompt))
    }
}
