//! Writing the stubs of a decision, after the archive has what they replace.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use recap_core::compaction::recall::Handle;
use recap_core::compaction::{MaskedSpan, Span};
use recap_core::conversation::Message;
use recap_core::planning::Outline;

use super::archiving::Archiver;
use super::{Decided, Request, record};
use crate::os::blocking;

/// Where the originals can be found again.
pub enum Originals<'a> {
    /// These go into the archive, if it is on. They run from the last summary to the last result that becomes a stub.
    Span(Box<Span>),
    Transcript(&'a Path),
}

impl Decided {
    /// Returns each result with its stub for a text, by its position, and the handle that opens the originals.
    /// `result_at` gives the result as it is.
    pub async fn write_stubs(
        &self,
        request: &Request,
        (outline, originals): (&Outline, Originals<'_>),
        result_at: impl Fn(usize) -> Option<Message>,
    ) -> (BTreeMap<usize, Message>, Option<Handle>) {
        let (span, transcript) = match originals {
            Originals::Span(span) => (Some(*span), None),
            Originals::Transcript(path) => (None, Some(path)),
        };
        let span = span.filter(|_| request.config().archive.is_enabled && !request.options.dry_run);
        let (archives, agent, zone) = (span.is_some(), request.agent, request.config().live.zone());
        let masked = blocking(move || Arc::new(MaskedSpan::new(span.unwrap_or_default(), agent, &zone))).await;
        let (recall, archived) = Archiver::new(archives, &masked, transcript, usize::MAX).keep(request).await;

        let (mut stubbed, mut saved) = (BTreeMap::new(), 0);
        for (&position, stub) in &self.decision.stubs {
            let (outlined, Some(result)) = (&outline.messages()[position], result_at(position)) else { continue };
            let result = result.with_stub(&stub.text(&result, &outlined.tools[0], recall.as_ref()));
            if result.tokens() < outlined.tokens() {
                saved += outlined.tokens() - result.tokens();
                stubbed.insert(position, result);
            }
        }
        if !stubbed.is_empty() {
            record::stubs(request, self, (stubbed.len(), saved), archived.as_ref()).await;
        }
        (stubbed, archived.and_then(|archived| archived.stored_handle()))
    }
}
