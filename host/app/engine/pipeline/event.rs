//! What a [`Recap`](super::Recap) tells its subscribers.

use recap_core::Fallback;
use recap_core::compaction::Trigger;

use super::Report;
use crate::plugins::registry::Change;

/// An event that subscribers receive. Plugins' hooks see the first two variants.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Event {
    /// Summarizing is about to start. Dry runs do not send this.
    #[non_exhaustive]
    BeforeCompaction {
        /// What triggered the compaction.
        trigger: Trigger,
        /// The number of messages that will be summarized.
        messages: usize,
        /// The estimated size of the context.
        tokens: usize,
    },
    /// A compaction was stored. Dry runs do not send this.
    AfterCompaction(Box<Report>),
    /// A live conversation is about to save its notes and compact itself.
    #[non_exhaustive]
    AutoCompactionStarted {
        /// What triggered the compaction.
        trigger: Trigger,
    },
    /// A live conversation's automatic compaction has ended.
    #[non_exhaustive]
    AutoCompactionEnded {
        /// Whether a summary was stored.
        completed: bool,
        /// How often the conversation has been compacted.
        compactions: usize,
    },
    /// A provider failed.
    ProviderFailed(Fallback),
    /// What a compaction is busy with, in words for people.
    Progress(String),
    /// A new version of a plugin is serving.
    #[non_exhaustive]
    PluginReloaded {
        /// The plugin's id.
        id: String,
    },
    /// A plugin's file is gone.
    #[non_exhaustive]
    PluginRemoved {
        /// The plugin's id.
        id: String,
    },
    /// A changed config is in force.
    ConfigReloaded,
    /// A changed plugin or config is broken, and did not replace the one before it.
    #[non_exhaustive]
    ReloadFailed {
        /// A message that says which file is broken, and why.
        message: String,
    },
}

impl From<Change> for Event {
    fn from(change: Change) -> Self {
        match change {
            Change::Reloaded(id) => Self::PluginReloaded { id },
            Change::Removed(id) => Self::PluginRemoved { id },
            Change::Failed(message) => Self::ReloadFailed { message },
        }
    }
}
