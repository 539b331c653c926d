//! The part of `recap eval` that asks a model, once the user has seen what that costs.

use anyhow::ensure;
use recap_core::conversation::Message;
use recap_core::text::{count, thousands};

use super::{Args, recordings};
use crate::cli::GlobalOptions;
use crate::cli::terminal::{self, Spinner};
use crate::eval::Trial;
use crate::eval::cases::{self, Case, MIN_SPAN_TOKENS};
use crate::eval::grader::{Cost, Grader};
use crate::eval::probe_sets::Probed;
use crate::os::durable;
use crate::storage::transcript::Transcript;

/// Returns the `cases` of `--probes`, or those of the set that `--write-probes` makes.
pub async fn probed_cases(
    mut cases: Vec<Case>,
    args: &Args,
    options: &GlobalOptions,
    trial: &Trial<'_>,
    grader: &Grader<'_>,
) -> anyhow::Result<Vec<Case>> {
    let mut set = Vec::new();
    if let Some(path) = &args.probes {
        let has_evidence = cases.iter().flat_map(|case| &case.probes).any(|probe| !probe.evidence.is_empty());
        ensure!(has_evidence || args.judge, "no probe in {} has evidence. Add some, or pass --judge", path.display());
    }
    if let Some(path) = &args.write_probes {
        ensure!(!path.exists(), "{0} exists. Score on it with --probes {0}, or choose another name", path.display());
        let folder = std::path::absolute(path)?.with_file_name("");
        ensure!(folder.is_dir(), "there is no folder {}. Make it, or choose another place", folder.display());
    }
    for file in &args.files {
        let Some(transcript) = recordings::open(file, options) else { continue };
        for (probed, case) in readable_spans(&transcript, options, grader).await? {
            set.push(probed);
            cases.push(case);
        }
    }

    let mut cost = Cost::default();
    for case in &cases {
        if args.write_probes.is_some() {
            cost.add_questions(case);
        }
        for _ in (0..trial.candidates(case).count()).filter(|_| args.judge) {
            cost.add_reading(case, trial.max_chars(case));
        }
    }
    if cost.requests > 0 {
        confirm(&cost, grader.0.model().await?.name(), args.yes)?;
    }

    let Some(path) = &args.write_probes else { return Ok(cases) };
    let _spinner = Spinner::start("writing probes");
    for (written, case) in cases.iter_mut().enumerate() {
        Spinner::say(&format!("writing probes on {}", case.label));
        case.probes = grader.write_probes(case).await?;
        set[written].probes.clone_from(&case.probes);
        // The set is saved after each paid request. It is private because it quotes the conversations.
        durable::replace(path, durable::Access::Private, &serde_json::to_vec_pretty(&set[..=written])?)?;
    }
    Ok(cases)
}

/// Returns a case with no probes for each stretch, with as much of its start as the model can read.
async fn readable_spans(
    transcript: &Transcript,
    options: &GlobalOptions,
    grader: &Grader<'_>,
) -> anyhow::Result<Vec<(Probed, Case)>> {
    let file = transcript.path();
    let mut spans = Vec::new();
    for (stretch, messages) in cases::stretches(transcript)?.iter().enumerate() {
        let span = &messages[..grader.readable(messages, &transcript.scope()).await?];
        let name = format!("{} part {}", cases::name(transcript), stretch + 1);
        let case = Case::in_part(name.clone(), transcript, stretch, span)?;
        if case.span().iter().map(Message::tokens).sum::<usize>() >= MIN_SPAN_TOKENS {
            let (file, session) = (std::path::absolute(file)?, options.session.clone());
            let probed = Probed { name, file, session, stretch, messages: Some(span.len()), ..Probed::default() };
            spans.push((probed, case));
        }
    }
    if spans.is_empty() {
        terminal::warning(&format!("{} is too short to write probes on, so it is left out", file.display()));
    }
    Ok(spans)
}

fn confirm(cost: &Cost, model: &str, is_accepted: bool) -> anyhow::Result<()> {
    terminal::note(&format!(
        "This sends {model} {} with about {} tokens of your conversations, and gets about {} back. \
         A summarizer that calls a model costs extra.",
        count(cost.requests, "request"),
        thousands(cost.input_tokens),
        thousands(cost.output_tokens),
    ));
    ensure!(is_accepted || terminal::confirm()?, "nothing was sent. Pass --yes to accept that cost");
    Ok(())
}

pub fn show_usage(grader: &Grader) {
    let usage = grader.0.usage();
    if let Some(model) = usage.model {
        let (requests, tokens) = (count(usage.calls, "request"), thousands(usage.input_tokens + usage.output_tokens));
        terminal::note(&format!("The probes took {requests} and {tokens} tokens of {model}."));
    }
}
