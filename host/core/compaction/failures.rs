//! The tool calls that failed and never succeeded later, tracked across compactions.

use foldhash::{HashMap, HashSet};

use super::frame::{FAILURES_HEADING, Section, defuse};
use super::{Previous, Span};
use crate::conversation::tools::ToolUse;
use crate::conversation::{ToolCall, ToolResult, outcome};
use crate::text::{chars, one_line};

const MAX_FAILURES: usize = 8;
const FAILURE_CHARS: usize = 240;
const COMMAND_CHARS: usize = 100;
/// A failure that is further back than this many calls no longer matters.
const MAX_CALLS: usize = 2000;
const COMMAND: &str = " (from `";
const EARLIER: &str = " (earlier)";

/// Returns the distinct failures that no later call resolved, newest first, then those of the previous summary.
pub fn find(span: &Span, previous: &Previous) -> Vec<String> {
    let mut calls = HashMap::default();
    let mut attempts = Vec::new();
    // Look twice as far back as needed, so that the oldest results still find their calls.
    let mut results = span.messages.iter().enumerate().filter(|(_, message)| message.tool_result.is_some());
    for message in &span.messages[results.nth_back(2 * MAX_CALLS).map_or(0, |(position, _)| position)..] {
        calls.extend(message.tool_calls.iter().map(|call| (&call.id, call)));
        attempts.extend(message.tool_result.as_ref().map(|result| (calls.remove(&result.call_id), result, message)));
    }
    let listed = previous.section(Section::Failures).lines();
    let listed: Vec<_> = listed.filter(|line| line.starts_with("- ") && !line.starts_with("- ...")).collect();
    // A call before the first failure cannot have resolved one.
    let first = attempts.iter().position(|(_, result, _)| result.is_error || !listed.is_empty());

    let (mut new, mut done) = (Vec::new(), HashSet::default());
    for (call, result, message) in attempts[first.unwrap_or(attempts.len())..].iter().rev().take(MAX_CALLS) {
        let call = call.map(|call| (call, ToolUse::of(call)));
        let jobs = call.as_ref().map_or(Vec::new(), |(call, used)| jobs(call, used));
        if !result.is_error {
            done.extend(jobs);
        } else if jobs.is_empty() || !jobs.iter().all(|job| done.contains(job)) {
            let command = call.as_ref().and_then(|(_, used)| used.command.as_deref());
            if !command.is_some_and(|command| found_nothing(command, result, &message.text)) {
                let path = call.as_ref().and_then(|(_, used)| used.paths.first());
                new.push(line(result, &message.text, command, path));
            }
        }
    }
    let is_made_good = |line: &str| {
        let command = line.strip_suffix("`)").and_then(|line| line.rsplit_once(COMMAND));
        command.is_some_and(|(_, command)| steps(command).all(|step| done.contains(&step)))
    };
    let earlier = listed.into_iter().rev().map(|line| line.trim_end_matches(EARLIER));
    let earlier = earlier.filter(|line| !is_made_good(line)).map(|line| format!("{line}{EARLIER}"));

    let mut seen = HashSet::default();
    new.into_iter().chain(earlier).filter(|line| seen.insert(line.trim_end_matches(EARLIER).to_owned())).collect()
}

pub fn render(all: &[String], max_chars: usize) -> String {
    let mut room = max_chars.saturating_sub(FAILURES_HEADING.len() + "\n- ...and 1000000 more".len());
    let fits = |line: &&String| room.checked_sub(chars(line) + 1).map(|left| room = left).is_some();
    let mut lines: Vec<_> = all.iter().filter(fits).take(MAX_FAILURES).cloned().collect();
    if lines.is_empty() {
        return String::new();
    }
    lines.reverse();
    if lines.len() < all.len() {
        lines.push(format!("- ...and {} more", all.len() - lines.len()));
    }
    format!("{FAILURES_HEADING}\n{}", lines.join("\n"))
}

/// A search that matches nothing exits with 1, which is an answer and not a failure.
fn found_nothing(command: &str, result: &ToolResult, output: &str) -> bool {
    let is_search =
        without_cd(command).split('|').any(|step| ["grep ", "rg "].iter().any(|it| step.trim().starts_with(it)));
    // Anything printed beside the agent's own lines came from a step that failed.
    let printed = output.split_once("\nOutput:").map_or(output, |(_, printed)| printed);
    let is_quiet = printed.lines().all(|line| ["", "0", "(no output)"].contains(&line.trim()) || line.contains("code"));
    is_search && is_quiet && outcome::exit_code(result, output) == Some(1)
}

