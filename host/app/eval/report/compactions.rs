//! The places where an agent compacted, and what recap writes for the same messages.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::time::Instant;

use recap_core::Result;
use recap_core::search::words::digest;
use recap_core::text::chars;
use serde::Serialize;

use crate::config::{EXTRACTIVE, Scope};
use crate::engine::pipeline::Recap;
use crate::engine::pipeline::remote::ROOM_IN_OPENCLAW;
use crate::eval::cases::{self, Case, Stored};
use crate::eval::{Candidate, Trial, measures, names};
use crate::storage::transcript::Transcript;

/// A copied entry has the time of its copying, and a longer gap is a pause of the user's.
const PLAUSIBLE_WAIT_MS: RangeInclusive<i64> = 1000..=600_000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Compaction {
    pub time: Option<String>,
    /// Whether recap wrote its summary, which leaves nothing to compare.
    pub is_by_recap: bool,
    /// How long the user waited, if the transcript shows that.
    pub waited_ms: Option<i64>,
    /// What recap wrote for the span, or why it wrote nothing. It is `None` for a span that is too small to tell.
    pub recap: Option<Written>,
    /// The agent's own summary, if that is readable.
    pub own: Option<Written>,
    pub elapsed_ms: Option<f64>,
    /// The names that only the span had shown, and that the agent went on to use.
    #[serde(skip)]
    pub needed: Vec<String>,
    /// It is the same for the copy in a fork or a resumed session.
    #[serde(skip)]
    pub fingerprint: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Written {
    /// Only the page shows it.
    #[serde(skip)]
    pub text: String,
    pub error: Option<String>,
    pub chars: usize,
    /// Of the names that were needed later.
    pub names: Share,
    /// Of the files that the span changed.
    pub files: Share,
}

#[derive(Default, Serialize)]
pub struct Share {
    pub kept: usize,
    pub total: usize,
    #[serde(skip)]
    pub missed: Vec<String>,
}

impl Compaction {
    pub async fn all_in(transcript: &Transcript, recap: &Recap) -> Result<Vec<Self>> {
        let (branch, mut all) = (cases::branch(transcript), Vec::new());
        for (place, &position) in branch.iter().enumerate().filter(|(_, position)| transcript.is_compaction(**position))
        {
            let entry = transcript.entry(position)?;
            // pi and OpenClaw store only when a compaction ended. It began no earlier than the entry before.
            let since_last =
                || Some(entry.milliseconds()? - transcript.entry(branch[place.checked_sub(1)?]).ok()?.milliseconds()?);
            let waited_ms = if transcript.agent().is_some() { entry.duration_ms() } else { since_last() };
            let stored = cases::summary_at(transcript, position)?;
            let mut compaction = Self {
                time: entry.time().as_str().map(Into::into),
                is_by_recap: matches!(stored, Stored::ByRecap),
                waited_ms: waited_ms.filter(|waited| PLAUSIBLE_WAIT_MS.contains(waited)),
                recap: None,
                own: None,
                elapsed_ms: None,
                needed: Vec::new(),
                fingerprint: digest(
                    [entry.id(), &entry.time().to_string(), entry.summary().unwrap_or_default()].map(str::as_bytes),
                ),
            };
            let case = match &stored {
                Stored::ByAgent(summary) => cases::replaced_at(transcript, position, "", Some(summary))?,
                Stored::Unreadable => cases::replaced_at(transcript, position, "", None)?,
                Stored::ByRecap => None,
            };
            if let Some(case) = case {
                compaction.compare(case, recap).await;
            }
            all.push(compaction);
        }
        Ok(all)
    }

    async fn compare(&mut self, case: Case, recap: &Recap) {
        let max_chars =
            (case.scope == Scope::OPENCLAW).then(|| recap.setup().config.max_summary_chars.min(ROOM_IN_OPENCLAW));
        let trial = Trial { recap, summarizers: &[], max_chars, steps: 1, grader: None };
        let started = Instant::now();
        let summary = trial.replay(Candidate::Summarizer(EXTRACTIVE), &case, 1, &mut 0).await;
        self.elapsed_ms = Some(started.elapsed().as_secs_f64() * 1000.0);
        let files = measures::modified_files(case.span());
        self.recap = Some(Written::new(summary, &case.needed, &files));
        self.own = case.agents_summary.clone().map(|summary| Written::new(Ok(summary), &case.needed, &files));
        // Codex gives a copy new ids and times.
        self.fingerprint = digest(case.span().iter().map(|message| message.text.as_bytes()));
        self.needed = case.needed;
    }

    /// Returns recap's summary and the agent's, if there are both.
    pub fn pair(&self) -> Option<[&Written; 2]> {
        self.recap.as_ref().zip(self.own.as_ref()).map(Into::into)
    }

    /// Whether recap's summary has fewer of the names or of the files than the agent's, or failed.
    pub fn is_worse(&self) -> bool {
        self.pair().is_some_and(|[ours, own]| {
            ours.error.is_some() || ours.names.kept < own.names.kept || ours.files.kept < own.files.kept
        })
    }
}

impl Written {
    fn new(summary: Result<String>, needed: &[String], files: &[String]) -> Self {
        let (error, text) = (summary.as_ref().err().map(ToString::to_string), summary.unwrap_or_default());
        let present = HashSet::<_>::from_iter(names::names(&text));
        let (names, files) =
            (Share::of(needed, |name| present.contains(name)), Share::of(files, |name| text.contains(name)));
        Self { error, chars: chars(&text), names, files, text }
    }
}

impl Share {
    fn of(wanted: &[String], is_kept: impl Fn(&str) -> bool) -> Self {
        let missed = Vec::from_iter(wanted.iter().filter(|name| !is_kept(name)).cloned());
        Self { kept: wanted.len() - missed.len(), total: wanted.len(), missed }
    }

    pub fn sum<'a>(shares: impl Iterator<Item = &'a Self>) -> Self {
        shares.fold(Self::default(), |sum, it| Self { kept: sum.kept + it.kept, total: sum.total + it.total, ..sum })
    }
}
