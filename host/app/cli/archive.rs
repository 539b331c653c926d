//! `recap archive`.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use recap_core::search::{excerpt, words};
use recap_core::text::{count, quoted};

use super::{GlobalOptions, terminal};
use crate::config::Config;
use crate::serve::proxy::is_named;
use crate::storage::archive::{Archive, Copied, Erased, Listed, Located, Origin};
use crate::storage::history::{Forgotten, HistoryStore};
use crate::storage::tokens::Tokens;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each conversation with its latest handle
    List {
        /// Show only the conversations of the token with this name
        #[arg(long, value_name = "NAME")]
        caller: Option<String>,
    },
    /// Search what the summaries of all conversations replaced
    Search {
        /// Words, a name, a path or a question
        #[arg(required = true)]
        words: Vec<String>,
        /// Search only the conversations of this agent, such as claude-code, or of the proxy with this name
        #[arg(long, value_name = "NAME")]
        agent: Option<String>,
        /// Search only the conversations of the token with this name
        #[arg(long, value_name = "NAME")]
        caller: Option<String>,
        /// How many results to print
        #[arg(long, value_name = "COUNT", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..=200))]
        limit: u16,
    },
    /// Erase a conversation with all of its spans and branches, and archive no more of it
    Forget {
        /// One of its handles, or the agent's id for the session. `recap archive list` shows both
        #[arg(value_name = "HANDLE|ID", required_unless_present = "caller")]
        name: Option<String>,
        /// Look only among the conversations of the token with this name. Without a handle or an id, erase them all
        #[arg(long, value_name = "NAME")]
        caller: Option<String>,
    },
    /// Copy an SQLite archive, with its handles, into the PostgreSQL database of recap.archive.url
    Copy {
        /// The archive's file. By default this machine's, whose history is then copied too
        file: Option<PathBuf>,
        /// Give all conversations to the token with this name, and copy no tokens
        #[arg(long, value_name = "NAME")]
        caller: Option<String>,
    },
}

pub fn run(command: Command, options: &GlobalOptions) -> anyhow::Result<()> {
    let config = options.config_of_all_agents()?;
    let archive = Archive::new(&config.archive)?;
    match command {
        Command::List { caller } => list(&archive, caller, &config, options),
        Command::Search { words, agent, caller, limit } => {
            let wanted = |its_agent: &str, its_caller: Option<&str>| {
                agent.as_ref().is_none_or(|name| is_named(its_agent, name))
                    && (caller.is_none() || its_caller == caller.as_deref())
            };
            let (matches, has_more) = archive.search_all(&words.join(" "), wanted, limit.into())?;
            if options.json {
                return terminal::print_json(&serde_json::json!({ "matches": matches, "hasMore": has_more }));
            }
            show_matches(&matches, has_more, &words.join(" "), &config)
        }
        Command::Forget { name, caller } => forget(&archive, (name.as_deref(), caller.as_deref()), &config, options),
        Command::Copy { file, caller } => copy(&archive, (file, caller.as_deref()), &config, options),
    }
}

fn show_matches(matches: &[Located], has_more: bool, query: &str, config: &Config) -> anyhow::Result<()> {
    if matches.is_empty() {
        return terminal::print(&format!(
            "No archived message has any of these words. The archive has only what recap's summaries replaced.{}",
            if_off(config)
        ));
    }
    for Located { handle, agent, caller, conversation, entry } in matches {
        let agent = terminal::agent_of(agent, caller.as_deref());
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

fn forget(
    archive: &Archive,
    (name, caller): (Option<&str>, Option<&str>),
    config: &Config,
    options: &GlobalOptions,
) -> anyhow::Result<()> {
    let Erased { conversations, spans, sessions, kept_with_same_id } = match name {
        Some(name) => archive.forget(name, caller)?,
        None => archive.forget_caller(known_caller(archive, caller.unwrap_or_default())?)?,
    };
    let forgotten = Forgotten { sessions: &sessions, caller: caller.filter(|_| name.is_none()) };
    HistoryStore::of(config)?.iter().try_for_each(|history| history.forget(&forgotten))?;
    if kept_with_same_id > 0 {
        let kept = count(kept_with_same_id, "conversation");
        terminal::warning(&format!(
            "the archive still has {kept} with the same id under another key or token. If that was yours too, \
             forget by the handle in `recap archive list`"
        ));
    }
    let erased = if name.is_some() { "a conversation".into() } else { count(conversations, "conversation") };
    let text = format!("Erased {erased} of {} from {}.", count(spans, "span"), archive.database);
    options.print(&serde_json::json!({ "spans": spans }), &text)?;
    if archive.database.is_shared() {
        terminal::note(
            "No query finds the text any more. PostgreSQL keeps its bytes in the tables' files until it reuses them, \
             and in its write-ahead log, its standbys and your backups.",
        );
    }
    Ok(())
}

/// A misspelt name must not pass for a caller who has nothing to erase.
fn known_caller<'a>(archive: &Archive, name: &'a str) -> anyhow::Result<&'a str> {
    let is_known = Tokens(archive.database.clone()).list()?.iter().any(|token| token.name == name);
    ensure!(
        is_known,
        "no token has ever had this name. `recap token list` shows the names, and `recap token add` makes one"
    );
    Ok(name)
}

