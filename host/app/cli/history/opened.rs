//! One compaction of the history: its summary, and what that left out.

use std::collections::BTreeMap;

use anyhow::bail;
use itertools::Itertools;
use recap_core::text::{count, one_line, quoted, thousands};
use serde::Serialize;
use serde_json::json;

use crate::cli::{GlobalOptions, terminal};
use crate::config::Config;
use crate::eval::statements::{Party, Said};
use crate::storage::archive::{Archive, ArchiveEntry, Replacement};
use crate::storage::history::{Archiving, Outcome, Record};

/// The terminal shows this much of what a message has lost. Its entry has the rest.
const EXCERPT_CHARS: usize = 300;

/// The sentences of one message that the summary does not quote.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Dropped<'a> {
    entry_id: &'a str,
    speaker: &'a str,
    text: String,
}

pub fn show(record: &Record, config: &Config, options: &GlobalOptions) -> anyhow::Result<()> {
    let stored = record.id.as_deref().map(|id| Archive::new(&config.archive)?.replacement(id)).transpose()?.flatten();
    let Some(Replacement { summary, handle, entries }) = stored else {
        bail!("{} {}", record.description(), why_not_stored(record));
    };
    let (said, mut dropped, mut others) = (Said::by(&summary), Vec::new(), BTreeMap::<_, usize>::new());
    for parts in entries.chunk_by(|earlier, later| later.is_part_after(earlier)) {
        let ArchiveEntry { entry_id, speaker, kind, origin, .. } = &parts[0];
        if !kind.is_dialogue() {
            *others.entry(if origin == "agent" { "Steps of the agent" } else { speaker }).or_default() += 1;
            continue;
        }
        let whole = String::from_iter(parts.iter().map(|part| part.text.as_str()));
        let text = said.lacking(&whole, if origin == "person" { Party::Person } else { Party::Agent }).join(" … ");
        dropped.extend((!text.is_empty()).then_some(Dropped { entry_id, speaker, text }));
    }
    if options.json {
        let handle = handle.to_string();
        let opened =
            json!({ "compaction": record, "handle": handle, "summary": summary, "dropped": dropped, "others": others });
        return terminal::print_json(&opened);
    }

    let heading = |text: &str| terminal::print_styled(&format!("\n{text}"), &console::Style::new().bold());
    let place = record.project.as_ref().map_or(String::new(), |project| format!(", in {project}"));
    terminal::print(&format!("{}{place}\n{}", record.agent, record.description()))?;
    heading("The summary")?;
    terminal::print(&quoted(&summary))?;
    heading(&match dropped.len() {
        0 => "The summary quotes all of the dialogue".into(),
        messages => format!("What it does not quote, from {}", count(messages, "message")),
    })?;
    for Dropped { entry_id, speaker, text } in &dropped {
        terminal::print(&format!("[entry {entry_id}] {speaker}\n{}", quoted(&one_line(text, EXCERPT_CHARS))))?;
    }
    if !others.is_empty() {
        heading("Also replaced")?;
        let rows = others.iter().map(|(kind, number)| vec![kind.to_string(), thousands(*number)]).collect_vec();
        terminal::print(&terminal::table(&rows))?;
    }
    let paraphrase = if dropped.is_empty() { "" } else { "The summary may say some of this in other words. " };
    terminal::note(&format!("\n{paraphrase}`recap recall {handle} WORDS` searches all that it replaced."));
    Ok(())
}

fn why_not_stored(record: &Record) -> &'static str {
    match record.archive {
        _ if record.outcome != Outcome::Compacted => "It has no summary to show",
        Some(Archiving::Forgotten | Archiving::Failed) => "It was not archived",
        Some(_) => "The archive does not have its summary. It may have been forgotten, or passed the archive's limits",
        None if record.agent == crate::engine::pipeline::COMMAND_LINE && record.project.is_some() => {
            "Its summary is in its transcript, where `recap context FILE` shows it"
        }
        None => "The archive did not keep its text. To keep that of later compactions, set recap.archive.enabled",
    }
}
