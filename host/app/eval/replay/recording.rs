//! A recorded conversation, as the requests that its agent sent.

use recap_core::Result;
use recap_core::conversation::{Message, Role};

use crate::config::Scope;
use crate::eval::cases::{self, Case};
use crate::eval::probes::Probe;
use crate::storage::transcript::Transcript;

pub struct Recording {
    pub label: String,
    pub scope: Scope,
    /// Each compaction that really happened starts another.
    pub stretches: Vec<Stretch>,
    /// Questions that the end of the conversation should still answer.
    pub probes: Vec<Probe>,
}

#[derive(Default)]
pub struct Stretch {
    pub summary: Option<String>,
    pub messages: Vec<Message>,
    /// How many of them were kept from the stretch before.
    pub inherited: usize,
}

impl Recording {
    pub fn of(transcript: &Transcript) -> Result<Self> {
        let compactions = cases::branch(transcript).into_iter().filter(|&position| transcript.is_compaction(position));
        let starts = [Ok(Stretch::default())].into_iter().chain(compactions.map(|position| {
            let context = transcript.context_at(Some(position))?;
            let messages = cases::visible(&transcript.messages(&Vec::from_iter(context.conversation()))?);
            Ok(Stretch { summary: context.summary().map(Into::into), inherited: messages.len(), messages })
        }));
        let stretch = |(start, own): (Result<Stretch>, Vec<Message>)| {
            start.map(|start| Stretch { messages: [start.messages, cases::visible(&own)].concat(), ..start })
        };
        let stretches = starts.zip(cases::stretches(transcript)?).map(stretch).collect::<Result<_>>()?;
        Ok(Self { label: cases::name(transcript), scope: transcript.scope(), stretches, probes: Vec::new() })
    }

    pub fn of_case(case: Case) -> Self {
        let stretch = Stretch { messages: case.span().into(), summary: case.previous_summary, inherited: 0 };
        Self { label: case.label, scope: case.scope, stretches: vec![stretch], probes: case.probes }
    }

    pub fn requests(&self) -> usize {
        self.stretches.iter().map(|stretch| stretch.replies().count()).sum()
    }
}

impl Stretch {
    /// Returns the position of each reply. Its request had the messages before it.
    pub fn replies(&self) -> impl Iterator<Item = usize> {
        let is_reply = |position: usize| self.messages[position].role == Role::Assistant;
        (self.inherited.max(1)..self.messages.len()).filter(move |&at| is_reply(at) && !is_reply(at - 1))
    }
}
