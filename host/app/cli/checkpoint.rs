//! `recap checkpoint`.

use std::path::PathBuf;

use anyhow::Context;
use serde_json::{Value, json};

use super::{GlobalOptions, terminal};
use crate::os::durable;
use crate::storage::transcript::{Checkpoint, new_path};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the state before each compaction, in rotated transcripts too
    List {
        /// An OpenClaw or pi transcript
        file: PathBuf,
    },
    /// Write one of those states to a new transcript
    Restore {
        /// An OpenClaw or pi transcript
        file: PathBuf,
        /// The checkpoint's number or entry id
        checkpoint: String,
        /// The new file, by default beside the transcript
        #[arg(long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

pub fn run(command: Command, options: &GlobalOptions) -> anyhow::Result<()> {
    let (Command::List { file } | Command::Restore { file, .. }) = &command;
    let transcript = options.open(file)?;
    transcript.rotation_notice().iter().for_each(|notice| terminal::warning(notice));
    let checkpoints = transcript.checkpoints()?;
    let Command::Restore { checkpoint: wanted, output, .. } = &command else {
        return if options.json { terminal::print_json(&checkpoints) } else { print(&checkpoints) };
    };
    let by_number = checkpoints.iter().find(|it| it.number.to_string() == *wanted);
    let checkpoint = by_number.or_else(|| checkpoints.iter().find(|it| it.entry_id == *wanted));
    let checkpoint = checkpoint.with_context(|| {
        format!("there is no checkpoint {wanted}. `recap checkpoint list {}` shows them", file.display())
    })?;
    let output = output.clone().unwrap_or_else(|| new_path(durable::folder(file)));
    transcript.restore(checkpoint, &output)?;
    let output = output.display().to_string();
    if !transcript.is_file() {
        terminal::warning(&format!(
            "OpenClaw's database is unchanged, and the gateway will not use {output}. `recap chat` carries on from it"
        ));
    }
    let text = format!("Checkpoint {} is restored in {output}", checkpoint.number);
    options.print(&json!({ "checkpoint": checkpoint, "transcript": output }), &text)
}

fn print(checkpoints: &[Checkpoint]) -> anyhow::Result<()> {
    if checkpoints.is_empty() {
        return terminal::print("There are no checkpoints: the conversation was never compacted.");
    }
    let cell = |value: &Value| match value {
        Value::Null => "-".into(),
        value => value.as_str().map_or_else(|| value.to_string(), String::from),
    };
    let row = |it: &Checkpoint| {
        let described = [&it.time, &it.tokens_before, &it.trigger, &it.summarizer].map(cell);
        [&[it.number.to_string(), it.entry_id.clone()], &described[..], std::slice::from_ref(&it.transcript)].concat()
    };
    let heading = ["#", "ENTRY", "TIME", "TOKENS", "TRIGGER", "SUMMARIZER", "FILE"].map(String::from).to_vec();
    terminal::print(&terminal::table(&[heading].into_iter().chain(checkpoints.iter().map(row)).collect::<Vec<_>>()))
}
