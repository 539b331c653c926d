//! `recap recall`.

use std::path::PathBuf;

use recap_core::compaction::recall::Handle;
use recap_core::text::{quoted, thousands};

use super::{GlobalOptions, terminal};
use crate::storage::archive::{Archive, RecallRequest};
use crate::storage::transcript::{Found, Transcript};

pub const USUAL_LIMIT: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// A transcript of OpenClaw, pi, Claude Code or Codex, or the handle at the start of a summary
    #[arg(value_name = "FILE|HANDLE")]
    file: PathBuf,
    /// Words to look for, in any case. In a file, a message must have them all
    #[arg(required_unless_present = "entry")]
    query: Vec<String>,
    /// Print this entry instead. From the archive, its neighbours come with it
    #[arg(long, value_name = "ID", conflicts_with = "query")]
    entry: Option<String>,
    /// How many results to print. By default 10 from a file, and 5 from the archive
    #[arg(long, value_name = "COUNT")]
    limit: Option<usize>,
}

pub fn run(args: Args, options: &GlobalOptions) -> anyhow::Result<()> {
    if let Some(handle) = args.file.to_str().filter(|text| Handle::is_meant_by(text) && !args.file.exists()) {
        let (handle, query) = (handle.into(), Some(args.query.join(" ")));
        let question = RecallRequest { handle, query, entry: args.entry.into(), limit: args.limit, max_chars: None };
        let answer = Archive::new(&options.config()?.archive)?.recall(&question)?;
        return options.print(&answer, &answer.text);
    }
    let transcript = options.open(&args.file)?;
    transcript.warnings().iter().for_each(|warning| terminal::warning(warning));
    show(&transcript, &args.query.join(" "), args.entry.as_deref(), args.limit.unwrap_or(USUAL_LIMIT), options.json)
}

pub fn show(
    transcript: &Transcript,
    query: &str,
    entry: Option<&str>,
    limit: usize,
    as_json: bool,
) -> anyhow::Result<()> {
    let (found, total) = match entry {
        Some(id) => (vec![transcript.recall_entry(id)?], 1),
        None => transcript.recall(query, limit)?,
    };
    if as_json {
        return terminal::print_json(&serde_json::json!({ "total": total, "matches": found }));
    }
    for Found { entry_id, time, speaker, text, .. } in &found {
        terminal::print_styled(
            &format!("{entry_id}  {speaker}  {}", time.as_str().unwrap_or_default()),
            &console::Style::new().bold(),
        )?;
        terminal::print(&format!("{}\n", quoted(text)))?;
    }
    match total {
        0 if transcript.context()?.boundary.is_none() && transcript.predecessor()?.is_none() => {
            terminal::print("This conversation has not been compacted, so no message is out of view.")?
        }
        0 => terminal::print("No message that was taken out of view has all of these words.")?,
        _ if entry.is_none() => {
            terminal::note(&format!("Shown: {} of {}. --entry ID prints one whole.", found.len(), thousands(total)))
        }
        _ => {}
    }
    Ok(())
}
