//! `recap archive`.

use super::{Options, terminal};
use crate::archive::{Archive, Listed};
use crate::base::text::count;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each conversation with its latest handle
    List,
    /// Erase a conversation, with all of its spans and branches
    Forget {
        /// Its handle, from its latest summary or from `recap archive list`
        handle: String,
    },
}

pub fn run(command: Command, options: &Options) -> anyhow::Result<()> {
    let config = options.config()?.archive;
    let archive = Archive::new(&config)?;
    let path = archive.path.display();
    if let Command::Forget { handle } = command {
        let spans = archive.forget(handle.parse()?)?;
        return match options.json {
            true => terminal::print_json(&serde_json::json!({ "spans": spans })),
            false => Ok(terminal::print(&format!("Erased a conversation of {} from {path}.", count(spans, "span")))?),
        };
    }
    let listed = archive.list()?;
    if options.json {
        return terminal::print_json(&listed);
    }
    let mut rows = vec![["Handle", "Archived", "Agent", "Spans", "Starts with"].map(String::from).into()];
    for Listed { handle, archived_at, agent, spans, opening } in listed {
        rows.push(vec![handle, archived_at, agent, spans.to_string(), opening]);
    }
    if rows.len() > 1 {
        terminal::print(&terminal::table(&rows))?;
    }
    let state = if config.is_enabled { "" } else { " The archive is off: recap.archive.enabled switches it on." };
    terminal::note(&format!("{path} has {}.{state}", count(rows.len() - 1, "conversation")));
    Ok(())
}
