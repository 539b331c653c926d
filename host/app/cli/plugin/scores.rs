//! The tables of `recap eval` for a plugin in development, with what each save changed.

use anyhow::ensure;
use recap_sandbox::Plugin;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use crate::cli::terminal;
use crate::config::{EXTRACTIVE, Scope};
use crate::engine::pipeline::Recap;
use crate::eval::Trial;
use crate::eval::cases::{self, Case};
use crate::eval::replay::{Recording, Replay, Stretch, USUAL_PROMPT_TOKENS};
use crate::plugins::authoring::planner_cases;
use crate::storage::transcript::Transcript;

/// This column is hidden, because it differs in every run and the summary's own time is shown above.
const TIME_COLUMN: &str = "ms";

pub struct Scores {
    cases: Vec<Case>,
    last: LastRow,
}

/// What a planner would have cost.
pub struct Costs {
    recording: Recording,
    last: LastRow,
}

/// The plugin's last cells, each under its heading.
#[derive(Default)]
struct LastRow(Vec<(String, String)>);

impl Scores {
    pub fn on(transcript: &Transcript) -> anyhow::Result<Self> {
        Ok(Self { cases: cases::of(transcript)?, last: LastRow::default() })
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
        self.last.show(table)?;
        if let Some((label, error)) = failure {
            terminal::warning(&format!("on {label}, {error}"));
        }
        Ok(())
    }
}

impl Costs {
    /// Without a transcript, a longer sample than the providers' is replayed.
    pub fn on(transcript: Option<&Transcript>) -> anyhow::Result<Self> {
        let sample = || Recording {
            label: "the sample conversation".into(),
            scope: Scope::OPENCLAW,
            stretches: vec![Stretch { messages: planner_cases::sample(), ..Stretch::default() }],
            probes: Vec::new(),
        };
        Ok(Self { recording: transcript.map_or_else(|| Ok(sample()), Recording::of)?, last: LastRow::default() })
    }

    /// A planner that is a free provider too writes its own summaries.
    pub async fn show(&mut self, recap: &Recap, plugin: &Plugin, as_json: bool) -> anyhow::Result<()> {
        ensure!(self.recording.requests() > 0, "{} has no reply, so there is nothing to replay", self.recording.label);
        let provider =
            if plugin.is_provider && recap.setup().config.is_free(&plugin.id) { &plugin.id } else { EXTRACTIVE };
        let planners = std::slice::from_ref(&plugin.id);
        let replay = Replay { recap, planners, provider, prompt_tokens: USUAL_PROMPT_TOKENS as usize };
        let replays = replay.run(std::slice::from_ref(&self.recording)).await?;
        if as_json {
            return terminal::print(&serde_json::to_string(&replays)?);
        }
        self.last.show(replays.total.table())
    }
}

impl LastRow {
    /// Prints `table`, whose first row after the headings is the plugin's.
    fn show(&mut self, mut table: Vec<Vec<String>>) -> anyhow::Result<()> {
        let now: Vec<_> = table[0].iter().cloned().zip(table[1].iter().cloned()).collect();
        for ((heading, value), cell) in now.iter().zip(&mut table[1]) {
            if let Some((_, before)) = self.0.iter().find(|(other, before)| other == heading && before != value) {
                *cell = format!("{before} → {value}");
            }
        }
        self.0 = now;
        terminal::print(&format!("\n{}", terminal::table(&table)))
    }
}
