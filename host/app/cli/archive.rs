//! `recap archive`.

use recap_core::text::count;

use super::{GlobalOptions, terminal};
use crate::storage::archive::{Archive, Erased, Listed};
use crate::storage::history;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each conversation with its latest handle
    List,
    /// Erase a conversation with all of its spans and branches, and archive no more of it
    Forget {
        /// One of its handles, or the agent's id for the session. `recap archive list` shows both
        #[arg(value_name = "HANDLE|ID")]
        name: String,
    },
}

pub fn run(command: Command, options: &GlobalOptions) -> anyhow::Result<()> {
    let config = options.config()?;
    let archive = Archive::new(&config.archive)?;
    let path = archive.path.display();
    if let Command::Forget { name } = command {
        let Erased { spans, sessions, kept_with_same_id } = archive.forget(&name)?;
        config.history.iter().try_for_each(|path| history::forget(path, &sessions))?;
        if kept_with_same_id > 0 {
            let kept = count(kept_with_same_id, "conversation");
            terminal::warning(&format!(
                "the archive still has {kept} with the same id under another key. If that key was yours too, \
                 forget by the handle in `recap archive list`"
            ));
        }
        let text = format!("Erased a conversation of {} from {path}.", count(spans, "span"));
        return options.print(&serde_json::json!({ "spans": spans }), &text);
    }
    let listed = archive.list()?;
    if options.json {
        return terminal::print_json(&listed);
    }
    let mut rows =
        vec![["Handle", "Archived", "Agent", "Conversation", "Spans", "Starts with"].map(String::from).into()];
    for Listed { handle, archived_at, agent, conversation, spans, opening } in listed {
        rows.push(vec![handle, archived_at, agent, conversation.unwrap_or("-".into()), spans.to_string(), opening]);
    }
    if rows.len() > 1 {
        terminal::print(&terminal::table(&rows))?;
    }
    let state = if config.archive.is_enabled_for_any {
        ""
    } else {
        " The archive is off: recap.archive.enabled switches it on."
    };
    terminal::note(&format!("{path} has {}.{state}", count(rows.len() - 1, "conversation")));
    Ok(())
}