fn copy(
    archive: &Archive,
    (file, caller): (Option<PathBuf>, Option<&str>),
    config: &Config,
    options: &GlobalOptions,
) -> anyhow::Result<()> {
    archive.database.shared()?;
    let caller = caller.map(|name| known_caller(archive, name)).transpose()?;
    let origin = match (caller, &file) {
        (Some(name), _) => Origin::Caller(name),
        (None, Some(_)) => Origin::OtherServer,
        (None, None) => Origin::ThisServer,
    };
    let history = HistoryStore::of(config)?.filter(|_| file.is_none());
    let file = file.or(config.archive.path.clone()).context("there is no home folder. Name the archive's file")?;
    let copied = archive.copy_from(&file, origin)?;
    let records = history.map_or(Ok(0), |history| history.copy_file(caller))?;
    let Copied { conversations, already_there, forgotten, diverged, tokens } = copied;
    let (conversations, history) = (count(conversations, "conversation"), count(records, "record"));
    let mut text = format!(
        "Copied {conversations}, {} and {history} of the history to {}.",
        count(tokens, "token"),
        archive.database
    );
    for (number, what) in [(already_there, "it has already"), (forgotten, "it has forgotten")] {
        text.extend((number > 0).then(|| format!(" Left out {} that {what}.", count(number, "conversation"))));
    }
    let mut json = serde_json::json!(copied);
    json["historyRecords"] = records.into();
    options.print(&json, &text)?;
    ensure!(
        diverged == 0,
        "{} went on in both places since an earlier copy. The later spans in {} were not copied, so keep that file",
        count(diverged, "conversation"),
        file.display()
    );
    terminal::note(&format!(
        "{} still holds all of that text, and `forget` no longer reaches it. Delete it once you are sure.",
        file.display()
    ));
    Ok(())
}

fn list(archive: &Archive, caller: Option<String>, config: &Config, options: &GlobalOptions) -> anyhow::Result<()> {
    let mut listed = archive.list()?;
    listed.retain(|it| caller.is_none() || it.caller == caller);
    if options.json {
        return terminal::print_json(&listed);
    }
    let mut rows =
        vec![["Handle", "Archived", "Agent", "Conversation", "Spans", "Starts with"].map(String::from).into()];
    for Listed { handle, archived_at, agent, caller, conversation, spans, opening } in listed {
        let agent = terminal::agent_of(&agent, caller.as_deref());
        rows.push(vec![handle, archived_at, agent, conversation.unwrap_or("-".into()), spans.to_string(), opening]);
    }
    if rows.len() > 1 {
        terminal::print(&terminal::table(&rows))?;
    }
    let conversations = count(rows.len() - 1, "conversation");
    let of_caller = caller.map_or(String::new(), |caller| format!(" of {caller}"));
    terminal::note(&format!("{} has {conversations}{of_caller}.{}", archive.database, if_off(config)));
    Ok(())
}

fn if_off(config: &Config) -> &'static str {
    if config.archive.is_enabled_for_any { "" } else { " The archive is off: recap.archive.enabled switches it on." }
}