fn line(result: &ToolResult, output: &str, command: Option<&str>, path: Option<&String>) -> String {
    let status = result.status.as_ref().map_or(String::new(), |status| format!(" ({status})"));
    let tool = one_line(&format!("{}{status}", result.tool_name), 100);
    // Codex puts a header with its own statistics before the output.
    let output = output.split_once("\nOutput:\n").map_or(output, |(_, printed)| printed);
    let output = if output.trim().is_empty() { "failed with no output" } else { output };
    let command = command.map_or(String::new(), |it| format!("{COMMAND}{}`)", one_line(without_cd(it), COMMAND_CHARS)));
    let output = one_line(output, FAILURE_CHARS);
    let path = path
        .filter(|path| !output.contains(*path))
        .map_or(String::new(), |it| format!(" (on {})", one_line(it, FAILURE_CHARS)));
    defuse(&format!("- {tool}: {output}{path}{command}"))
}

/// Returns keys for what a call tries to do. Two calls that differ only in details get the same keys.
fn jobs(call: &ToolCall, used: &ToolUse) -> Vec<String> {
    match &used.command {
        Some(command) => steps(command).collect(),
        None if used.paths.is_empty() => vec![call.name.clone()],
        None => used.paths.iter().map(|path| format!("{:?} {path}", used.class)).collect(),
    }
}

/// Returns the program and the first two operands of each step of a command.
fn steps(command: &str) -> impl Iterator<Item = String> {
    without_cd(command).lines().next().unwrap_or_default().split("&&").map(|step| {
        let words =
            step.split_whitespace().take_while(|word| !word.starts_with(['|', '>', '<']) && !word.starts_with("2>"));
        let words: Vec<_> = words.filter(|word| !word.starts_with('-')).take(3).collect();
        match words[..] {
            // A trial run puts nothing right.
            _ if [" --dry-run", " --help"].iter().any(|flag| step.contains(flag)) => step.trim().into(),
            // A conflict is put right by going on with a rebase, or by committing a merge.
            ["git", "merge", ..] => "git commit".into(),
            ["git", verb @ ("add" | "commit" | "rebase" | "cherry-pick"), ..] => format!("git {verb}"),
            _ => words.join(" "),
        }
    })
}

fn without_cd(command: &str) -> &str {
    let command = command.trim();
    command.strip_prefix("cd ").and_then(|rest| rest.split_once("&&")).map_or(command, |(_, rest)| rest.trim())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conversation::Message;
    use crate::fixtures::*;

    fn fails(command: &str, output: &str) -> Vec<Message> {
        failed_tool("bash", json!({ "command": command }), output)
    }

    fn works(command: &str) -> Vec<Message> {
        tool("bash", json!({ "command": command }), "ok")
    }

    #[test]
    fn a_failure_is_listed_until_the_same_job_succeeds() {
        let lint = || fails("npm run lint", "no");
        let listed = "- bash: no (from `npm run lint`)";
        let edit = || failed_tool("edit", json!({ "path": "a.rs" }), " ");
        let cases = [
            ([lint(), lint()], listed),
            ([works("npm run lint"), lint()], listed),
            ([lint(), works("npm run build")], listed),
            ([lint(), works("cd app && npm run build && npm run lint --fix | tail")], ""),
            ([edit(), tool("write", json!({ "path": "a.rs" }), "ok")], ""),
            ([edit(), tool("read", json!({ "path": "a.rs" }), "ok")], "- edit: failed with no output (on a.rs)"),
            ([fails("cat a | grep x", "Command exited with code 1"), vec![]], ""),
            ([fails("grep x a", "grep: no a, code 1"), vec![]], "- bash: grep: no a, code 1 (from `grep x a`)"),
            ([fails("cd a && make", "Wall time: 1s\nOutput:\nno\nrule"), vec![]], "- bash: no rule (from `make`)"),
        ];
        for (messages, expected) in cases {
            assert_eq!(find(&span(&messages), &Previous::default()).join("\n"), expected, "{messages:?}");
        }
        let mut previous = carrying(Section::Failures, listed);
        for _ in 0..2 {
            let found = find(&span(&[works("ls")]), &previous);
            assert_eq!(found, [format!("{listed} (earlier)")]);
            previous = carrying(Section::Failures, &render(&found, 500));
        }
        assert!(find(&span(&[works("npm run lint")]), &previous).is_empty());
    }

    #[test]
    fn a_failure_expires_after_two_thousand_calls() {
        let others = |count| vec![tool("f", json!({}), "ok"); count].concat();
        for (later_calls, listed) in [(1999, vec!["- bash: no rule (from `make docs`)"]), (2000, vec![])] {
            let messages = [others(2500), fails("make docs", "no rule"), others(later_calls)].concat();
            assert_eq!(find(&Span { messages, ..Span::default() }, &Previous::default()), listed);
        }
    }

    #[test]
    fn the_newest_failures_are_shown_and_the_rest_counted() {
        let all = Vec::from_iter((0..10).rev().map(|number| format!("- f: {number}")));
        assert_eq!(render(&all, 55), "## Tool Failures\n- f: 8\n- f: 9\n- ...and 8 more");
        assert_has(&render(&all, 5000), &["Failures\n- f: 2\n", "and 2 more"]);
        assert_eq!(render(&all, 20), "");
    }
}
