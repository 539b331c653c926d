//! `recap chat`.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use recap_core::text::{printable, thousands};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use tokio::signal::ctrl_c;

use super::terminal::{self, Spinner};
use super::{GlobalOptions, compact, recall};
use crate::config::Scope;
use crate::engine::pipeline::{Event, Recap};
use crate::engine::session::Session;
use crate::os::durable;
use crate::storage::transcript::new_path;

const HELP: &str = "\
/compact [focus]  summarize the conversation now
/status           show how full the window is
/recall WORDS     search what compaction took out of view; /recall --entry ID shows one whole
/new              start a fresh conversation
/quit             leave, as Ctrl-D does
Ctrl-C stops a reply or a compaction.";

#[derive(clap::Args)]
pub struct Args {
    /// The transcript to resume or start, by default a new one in ~/.recap/sessions
    file: Option<PathBuf>,
}

pub async fn run(args: Args, options: &GlobalOptions) -> anyhow::Result<()> {
    ensure!(!options.json, "a chat has no JSON form. `recap context FILE --json` prints the conversation");
    let recap = Recap::watching(options.source())?;
    show_notices(&recap, options.verbose);
    Spinner::follow(&recap);
    let in_home = || Some(new_path(&crate::config::recap_home()?.join("sessions")));
    let mut session =
        recap.session(args.file.or_else(in_home).context("there is no home folder. Name a file")?).await?;
    let mut editor = io::stdin().is_terminal().then(DefaultEditor::new).transpose()?;
    let is_interactive = editor.is_some();
    if is_interactive {
        terminal::note(&format!("The conversation is in {}. /help lists the commands.", session.path().display()));
    }

    let mut has_failed = false;
    while let Some(line) = next_line(&mut editor).await?.filter(|line| !["/quit", "/exit"].contains(&line.trim())) {
        let outcome = tokio::select! {
            biased;
            _ = ctrl_c() => {
                terminal::note("\nStopped.");
                Ok(())
            }
            outcome = handle_line(&line, &recap, &mut session) => outcome,
        };
        match outcome {
            Err(error) if terminal::is_closed_pipe(&error) => return Err(error),
            Err(error) => {
                terminal::error(&format!("{error:#}"));
                has_failed = true;
            }
            Ok(()) => {}
        }
    }
    terminal::note(&format!("To resume: recap chat {}", session.path().display()));
    ensure!(is_interactive || !has_failed, "not every line succeeded");
    Ok(())
}

/// Reads a line, or returns `None` at the end of the input.
async fn next_line(editor: &mut Option<DefaultEditor>) -> anyhow::Result<Option<String>> {
    let Some(editor) = editor else {
        let read = crate::os::blocking(|| io::stdin().lines().next().transpose());
        return tokio::select! {
            line = read => line.context("cannot read standard input"),
            _ = ctrl_c() => Ok(None),
        };
    };
    match tokio::task::block_in_place(|| editor.readline("> ")) {
        Ok(line) => {
            editor.add_history_entry(&line)?;
            Ok(Some(line))
        }
        Err(ReadlineError::Interrupted) => Ok(Some(String::new())),
        Err(ReadlineError::Eof) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

async fn handle_line(line: &str, recap: &Recap, session: &mut Session) -> anyhow::Result<()> {
    let is_command =
        |(word, _): &(&str, &str)| word.strip_prefix('/').is_some_and(|name| name.chars().all(char::is_alphabetic));
    let words = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    // A path such as /etc/hosts is a message.
    let Some((word, rest)) = Some(words).filter(is_command).map(|(word, rest)| (word, rest.trim())) else {
        return if line.trim().is_empty() { Ok(()) } else { converse(line, session).await };
    };
    match word {
        "/help" | "/status" | "/new" | "/quit" | "/exit" if !rest.is_empty() => bail!("{word} takes nothing after it"),
        "/help" => terminal::print(HELP)?,
        "/compact" => {
            let spinner = Spinner::start("compacting");
            let report = session.compact(Some(rest)).await?;
            drop(spinner);
            terminal::print(&match (&report.summarizer, &report.reason) {
                (Some(summarizer), _) => format!("Compacted by {summarizer}. Tokens: {}", compact::tokens(&report)),
                (None, reason) => format!("Nothing to gain: {}.", reason.as_deref().unwrap_or_default()),
            })?;
        }
        "/status" => {
            let status = session.status().await?;
            let (tokens, window) = (thousands(status.tokens), thousands(status.window));
            terminal::print(&format!(
                "Context: {tokens} of {window} tokens ({}%)\n🧹 Compactions: {}\nTranscript: {}",
                100 * status.tokens / status.window,
                status.compactions,
                session.path().display()
            ))?;
        }
        "/recall" => {
            let entry = rest.strip_prefix("--entry").map(str::trim);
            ensure!(entry != Some(""), "give an entry's id after --entry");
            let (query, entry) = (rest.to_owned(), entry.map(String::from));
            let show = move |transcript: &mut _| {
                recall::show(&[transcript], &query, entry.as_deref(), recall::USUAL_LIMIT, false)
            };
            session.transcript().with(show).await?;
        }
        "/new" => {
            *session = recap.session(new_path(durable::folder(session.path()))).await?;
            terminal::print(&format!("A new conversation starts in {}", session.path().display()))?;
        }
        _ => bail!("there is no command {word}. /help lists them; to send it as a message, put a space before it"),
    }
    Ok(())
}

async fn converse(text: &str, session: &mut Session) -> anyhow::Result<()> {
    let mut spinner = Some(Spinner::start(""));
    let reply = session.send(text, |piece| {
        spinner = None;
        let _ = write!(io::stdout(), "{}", printable(piece)).and_then(|()| io::stdout().flush());
    });
    let reply = reply.await;
    if spinner.take().is_none() {
        terminal::print("")?;
    }
    if reply?.cut_short {
        terminal::warning("the reply was cut short by the token limit");
    }
    Ok(())
}

fn show_notices(recap: &Recap, verbose: bool) {
    // The subscriber holds `recap`, which makes a reference cycle. That is harmless: it ends with the process.
    let current = recap.clone();
    recap.subscribe(move |event| {
        let notifies = || current.setup_for(&Scope::OPENCLAW).config.live.notify_user;
        let notice = match event {
            Event::AutoCompactionStarted { .. } if notifies() => "🧹 Compacting the conversation...".into(),
            Event::AutoCompactionEnded { completed: true, compactions } if verbose => {
                format!("🧹 Auto-compaction complete (count {compactions})")
            }
            Event::AutoCompactionEnded { completed: true, .. } if notifies() => "🧹 Compaction complete".into(),
            Event::AutoCompactionEnded { completed: false, .. } if notifies() => "🧹 Compaction incomplete".into(),
            _ => return,
        };
        let _ = terminal::print(&notice);
    });
}
