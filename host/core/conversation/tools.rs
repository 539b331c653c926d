//! What a tool call does. Plugins get this through `context`, and keep no table of their own.

use super::ToolCall;
use crate::json::raw::{Fields, Raw};
use crate::text::name_parts;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ToolClass {
    Read,
    Write,
    Shell,
    Plan,
    Question,
    Message,
    Delegate,
    Schedule,
    Other,
}

/// The tools of OpenClaw, pi, Claude Code, Codex, opencode, Cline and Anthropic's API, in lower case.
#[rustfmt::skip]
const NAMES: [(ToolClass, &[&str]); 8] = [
    (ToolClass::Read, &["read", "read_file", "notebookread", "view_image"]),
    (ToolClass::Write, &["write", "edit", "multiedit", "notebookedit", "write_file", "writefile", "edit_file", "editfile", "apply_diff", "insert_content", "apply_patch", "patch"]),
    (ToolClass::Shell, &["bash", "exec", "shell", "exec_command", "shell_command", "local_shell", "bash_code_execution"]),
    (ToolClass::Plan, &["todowrite", "todo_write", "taskcreate", "taskupdate", "tasklist", "update_plan", "progress_card"]),
    (ToolClass::Question, &["askuserquestion", "request_user_input", "ask_user", "question", "ask_followup_question"]),
    (ToolClass::Message, &["message", "heartbeat_respond", "attempt_completion", "plan_mode_respond", "act_mode_respond"]),
    (ToolClass::Delegate, &["task", "agent", "spawn_agent", "sessions_spawn", "sessions_send"]),
    (ToolClass::Schedule, &["cron", "automations", "croncreate"]),
];
/// A job's id or status lies within this many characters of the start or the end of a tool's output.
pub const STATUS_CHARS: usize = 600;
const WRITING_VERBS: [&str; 9] =
    ["write", "overwrite", "rewrite", "append", "edit", "editor", "patch", "create", "replace"];
const READING_VERBS: [&str; 5] = ["get", "list", "show", "view", "preview"];
/// A tool with one of these words in its name takes the path of a URL.
const WEB_WORDS: [&str; 5] = ["request", "http", "api", "url", "endpoint"];
const PATCH_HEADERS: [&str; 4] = ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "];

#[derive(Debug, Clone)]
pub struct ToolUse {
    pub class: ToolClass,
    /// The files that the call is about.
    pub paths: Vec<String>,
    /// The command line, if the class is [`ToolClass::Shell`].
    pub command: Option<String>,
}

pub fn named(name: &str) -> Option<ToolClass> {
    NAMES.iter().find(|(_, names)| names.iter().any(|known| known.eq_ignore_ascii_case(name))).map(|(class, _)| *class)
}

/// Whether one of the words that `name` is made of is among `words`. A "dispatch" is no "patch".
pub fn has_word(name: &str, words: &[&str]) -> bool {
    name_parts(name).any(|part| words.iter().any(|word| word.eq_ignore_ascii_case(part)))
}

impl ToolUse {
    /// Classifies a call. A tool that is not in the table is judged by its arguments and the words in its name.
    pub fn of(call: &ToolCall) -> Self {
        let fields = Fields::parse(&call.arguments).unwrap_or_default();
        let path = fields.first(&["path", "file_path", "filePath", "notebook_path"]).text();
        let mut paths = Vec::from_iter(path.filter(|path| !path.trim().is_empty()));
        let command = command(&fields);
        let name = &call.name;
        let class =
            named(name).unwrap_or_else(|| match (paths.is_empty() || has_word(name, &WEB_WORDS), command.as_deref()) {
                // Anthropic's editor tool also reads.
                (false, Some("view")) => ToolClass::Read,
                (false, _) if has_word(name, &WRITING_VERBS) && !has_word(name, &READING_VERBS) => ToolClass::Write,
                (_, Some(_)) => ToolClass::Shell,
                (false, _) if has_word(name, &["read"]) => ToolClass::Read,
                _ => ToolClass::Other,
            });
        let is_trial = class == ToolClass::Write && fields.first(&["dryRun", "dry_run"]).is_true();
        let class = if is_trial { ToolClass::Other } else { class };
        if class == ToolClass::Write && paths.is_empty() {
            let patch = Raw::parse(&call.arguments).ok().and_then(Raw::text);
            let patch = patch.or_else(|| fields.first(&["input", "patch", "patchText"]).text());
            paths = patched_files(&patch.unwrap_or_default());
        }
        Self { class, paths, command: command.filter(|_| class == ToolClass::Shell) }
    }
}

