//! What a provider and its inner providers remember, from one part of a span to the next and between compactions.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use recap_core::compaction::{InnerState, LastText, Previous, SavedState, Unframed};
use recap_core::conversation::secrets;
use recap_sandbox::{State, sha256};

#[derive(Default)]
pub struct Remembered {
    pub state: State,
    inner: Mutex<BTreeMap<String, InnerResult>>,
    /// The calls on the current part, with their providers' ids.
    calls: Mutex<Vec<(String, InnerResult)>>,
}

/// Where an inner provider stands after some messages.
#[derive(Default, Clone)]
pub struct InnerResult {
    pub state: Option<String>,
    /// It is `None` if the provider was not called on those, or if its text is in the previous summary.
    pub text: Option<String>,
    pub trimmed_chars: usize,
}

impl Remembered {
    pub fn new(saved: Option<&SavedState>, previous: &Previous) -> Self {
        let Some(saved) = saved else { return Self::default() };
        let result = |(id, kept): (&String, &InnerState)| {
            let current = kept.last_text.clone().filter(|last| last.summary_sha256 == sha256(previous.text.as_bytes()));
            (
                id.clone(),
                InnerResult { state: kept.state.clone(), text: current.map(|last| last.text), trimmed_chars: 0 },
            )
        };
        let inner = Mutex::new(saved.inner.iter().map(result).collect());
        Self { state: State::new(saved.text.clone()), inner, calls: Mutex::default() }
    }

    /// Returns where `id` stood before the current part, so that a second call starts where the first did.
    pub fn before(&self, id: &str) -> InnerResult {
        self.inner.lock().get(id).cloned().unwrap_or_default()
    }

    pub fn note_call(&self, id: String, result: InnerResult) {
        self.calls.lock().push((id, result));
    }

    /// Ends a part. Of a provider's calls, the one with the longest text counts, among those in `summary` if any is.
    pub fn end_part(&self, summary: &str) {
        let (mut inner, mut calls) = (self.inner.lock(), std::mem::take(&mut *self.calls.lock()));
        inner.values_mut().for_each(|result| (result.text, result.trimmed_chars) = (None, 0));
        calls.sort_by_cached_key(|(_, it)| it.text.as_ref().map(|text| (summary.contains(text.trim()), text.len())));
        inner.extend(calls);
    }

    /// Returns the id and the masked text of each inner provider that has summarized the span to its end.
    pub fn texts(&self) -> Vec<(String, String)> {
        let mut texts =
            Vec::from_iter(self.inner.lock().iter().filter_map(|(id, it)| Some((id.clone(), it.text.clone()?))));
        texts.iter_mut().for_each(|(_, text)| secrets::mask(text));
        texts
    }

    pub fn trimmed_chars(&self) -> usize {
        self.inner.lock().values().map(|result| result.trimmed_chars).sum()
    }

    /// Returns what to keep beside `summary`, which `provider` wrote.
    pub fn saved(&self, provider: &str, summary: &str) -> Option<SavedState> {
        let texts = self.texts();
        let summary =
            if texts.is_empty() { Previous::default() } else { Previous::read(summary, Unframed::Unverified) };
        let kept = |(id, InnerResult { state, .. }): (&String, &InnerResult)| {
            let text = texts.iter().find(|(other, _)| other == id && summary.inner_text(id).is_none());
            let last_text =
                text.map(|(_, text)| LastText { text: text.clone(), summary_sha256: sha256(summary.text.as_bytes()) });
            (state.is_some() || last_text.is_some())
                .then(|| (id.clone(), InnerState { state: state.clone(), last_text }))
        };
        let inner = self.inner.lock().iter().filter_map(kept).collect();
        SavedState { provider: provider.into(), text: self.state.load(), inner }.unless_empty()
    }
}
