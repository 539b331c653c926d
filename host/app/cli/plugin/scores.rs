//! The table of `recap eval` for a provider in development, with what each save changed.

use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use crate::cli::terminal;
use crate::engine::pipeline::Recap;
use crate::eval::Trial;
use crate::eval::cases::{self, Case};
use crate::storage::transcript::Transcript;

/// This column is hidden, because it differs in every run and the summary's own time is shown above.
const TIME_COLUMN: &str = "ms";

pub struct Scores {
    cases: Vec<Case>,
    /// The provider's last cells, each under its heading.
    last: Vec<(String, String)>,
}

impl Scores {
    pub fn on(transcript: &Transcript) -> anyhow::Result<Self> {
        Ok(Self { cases: cases::of(transcript)?, last: Vec::new() })
    }

    pub async fn show(&mut self, recap: &Recap, id: &str) -> anyhow::Result<()> {
        if self.cases.is_empty() {
            terminal::note("The conversation is too short for scores.");
            return Ok(());
        }
        let summarizers = [id.to_owned()];
        let trial = Trial { recap, summarizers: &summarizers, max_chars: None, steps: 1, grader: None };
        // Logging is off, because the provider's log has already been shown.
        let evaluation = trial.run(&self.cases).with_subscriber(NoSubscriber::new()).await?;
        let failure = evaluation.cases.iter().find_map(|case| Some((&case.label, case.results[0].error.as_ref()?)));
        let mut table = evaluation.table();
        if let Some(column) = table[0].iter().position(|heading| heading == TIME_COLUMN) {
            table.iter_mut().for_each(|row| _ = row.remove(column));
        }
        let now: Vec<_> = table[0].iter().cloned().zip(table[1].iter().cloned()).collect();
        for ((heading, value), cell) in now.iter().zip(&mut table[1]) {
            if let Some((_, before)) = self.last.iter().find(|(other, before)| other == heading && before != value) {
                *cell = format!("{before} → {value}");
            }
        }
        self.last = now;
        terminal::print(&format!("\n{}", terminal::table(&table)))?;
        if let Some((label, error)) = failure {
            terminal::warning(&format!("on {label}, {error}"));
        }
        Ok(())
    }
}
