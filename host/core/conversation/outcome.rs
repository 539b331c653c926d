//! Detects that a tool failed, where its format has no flag for that or its agent does not set the flag.

use std::sync::LazyLock;

use regex::Regex;

use super::tools::{ToolClass, ToolUse};
use super::{AgentKind, Agents, Message, ToolCall, ToolResult};
use crate::json::raw::Raw;
use crate::text::{head, pattern, tail};

/// Whether `output` shows that `call` did not do its job, though no flag may say so.
pub(super) fn has_failed(call: &ToolCall, output: &Message, agents: Agents) -> bool {
    let Some(result) = &output.tool_result else { return false };
    // These agents flag every failure, so an output that reads like one is only about one.
    let flags_failures = [AgentKind::ClaudeCode, AgentKind::Opencode].into_iter().any(|agent| agents.has(agent));
    if result.is_error || flags_failures {
        return result.is_error;
    }
    if let Some(code) = result.exit_code {
        return code != 0;
    }
    let used = ToolUse::of(call);
    match used.class {
        ToolClass::Shell if agents.has(AgentKind::Pi) => stated_exit_code(&output.text).is_some_and(|code| code != 0),
        ToolClass::Shell => reads_as_failure(&output.text),
        ToolClass::Write => by_structure(&output.text).unwrap_or_else(|| refuses_write(&output.text, &used.paths)),
        _ => false,
    }
}

/// Returns a command's exit code, from a field or from the line that its agent added to the output.
pub fn exit_code(result: &ToolResult, output: &str) -> Option<i64> {
    result.exit_code.or_else(|| stated_exit_code(output))
}

fn stated_exit_code(output: &str) -> Option<i64> {
    static FIRST: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^(?:Exit code:? |<returncode>|(?:(?:Chunk ID|Wall time): .*\n)+Process exited with code )(-?[0-9]+)")
    });
    static LAST: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?:^|\n)[(\[]?Command (?:exited with|finished with exit) code (-?[0-9]+)[)\]]?\s*$")
    });
    FIRST.captures(head(output, 200)).or_else(|| LAST.captures(tail(output, 100)))?[1].parse().ok()
}

/// A tool that writes reports in one line. Unless that opens with a success, any word of failure in it counts.
fn refuses_write(output: &str, paths: &[String]) -> bool {
    static SUCCESS: LazyLock<Regex> = LazyLock::new(|| {
        let verbs = "success|successfully|wrote|written|created|applied|saved|updated|edited|replaced|appended|ok|done";
        pattern(&format!(
            r"(?i-u)^(?:(?:the )?(?:file|content|changes?) (?:_ )?(?:was |were |has been )?)?(?:{verbs})\b"
        ))
    });
    static WORDS: LazyLock<Regex> = LazyLock::new(|| {
        let words = "error|errno|failed|denied|rejected|declined|aborted|cancell?ed|did not|no changes|matches|invalid|unable|cannot|can't|could not|couldn't|\
            not found|no such|does not exist|not allowed|not permitted|read-only|no space left|no replacement|\
            enoent|eacces|eperm|eisdir|erofs|enospc";
        pattern(&format!(r"(?i-u)(?:^|[ \[(<])(?:{words})(?:[ ,:\])>]|\.?$|\. )"))
    });
    let line = head(output.trim_start(), 500).lines().next().unwrap_or_default();
    let line = paths.iter().fold(line.to_owned(), |line, path| line.replace(path, "_"));
    let counted = line.replace(" 0 failed", "").replace(" 0 error", "").replace(" no error", "");
    !SUCCESS.is_match(&line) && (WORDS.is_match(&counted) || opens_as_failure(&line))
}

/// Judges any tool's output by its structure, or else by the words at its ends.
pub fn reads_as_failure(output: &str) -> bool {
    static ENDING: LazyLock<Regex> = LazyLock::new(|| {
        let code = r"exit(ed)?( with)?[ _]?(code|status)[ :=\x22]{1,4}[1-9]\d*[ .)\],\x22]*$";
        pattern(&format!(r"(?im-u){code}|\b[1-9]\d* failed\b|BUILD FAIL|^make(\[\d\])?: \*\*\* |^Traceback \(most"))
    });
    let by_words =
        || opens_as_failure(output) || ENDING.is_match(head(output, 100)) || ENDING.is_match(tail(output, 300));
    by_structure(output).unwrap_or_else(by_words)
}

fn opens_as_failure(output: &str) -> bool {
    static OPENING: LazyLock<Regex> = LazyLock::new(|| {
        let words = r"(?:error|traceback|fatal|errno \d+|enoent|eacces|permission denied|no such file)(?:[\s:,!\[\]\x22]|\.?$)|failed(?: [a-z]|: [^0]|[.!]?$)";
        let exception = r"[a-z.]+(?:error|exception): ";
        let shell = r"[\w/.-]+: (?:[^\n:]+: ){0,2}(?:command not found|permission denied|no such file or directory)";
        let refusal = "(?:exec_command|exec command|apply_patch|patch|write_stdin)(?: verification)? (?:failed|rejected)|\
            aborted by user|the user (?:denied|rejected) th|the tool execution failed|command timed out|the last command <";
        pattern(&format!(r"(?i)^[\s\[{{\x22]*(?:{words}|{exception}|{shell}|{refusal})"))
    });
    OPENING.is_match(head(output, 200))
}

