//! The state that providers save, for agents that have no place for it in their own transcripts.
//!
//! It goes into the archive with its span, or else stays in memory. Each state is kept with the last line of its
//! summary, so that a conversation that was rewound gets the state of the summary that it goes on from.

use parking_lot::Mutex;
use recap_core::compaction::SavedState;
use recap_core::formats::fingerprint::{Digest, digest};
use recap_sandbox::memory::Reservation;

use super::{Archived, Report, Request};
use crate::os::blocking;
use crate::os::sized_cache::SizedCache;
use crate::plugins::registry::is_reserved;
use crate::storage::archive::{Archive, StateRecord, TIMEOUT, thread_of};

/// A conversation that is rewound past this many compactions gets the latest state.
const STATES_IN_MEMORY: usize = 4;
/// The memory that a state takes beyond its text.
const BYTES_PER_STATE: usize = 256;

/// The states of each conversation and provider, the newest first.
pub struct States(Mutex<SizedCache<Digest, Vec<StateRecord>>>);

impl States {
    pub fn new(reservation: Reservation, max_bytes: usize) -> Self {
        Self(SizedCache::new(reservation, max_bytes).into())
    }

    /// Returns what the provider saved with `previous_summary`, or its latest state if another wrote that summary.
    pub async fn load(&self, request: &Request, previous_summary: Option<&str>) -> Option<SavedState> {
        // The bundled providers save nothing, so the archive is not opened for them.
        let (provider, previous) = (request.provider_id().filter(|id| !is_reserved(id))?, previous_summary?);
        let [own, inner] = keys_of(request, provider)?.map(|key| self.load_text(request, provider, key, previous));
        let (text, inner) = tokio::join!(own, inner);
        let inner = inner.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
        SavedState { provider: provider.into(), text, inner }.unless_empty()
    }

    async fn load_text(&self, request: &Request, provider: &str, key: Digest, previous: &str) -> Option<String> {
        let mut records = self.0.lock().get(&key).cloned().unwrap_or_default();
        if let Some(archive) = Archive::if_in_use(&request.config().archive) {
            // A locked archive must leave time for the summary.
            let (previous, timeout) = (previous.to_owned(), TIMEOUT.min(request.options.rules.timeout / 4));
            match blocking(move || archive.state(key, &previous, timeout)).await {
                Ok(stored) => records.extend(stored),
                Err(cause) => tracing::warn!("{provider} may go without its state: {cause}"),
            }
        }
        let own = records.iter().position(|record| previous.contains(&record.last_line));
        Some(records.into_iter().nth(own.unwrap_or(0))?.text)
    }

    /// Keeps the state that came with the summary in `report`.
    pub async fn save(&self, request: &Request, report: &Report, state: Option<SavedState>) {
        let Some((summary, state)) = report.summary.as_ref().zip(state).filter(|_| !request.options.dry_run) else {
            return;
        };
        let Some(keys) = keys_of(request, &state.provider) else { return };
        // The state may have been made from one that was erased since.
        if report.archive.as_ref().is_some_and(|archived| archived.forgotten) {
            return keys.iter().for_each(|key| drop(self.0.lock().remove(key)));
        }
        let inner = (!state.inner.is_empty()).then(|| serde_json::json!(state.inner).to_string());
        for (key, text) in keys.into_iter().zip([state.text, inner]) {
            let Some(text) = text else { continue };
            let record = StateRecord { last_line: summary.lines().last().unwrap_or_default().into(), text };
            self.save_record(request, report, &state.provider, key, record).await;
        }
    }

    async fn save_record(&self, request: &Request, report: &Report, provider: &str, key: Digest, record: StateRecord) {
        let handle = report.archive.as_ref().and_then(Archived::stored_handle);
        if let Some((archive, handle)) = Archive::if_in_use(&request.config().archive).zip(handle) {
            let stored = record.clone();
            match blocking(move || archive.save_state(handle, key, &stored)).await {
                Ok(()) => return drop(self.0.lock().remove(&key)),
                Err(cause) => tracing::warn!("the state of {provider} will not outlast a restart: {cause}"),
            }
        }
        let mut in_memory = self.0.lock();
        let older = in_memory.remove(&key).unwrap_or_default();
        let records = Vec::from_iter([record].into_iter().chain(older).take(STATES_IN_MEMORY));
        let bytes = records.iter().map(|record| BYTES_PER_STATE + record.text.len()).sum();
        in_memory.insert(key, records, bytes);
    }
}

/// Returns the keys of the provider's own state and of its inner providers', if the caller names a conversation.
fn keys_of(request: &Request, provider: &str) -> Option<[Digest; 2]> {
    let (thread, provider) = (thread_of(&request.identity)?, provider.as_bytes());
    Some([digest([&thread[..], provider]), digest([&thread[..], provider, b"inner"])])
}