/// Codex writes a command as a list, such as `["bash", "-lc", "make"]`.
fn command(fields: &Fields) -> Option<String> {
    let command = fields.first(&["command", "cmd", "commands"]);
    let words: Vec<_> = command.items().into_iter().filter_map(Raw::text).collect();
    match words.as_slice() {
        [] => command.text(),
        [_, flag, script] if flag == "-lc" || flag == "-c" => Some(script.clone()),
        words => Some(words.join(" ")),
    }
}

fn patched_files(patch: &str) -> Vec<String> {
    let path =
        |line: &str| PATCH_HEADERS.iter().find_map(|header| line.strip_prefix(header)).map(|path| path.trim().into());
    patch.lines().filter_map(path).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    #[test]
    fn a_call_has_a_class_and_its_paths_or_command() {
        use ToolClass::*;
        let patch =
            "*** Begin Patch\n*** Add File: a.rs\n+*** Add File: no.rs\n*** Update File: b.rs\n*** Move to: c.rs";
        let cases = [
            ("Read", json!({ "file_path": "a.rs" }), Read, "a.rs"),
            ("read", json!({ "path": " " }), Read, ""),
            ("edit", json!({ "filePath": "a.rs" }), Write, "a.rs"),
            ("NotebookEdit", json!({ "notebook_path": "a.ipynb" }), Write, "a.ipynb"),
            ("apply_patch", json!(patch), Write, "a.rs b.rs c.rs"),
            ("apply_patch", json!({ "input": patch }), Write, "a.rs b.rs c.rs"),
            ("str_replace_based_edit_tool", json!({ "command": "view", "path": "a.py" }), Read, "a.py"),
            ("str_replace_based_edit_tool", json!({ "command": "create", "path": "a.py" }), Write, "a.py"),
            ("mcp__fs__read_text", json!({ "path": "a.md" }), Read, "a.md"),
            ("exec", json!({ "command": "make test" }), Shell, "make test"),
            ("shell", json!({ "command": ["bash", "-lc", "make test"] }), Shell, "make test"),
            ("shell", json!({ "command": ["git", "log", "-1"] }), Shell, "git log -1"),
            ("terminal", json!({ "cmd": "ls" }), Shell, "ls"),
            ("TodoWrite", json!({}), Plan, ""),
            ("AskUserQuestion", json!({}), Question, ""),
            ("message", json!({}), Message, ""),
            ("Task", json!({ "command": "review" }), Delegate, ""),
            ("cron", json!({}), Schedule, ""),
            ("create_issue", json!({ "title": "a.rs" }), Other, ""),
            ("dispatch_job", json!({ "path": "/v1/beds" }), Other, "/v1/beds"),
            ("http_patch", json!({ "path": "/v1/beds" }), Other, "/v1/beds"),
            ("get_edit_history", json!({ "path": "a" }), Other, "a"),
            ("edit_file", json!({ "path": "a", "dryRun": true }), Other, "a"),
            ("get_credit", json!({ "path": "a" }), Other, "a"),
            ("open_spreadsheet", json!({ "path": "a.csv" }), Other, "a.csv"),
            ("fsWriteFile", json!({ "path": "a.md" }), Write, "a.md"),
            ("list", json!({ "path": "src" }), Other, "src"),
            ("read_mail", json!([1]), Other, ""),
        ];
        for (name, arguments, class, subject) in cases {
            let used = ToolUse::of(&ToolCall::new("id", name, arguments.to_string()));
            let found = Vec::from_iter(used.paths.into_iter().chain(used.command)).join(" ");
            assert_eq!((used.class, found.as_str()), (class, subject), "{name} {arguments}");
        }
    }
}
