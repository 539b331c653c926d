//! `recap token`.

use secrecy::ExposeSecret;
use serde_json::json;

use super::{GlobalOptions, terminal};
use crate::os::local_minute;
use crate::storage::database::Database;
use crate::storage::tokens::{Issued, Tokens};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a token that opens only this caller's conversations, and print it
    Add {
        /// The caller's name. A later token with the same name opens the same conversations
        name: String,
    },
    /// Show the callers' names, and when their tokens were made and revoked
    List,
    /// Stop a caller's token on every server. Its conversations stay
    Revoke {
        /// The caller's name
        name: String,
    },
}

pub fn run(command: Command, options: &GlobalOptions) -> anyhow::Result<()> {
    let tokens = Tokens(Database::of(&options.config_of_all_agents()?.archive)?);
    match command {
        Command::Add { name } => {
            let token = tokens.add(&name)?;
            options.print(&json!({ "name": name, "token": token.expose_secret() }), token.expose_secret())?;
            terminal::note(&format!(
                "Give this token to {name}. It cannot be shown again: {} has only its hash.",
                tokens.0
            ));
            Ok(())
        }
        Command::List => list(&tokens, options),
        Command::Revoke { name } => {
            tokens.revoke(&name)?;
            let text = format!(
                "The token of {name} stops within five seconds. `recap archive forget --caller {name}` erases its conversations."
            );
            options.print(&json!({ "name": name }), &text)
        }
    }
}

fn list(tokens: &Tokens, options: &GlobalOptions) -> anyhow::Result<()> {
    let (all, time) = (tokens.list()?, |time| jiff::Timestamp::from_millisecond(time).unwrap_or_default());
    let utc = |milliseconds| format!("{:.0}", time(milliseconds));
    let as_json =
        |it: &Issued| json!({ "name": it.name, "createdAt": utc(it.created), "revokedAt": it.revoked.map(utc) });
    let local = |milliseconds| local_minute(time(milliseconds));
    let row = |it: &Issued| vec![it.name.clone(), local(it.created), it.revoked.map_or("-".into(), local)];
    let heading = ["Caller", "Made", "Revoked"].map(String::from).into();
    let text = match all.is_empty() {
        true => format!("{} has no named token. `recap token add NAME` makes one.", tokens.0),
        false => terminal::table(&Vec::from_iter([heading].into_iter().chain(all.iter().map(row)))),
    };
    options.print(&Vec::from_iter(all.iter().map(as_json)), &text)
}