fn by_structure(output: &str) -> Option<bool> {
    by_fields(output).or_else(|| by_header(output)).or_else(|| stated_exit_code(output).map(|code| code != 0))
}

fn by_fields(output: &str) -> Option<bool> {
    let fields = Raw::parse(output).ok().filter(|json| json.is_object())?.fields();
    let code = fields.first(&["exit_code", "exitCode", "returncode"]).number();
    let code = code.or(fields.get("metadata").get("exit_code").number());
    let error = fields.first(&["error", "is_error", "isError"]);
    let has_error = error.is_set() && !["false", "0", "\"\"", "[]", "{}"].contains(&error.compact().as_str());
    let is_unsuccessful = fields.first(&["success", "ok"]).json() == "false"
        || ["error", "failed", "denied"].contains(&fields.text("status").as_str());
    Some(has_error || is_unsuccessful || code.is_some_and(|code| code != 0.0))
}

/// Codex gives a command's exit code before its output.
fn by_header(output: &str) -> Option<bool> {
    let (header, _) = output.split_once("\nOutput:").filter(|(header, _)| header.contains("Wall time: "))?;
    let code =
        |line: &str| Some(line.strip_prefix("Process exited with code ").or(line.strip_prefix("Exit code: "))? != "0");
    Some(header.lines().find_map(code).unwrap_or(false))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    #[test]
    fn fields_and_headers_outrank_the_words_of_an_output() {
        let failures = [
            "Error: no such file",
            "Traceback (most recent call last):",
            "fatal: not a repository",
            "make stopped\nexited with code 2",
            "3 passed, 1 failed",
            "cc a.c\nmake: *** [all] Error 1",
            "The user rejected this command.",
            r#"{"exit_code":1}"#,
            r#"{"output":"","metadata":{"exit_code":2}}"#,
            r#"{"error":"no"}"#,
            r#"{"ok":false}"#,
            r#"{"status":"failed"}"#,
            "Wall time: 1s\nProcess exited with code 1\nOutput:\nfine",
        ];
        let successes = [
            "",
            "Errors are logged to a file.",
            "3 passed, 0 failed",
            "exit code 0",
            "error.log\napp.log",
            "Failed: 0, Passed: 12",
            "9c41e7b Return exit code 7 on a bad key",
            r#"{"error":null,"log":"1 failed"}"#,
            r#"{"isError":false,"exitCode":0}"#,
            "Exit code: 0\nWall time: 1s\nOutput:\nold log: 1 failed",
        ];
        assert_separates(reads_as_failure, &failures, &successes);
    }

    #[test]
    fn a_call_fails_on_what_its_agent_reports() {
        use AgentKind::*;
        let cases = [
            (Some(Openclaw), "exec", "No such sheet.\n\n(Command exited with code 3)", true),
            (None, "exec", "No such sheet.\n\n(Command exited with code 3)", true),
            (Some(Openclaw), "exec", "Error: this is a log.\nworker exited with code 3\ndone", false),
            (Some(ClaudeCode), "Bash", "Error: this is a log.", false),
            (Some(Codex), "exec_command", "exec_command failed for `rm a`: Rejected", true),
            (Some(Codex), "apply_patch", "patch rejected by user", true),
            (Some(Codex), "apply_patch", "Success. Updated the following files:\nM error.rs", false),
            (None, "bash", "bash: sheetctl: command not found", true),
            (None, "write_file", "[Errno 2] No such file or directory: 'logs/failed.txt'", true),
            (None, "write_file", "FileNotFoundError: logs", true),
            (None, "write_file", "Could not open logs/failed.txt", true),
            (None, "edit_file", "The old text was not found.", true),
            (None, "edit_file", "Tool execution was cancelled by the user.", true),
            (None, "edit_file", "No changes made: the text occurs 3 times.", true),
            (None, "edit_file", "<error>The old text is missing.</error>", true),
            (Some(Openclaw), "write", "Successfully wrote 1 byte to /home/a/build error log.md", false),
            (None, "edit_file", "File saved. Lint found 1 error", false),
            (None, "write_file", "Wrote 12 bytes to logs/failed.txt", false),
            (None, "write_file", "Saved /app/error.rs\nThere is 1 error in it.", false),
            (None, "read_file", "Error: this is the file's first line.", false),
        ];
        for (agent, name, output, expected) in cases {
            let messages = tool(name, json!({ "path": "logs/failed.txt", "command": "make" }), output);
            assert_eq!(
                has_failed(&messages[0].tool_calls[0], &messages[1], Agents::named(agent)),
                expected,
                "{output}"
            );
        }
    }
}
