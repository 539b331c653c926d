//! Describes tool calls, and decides which are worth mentioning in a summary.

use crate::contract::{ToolCall, ToolClass, ToolUse};
use crate::text::{clip, find};

const INSPECTING_PROGRAMS: &str = "ls cd cat grep rg head tail wc pwd echo nl which tree sleep sort uniq cut #";
const CHORES: &str = "git gh rm mkdir cp mv touch chmod date cat sed";
const LISTS_BRANCHES: [&str; 5] = ["-a", "-r", "-v", "-vv", "--show-current"];

#[derive(Clone, Copy)]
pub enum ToolAction<'a> {
    Read(&'a str),
    Change(&'a [String]),
    Run(&'a str),
    /// The call sends a message or a question, whose text follows as a message of its own.
    SendMessage,
    /// The call gives work to another agent, whose report is its result.
    Delegate,
    /// The call updates the plan, which recap lists itself.
    Plan,
    Other,
}

impl<'a> ToolAction<'a> {
    pub fn of(used: &'a ToolUse) -> Self {
        match (used.class, used.paths.as_slice(), &used.command) {
            (ToolClass::Write, paths @ [_, ..], _) => Self::Change(paths),
            (ToolClass::Question | ToolClass::Message, ..) => Self::SendMessage,
            (ToolClass::Plan, ..) => Self::Plan,
            (ToolClass::Delegate, ..) => Self::Delegate,
            (.., Some(command)) => Self::Run(command),
            (_, [path, ..], _) => Self::Read(path),
            _ => Self::Other,
        }
    }

    /// Describes the call in a few words. Two calls with the same description count as attempts at the same thing.
    pub fn describe(&self, call: &ToolCall) -> String {
        match self {
            Self::Read(path) => clip(&format!("{} {}", call.name, short_path(path)), 120),
            Self::Change(paths) => ToolAction::Read(&paths[0]).describe(call),
            Self::Run(command) if command.trim().contains('\n') => format!("`{} …`", clip(core_command(command), 120)),
            Self::Run(command) => format!("`{}`", clip(core_command(command), 120)),
            Self::SendMessage | Self::Delegate | Self::Plan | Self::Other => {
                clip(&format!("{} {}", call.name, call.arguments), 120)
            }
        }
    }
}

/// Strips a leading `cd`, trailing paging or redirection, and any further lines from a command.
pub fn core_command(command: &str) -> &str {
    let command = command.trim();
    let after_cd = command.starts_with("cd ").then(|| find(command, "&&")).flatten();
    let command = after_cd.map_or(command, |at| &command[at + "&&".len()..]);
    let noise = [" 2>&1", " | head", " | tail", "\n"].iter().filter_map(|noise| find(command, noise)).min();
    command[..noise.unwrap_or(command.len())].trim()
}

/// Whether a command only inspects things, so that neither it nor its failure is worth mentioning.
pub fn is_read_only(command: &str) -> bool {
    let steps = command.split(['\n', ';']).flat_map(|step| step.split("&&")).flat_map(|step| step.split(" | "));
    steps.map(str::trim).all(|step| {
        let mut words = step.split_whitespace();
        let has = |options: &[&str]| step.split_whitespace().any(|word| options.iter().any(|it| word.starts_with(it)));
        let writes = step.replace(">/dev/null", "").replace(">&", "").contains(" >");
        !writes
            && match words.next().unwrap_or("#") {
                "git" if step.starts_with("git branch") => words.skip(1).all(|it| LISTS_BRANCHES.contains(&it)),
                "git" => matches!(words.next(), Some("status" | "diff" | "log" | "show" | "grep")),
                "find" => !has(&["-delete", "-exec"]),
                "sed" => !has(&["-i", "--in-place"]),
                program => INSPECTING_PROGRAMS.split(' ').any(|known| known == program),
            }
    })
}

/// Returns the hash and the subject of each commit that `git commit` reports in `output`, as in `[main 9c41e7b] Fix it`.
pub fn commits(output: &str) -> impl Iterator<Item = (&str, &str)> {
    output.lines().take(400).filter_map(|line| {
        let (place, subject) = line.strip_prefix('[')?.split_once("] ")?;
        let (_, hash) = place.rsplit_once(' ')?;
        (hash.len() >= 7 && hash.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some((hash, subject))
    })
}

/// Returns the core of a command that the agent may need again, such as a build or a test. Returns `None` for file and
/// Git housekeeping and for one-off scripts.
pub fn reusable_command(command: &str) -> Option<&str> {
    let is_one_line = !command.trim().contains('\n');
    let command = core_command(command);
    let is_chore =
        |step: &str| is_read_only(step) || CHORES.split(' ').any(|it| step.split_whitespace().next() == Some(it));
    let is_bookkeeping = command.split("&&").all(is_chore) || command.contains(" --help");
    let is_whole = is_one_line && command.len() <= 100 && !command.contains(['`', '<', '"', '\'', '\\']);
    (is_whole && !is_bookkeeping).then_some(command)
}

/// Shortens a long path to its last folder and name. The host's list of identifiers keeps the whole path.
fn short_path(path: &str) -> String {
    let cut = path.rmatch_indices(['/', '\\']).nth(1).filter(|_| path.len() > 40);
    cut.map_or(path.into(), |(slash, _)| format!("…{}", &path[slash..]))
}

/// Returns the line of a failed call's output that says what went wrong.
pub fn error_line(output: &str) -> String {
    // Codex puts the exit code and timing before the command's output.
    let output = output.split_once("\nOutput:\n").map_or(output, |(_, printed)| printed);
    let first = || clip(output.lines().find(|line| line.contains(char::is_alphanumeric)).unwrap_or("no output"), 180);
    named_error(output).unwrap_or_else(first)
}

/// Returns the first line of `output` that names an error.
pub fn named_error(output: &str) -> Option<String> {
    let names_error = |line: &&str| {
        let line = line.to_lowercase().replace(" 0 failed", "").replace(" 0 errors", "");
        let mut words = line.split(|c: char| !c.is_alphanumeric() && c != '_');
        words.any(|word| {
            ["fail", "failed", "panic", "panicked", "denied", "cannot"].contains(&word)
                || word.ends_with("error")
                || word.ends_with("exception")
        }) || line.contains("not found")
    };
    output.lines().take(400).find(names_error).map(|line| clip(line, 180))
}

pub fn base_name(path: &str) -> &str {
    path.trim_end_matches('/').rsplit(['/', '\\']).next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{call, edit, run};

    #[test]
    fn a_call_is_described_by_its_path_or_command() {
        let cases = [
            (run("cd app && make 2>&1"), "`make`"),
            (edit("src/oven.rs"), "edit src/oven.rs"),
            (call("", ToolClass::Read, "/srv/projects/bakery/services/orders/src/oven.rs"), "read …/src/oven.rs"),
        ];
        for (message, expected) in cases {
            assert_eq!(
                Vec::from_iter(message.detailed().calls().map(|(call, action)| action.describe(call))),
                [expected]
            );
        }
    }

    #[test]
    fn the_core_of_a_command_has_no_cd_or_paging() {
        let cases = [
            ("cd app && make | tail -5", "make"),
            ("make | head", "make"),
            ("make && make check", "make && make check"),
            ("cd app", "cd app"),
            ("", ""),
        ];
        for (command, expected) in cases {
            assert_eq!(core_command(command), expected);
        }
    }

    #[test]
    fn commands_that_only_inspect_are_read_only() {
        for command in ["ls -l", "cd app && rg oven", "git diff", "cat a.txt", "sed -n 1p a.txt"] {
            assert!(is_read_only(command), "{command}");
        }
        for command in [
            "make",
            "git push",
            "cat a.txt > b.txt",
            "sed -i s/a/b/ a.txt",
            "echo x > f",
            "find . -delete",
            "lsof",
            "ls && make test",
            "git branch -D old",
            "sed --in-place s/a/b/ a.txt",
        ] {
            assert!(!is_read_only(command), "{command}");
        }
    }

    #[test]
    fn housekeeping_and_scripts_are_not_reusable() {
        assert_eq!(reusable_command("cd app && npm test | tail"), Some("npm test"));
        for command in [
            "",
            "git commit",
            "pwd && git remote -v",
            "make --help",
            "rm a.txt",
            "python -c 'print(1)'",
            "python <<END",
            &"make ".repeat(30),
        ] {
            assert_eq!(reusable_command(command), None, "{command}");
        }
    }

    #[test]
    fn the_error_line_is_the_first_that_names_a_failure() {
        let cases = [
            ("building\nERROR: no oven\nerror: again", "ERROR: no oven"),
            ("---\nexit 2\nbye", "exit 2"),
            ("a: 3 passed; 0 failed\nb: 1 failed", "b: 1 failed"),
            ("Failed in 2 s\nOutput:\nno oven", "no oven"),
            ("\n", "no output"),
        ];
        for (output, expected) in cases {
            assert_eq!(error_line(output), expected);
        }
    }

    #[test]
    fn a_base_name_follows_either_separator() {
        for path in ["oven", "src/oven", "src/oven/", r"C:\src\oven"] {
            assert_eq!(base_name(path), "oven");
        }
    }
}
