//! Detects a failure from a tool's output, since OpenAI's formats have no flag for one.

use std::sync::LazyLock;

use regex::Regex;

use crate::json::raw::Raw;
use crate::text::{head, pattern, tail};

pub fn reads_as_failure(output: &str) -> bool {
    static OPENING: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i-u)^[\s\[{\x22]*(error|traceback|fatal|failed)\b"));
    static ENDING: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?i-u)exit(ed)?( with)?[ _]?(code|status)[ :=\x22]{1,4}[1-9]|\b[1-9]\d* failed\b|BUILD FAIL")
    });
    let by_words = || {
        OPENING.is_match(head(output, 100)) || ENDING.is_match(head(output, 100)) || ENDING.is_match(tail(output, 300))
    };
    by_fields(output).or_else(|| by_header(output)).unwrap_or_else(by_words)
}

fn by_fields(output: &str) -> Option<bool> {
    let fields = Raw::parse(output).ok().filter(|json| json.is_object())?.fields();
    let code = fields.first(&["exit_code", "exitCode", "returncode"]).number();
    let code = code.or(fields.get("metadata").get("exit_code").number());
    let error = fields.first(&["error", "is_error", "isError"]);
    let has_error = error.is_set() && !["false", "0", "\"\"", "[]", "{}"].contains(&error.compact().as_str());
    let is_unsuccessful = fields.first(&["success", "ok"]).json() == "false"
        || ["error", "failed"].contains(&fields.text("status").as_str());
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
            r#"{"error":null,"log":"1 failed"}"#,
            r#"{"isError":false,"exitCode":0}"#,
            "Exit code: 0\nWall time: 1s\nOutput:\nold log: 1 failed",
        ];
        assert_separates(reads_as_failure, &failures, &successes);
    }
}
