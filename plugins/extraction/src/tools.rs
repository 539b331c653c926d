//! What a tool call did, as far as its name and arguments tell.

use serde::Deserialize;

use crate::contract::ToolCall;
use crate::prose::clip;

pub enum Action {
    Read(String),
    Change(String),
    Run(String),
    Other,
}

#[derive(Default, Deserialize)]
struct Arguments {
    #[serde(alias = "file_path", alias = "filePath")]
    path: Option<String>,
    #[serde(alias = "cmd")]
    command: Option<String>,
}

impl Action {
    pub fn of(call: &ToolCall) -> Self {
        let arguments: Arguments = serde_json::from_str(&call.arguments).unwrap_or_default();
        let name = call.name.to_lowercase();
        let changes = ["write", "edit", "patch", "create", "replace"].iter().any(|verb| name.contains(verb));
        match arguments {
            // Anthropic's editor tool also reads.
            Arguments { path: Some(path), command: Some(command) } if command == "view" => Self::Read(path),
            Arguments { path: Some(path), .. } if changes => Self::Change(path),
            Arguments { command: Some(command), .. } => Self::Run(command),
            Arguments { path: Some(path), .. } => Self::Read(path),
            _ => Self::Other,
        }
    }

    pub fn path(&self) -> Option<&str> {
        match self {
            Self::Read(path) | Self::Change(path) => Some(path),
            Self::Run(_) | Self::Other => None,
        }
    }

    /// The call in a few words. Two calls that read the same are attempts at the same thing.
    pub fn describe(&self, call: &ToolCall) -> String {
        match self {
            Self::Read(path) | Self::Change(path) => clip(&format!("{} {}", call.name, short_path(path)), 120),
            Self::Run(command) => format!("`{}`", clip(essential(command), 120)),
            Self::Other => clip(&format!("{} {}", call.name, call.arguments), 120),
        }
    }
}

/// A command without the change of folder before it and the paging after it.
pub fn essential(command: &str) -> &str {
    let command = command.trim();
    let command = command.strip_prefix("cd ").and_then(|rest| rest.split_once("&&")).map_or(command, |(_, rest)| rest);
    let noise = [" 2>&1", " | head", " | tail", "\n"].iter().filter_map(|noise| command.find(noise)).min();
    command[..noise.unwrap_or(command.len())].trim()
}

/// Whether a command only looks around, so that neither it nor its failure is news.
pub fn only_looks(command: &str) -> bool {
    let mut words = essential(command).split_whitespace();
    match words.next().unwrap_or_default() {
        "git" => matches!(words.next(), Some("status" | "diff" | "log" | "show" | "branch" | "grep")),
        "cat" => !command.contains('>'),
        "sed" => !command.contains(" -i"),
        program => {
            ["ls", "grep", "rg", "find", "head", "tail", "wc", "pwd", "echo", "nl", "which", "tree", "sleep", "#"]
                .contains(&program)
        }
    }
}

/// Whether a command builds or tests, unlike the bookkeeping around that.
pub fn is_worth_repeating(command: &str) -> bool {
    let program = essential(command).split_whitespace().next().unwrap_or_default();
    !["git", "rm", "mkdir", "cp", "mv", "touch", "chmod", "date", "cat", "sed", "cd"].contains(&program)
}

/// Whether `command` does the job that `failed` tried first, perhaps with other options. A backtick ends `failed`.
pub fn redoes(command: &str, failed: &str) -> bool {
    fn job(step: &str) -> Vec<&str> {
        let mut words = step.split_whitespace();
        let program = words.next().into_iter();
        program
            .chain(
                words
                    .take_while(|word| !word.starts_with(['"', '\'', '|']))
                    .filter(|word| !word.starts_with('-'))
                    .take(2),
            )
            .collect()
    }
    let tried = job(failed.split(['`', '&']).next().unwrap_or_default());
    command.split("&&").any(|step| job(essential(step)) == tried)
}

/// The last folder and the name. The identifiers have the whole path.
pub fn short_path(path: &str) -> &str {
    path.rmatch_indices('/').nth(1).filter(|_| path.len() > 40).map_or(path, |(slash, _)| &path[slash + 1..])
}

/// The line of a failure's output that says what went wrong.
pub fn cause(output: &str) -> String {
    let lines = || output.lines().filter(|line| line.chars().any(char::is_alphanumeric));
    let tells = |line: &&str| {
        let line = line.to_lowercase();
        ["error", "fail", "panic", "denied", "not found", "cannot", "exception"].iter().any(|word| line.contains(word))
    };
    clip(lines().take(400).find(tells).or_else(|| lines().next()).unwrap_or("no output"), 180)
}
