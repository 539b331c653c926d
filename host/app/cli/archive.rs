//! `recap archive`.

use recap_core::search::{excerpt, words};
use recap_core::text::{count, quoted};

use super::{GlobalOptions, terminal};
use crate::config::Config;
use crate::serve::proxy::at_proxy;
use crate::storage::archive::{Archive, Erased, Listed, Located};
use crate::storage::history;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each conversation with its latest handle
    List,
    /// Search what the summaries of all conversations replaced
    Search {
        /// Words, a name, a path or a question
        #[arg(required = true)]
        words: Vec<String>,
        /// Search only the conversations of this agent, such as claude-code, or of the proxy with this name
        #[arg(long, value_name = "NAME")]
        agent: Option<String>,
        /// How many results to print
        #[arg(long, value_name = "COUNT", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..=200))]
        limit: u16,
    },
    /// Erase a conversation with all of its spans and branches, and archive no more of it
    Forget {
        /// One of its handles, or the agent's id for the session. `recap archive list` shows both
        #[arg(value_name = "HANDLE|ID")]
        name: String,
    },
}

pub fn run(command: Command, options: &GlobalOptions) -> anyhow::Result<()> {
    let config = options.config_of_all_agents()?;
    let archive = Archive::new(&config.archive)?;
    match command {
        Command::List => list(&archive, &config, options),
        Command::Search { words, agent, limit } => {
            let at_proxy = at_proxy(agent.as_deref().unwrap_or_default());
            let agents = agent.as_deref().map(|name| [name, &at_proxy]);
            let (matches, has_more) = archive.search_all(&words.join(" "), agents, limit.into())?;
            if options.json {
                return terminal::print_json(&serde_json::json!({ "matches": matches, "hasMore": has_more }));
            }
            show_matches(&matches, has_more, &words.join(" "), &config)
        }
        Command::Forget { name } => forget(&archive, &name, &config, options),
    }
}

fn show_matches(matches: &[Located], has_more: bool, query: &str, config: &Config) -> anyhow::Result<()> {
    if matches.is_empty() {
        return terminal::print(&format!(
            "No archived message has any of these words. The archive has only what recap's summaries replaced.{}",
            if_off(config)
        ));
    }
    for Located { handle, agent, conversation, entry } in matches {
        let time = entry.time.clone().unwrap_or_else(|| format!("before {}", entry.archived_at));
        let place = format!("{agent}  {}  {}  {time}", conversation.as_deref().unwrap_or("-"), entry.speaker);
        terminal::print_styled(&place, &console::Style::new().bold())?;
        let text = quoted(&excerpt(&entry.text, place_of(query, &entry.text)));
        terminal::print(&format!("{text}\nrecap recall {handle} --entry {}\n", entry.entry_id))?;
    }
    let more = if has_more { " More entries have some of the words, which a higher --limit shows." } else { "" };
    terminal::note(&format!("The command under a match shows what was said around it.{more}"));
    Ok(())
}

/// Returns where `text` has the longest of the query's words that it has as it was typed.
fn place_of(query: &str, text: &str) -> usize {
    let text = text.to_ascii_lowercase();
    let found = words::of_query(query)
        .into_iter()
        .filter_map(|(word, _)| Some((word.len(), text.find(&word.to_ascii_lowercase())?)));
    found.max().map_or(0, |(_, at)| at)
}

fn forget(archive: &Archive, name: &str, config: &Config, options: &GlobalOptions) -> anyhow::Result<()> {
    let Erased { spans, sessions, kept_with_same_id } = archive.forget(name)?;
    config.history.iter().try_for_each(|path| history::forget(path, &sessions))?;
    if kept_with_same_id > 0 {
        let kept = count(kept_with_same_id, "conversation");
        terminal::warning(&format!(
            "the archive still has {kept} with the same id under another key. If that key was yours too, \
             forget by the handle in `recap archive list`"
        ));
    }
    let text = format!("Erased a conversation of {} from {}.", count(spans, "span"), archive.path.display());
    options.print(&serde_json::json!({ "spans": spans }), &text)
}

fn list(archive: &Archive, config: &Config, options: &GlobalOptions) -> anyhow::Result<()> {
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
    let conversations = count(rows.len() - 1, "conversation");
    terminal::note(&format!("{} has {conversations}.{}", archive.path.display(), if_off(config)));
    Ok(())
}

fn if_off(config: &Config) -> &'static str {
    if config.archive.is_enabled_for_any { "" } else { " The archive is off: recap.archive.enabled switches it on." }
}
