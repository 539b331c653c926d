//! `recap recall`.

use std::path::{Path, PathBuf};

use anyhow::ensure;

use recap_core::compaction::recall::Handle;
use recap_core::text::{quoted, thousands};

use super::remote_recall::{RemoteRecall, ServerFlag};
use super::{GlobalOptions, terminal};
use crate::storage::archive::{Archive, Owners, RecallRequest};
use crate::storage::transcript::{Found, Transcript};

pub const USUAL_LIMIT: usize = 10;
const ENTRY_OR_WORDS: &str = "--entry prints one entry. Leave out the words, or --entry";

#[derive(clap::Args)]
pub struct Args {
    /// A transcript of OpenClaw, pi, Claude Code or Codex, or the handle at the start of a summary
    #[arg(value_name = "FILE|HANDLE")]
    file: PathBuf,
    /// Further transcripts, if any, and then the words to look for. Case is ignored. In a transcript, a message must have every word
    #[arg(required_unless_present = "entry")]
    query: Vec<String>,
    /// Print this entry instead. From the archive, its neighbours come with it
    #[arg(long, value_name = "ID")]
    entry: Option<String>,
    /// How many results to print. By default 10 from a file, and 5 from the archive
    #[arg(long, value_name = "COUNT")]
    limit: Option<usize>,
    #[command(flatten)]
    server: ServerFlag,
}

pub async fn run(args: Args, options: &GlobalOptions) -> anyhow::Result<()> {
    if let Some(handle) = args.file.to_str().filter(|text| Handle::is_meant_by(text) && !args.file.exists()) {
        ensure!(args.entry.is_none() || args.query.is_empty(), ENTRY_OR_WORDS);
        let (handle, query) = (handle.into(), Some(args.query.join(" ")));
        let question = RecallRequest { handle, query, entry: args.entry.into(), limit: args.limit, max_chars: None };
        if let Some(remote) = RemoteRecall::new(args.server)? {
            let answer = remote.ask(question).await?;
            return options.print(&answer, &answer.text);
        }
        let answer = Archive::new(&options.config()?.archive)?.recall(&question, Owners::All)?;
        return options.print(&answer, &answer.text);
    }
    ensure!(!args.server.is_set(), "a server reads no files. Give a handle, or leave out --url");
    // A word may name a file too, as `README.md` does, and the last one is always a word to look for.
    let candidates = &args.query[..args.query.len().saturating_sub(usize::from(args.entry.is_none()))];
    let more = candidates.iter().take_while(|word| word.contains(".jsonl") && Path::new(word).is_file()).count();
    let (more, words) = args.query.split_at(more);
    ensure!(args.entry.is_none() || words.is_empty(), ENTRY_OR_WORDS);
    let files = [args.file.as_path()].into_iter().chain(more.iter().map(Path::new));
    let transcripts = files.map(|file| options.open(file)).collect::<Result<Vec<_>, _>>()?;
    transcripts.iter().flat_map(Transcript::warnings).for_each(|warning| terminal::warning(&warning));
    let limit = args.limit.unwrap_or(USUAL_LIMIT);
    show(&Vec::from_iter(&transcripts), &words.join(" "), args.entry.as_deref(), limit, options.json)
}

pub fn show(
    transcripts: &[&Transcript],
    query: &str,
    entry: Option<&str>,
    limit: usize,
    as_json: bool,
) -> anyhow::Result<()> {
    let (found, total) = match entry {
        Some(id) => (vec![Transcript::recall_entry(transcripts, id)?], 1),
        None => Transcript::recall(transcripts, query, limit)?,
    };
    if as_json {
        return terminal::print_json(&serde_json::json!({ "total": total, "matches": found }));
    }
    for Found { entry_id, time, speaker, text, transcript } in &found {
        let place = if transcripts.len() > 1 { format!("  {transcript}") } else { String::new() };
        terminal::print_styled(
            &format!("{entry_id}  {speaker}  {}{place}", time.as_str().unwrap_or_default()),
            &console::Style::new().bold(),
        )?;
        terminal::print(&format!("{}\n", quoted(text)))?;
    }
    let mut is_compacted = false;
    for transcript in transcripts {
        let context = transcript.context()?;
        is_compacted |= context.boundary.is_some()
            || transcript.predecessor()?.is_some()
            || !transcript.stubs(&context)?.is_empty();
    }
    match total {
        0 if !is_compacted => {
            terminal::print("This conversation has not been compacted, so no message is out of view.")?
        }
        0 => {
            terminal::print("No message that was taken out of view has all of these words.")?;
            if let Some(word) = query.split(' ').find(|word| word.contains(".jsonl")) {
                terminal::note(&format!(
                    "{word} counted as a word. To search that file, check its path and put words after it."
                ));
            }
        }
        _ if entry.is_none() => {
            terminal::note(&format!("Shown: {} of {}. --entry ID prints one whole.", found.len(), thousands(total)))
        }
        _ => {}
    }
    Ok(())
}
