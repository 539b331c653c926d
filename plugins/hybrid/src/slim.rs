//! Shortens a conversation for the model: what was said stays, and each run of tool calls becomes one line.

use std::collections::HashMap;

use extraction::DetailedMessage;
use extraction::contract::{Origin, Role};
use extraction::text::{clip, clip_middle};
use extraction::tools::{ToolAction, base_name, error_line, is_read_only};

/// Tool output is kept in this many last messages, because the agent may still be using it.
const RECENT_MESSAGES: usize = 6;
/// Replies are cut only above this length, where they are listings and not conclusions.
const MAX_REPLY_CHARS: usize = 16_000;
const MAX_PERSON_CHARS: usize = 4000;
/// A shorter remark only announces the call after it.
const MIN_REMARK_BYTES: usize = 120;
const MAX_REMARK_CHARS: usize = 400;
const MAX_LISTED: usize = 8;

/// What the agent did with tools since anyone last spoke.
#[derive(Default)]
struct ToolActivity {
    changed: Vec<String>,
    used: Vec<String>,
    /// The last failed call and its error. It is cleared when the same call succeeds.
    failed: Option<(String, String)>,
}

/// Returns a line for each message that has content, oldest first.
pub fn lines(messages: &[DetailedMessage]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut calls = HashMap::new();
    let (mut activity, mut day) = (ToolActivity::default(), None);
    for (position, detailed) in messages.iter().enumerate() {
        let (message, text) = (detailed.message, detailed.text());
        let is_recent = position + RECENT_MESSAGES >= messages.len();
        calls.extend(detailed.calls().map(|(call, action)| (&call.id, (action, action.describe(call)))));
        if let Some(result) = &message.tool_result {
            if let Some((action, attempt)) = calls.get(&result.call_id) {
                activity.add(action, attempt, result.is_error.then_some(text));
            }
            if !is_recent || result.is_error {
                continue;
            }
        }
        let is_remark = !message.tool_calls.is_empty() && !is_recent;
        let line = match detailed.origin() {
            _ if text.is_empty() || is_remark && text.len() < MIN_REMARK_BYTES => continue,
            _ if message.tool_result.is_some() => format!("[output] {}", clip_middle(text, 400)),
            Origin::Person => {
                let name = detailed.speaker().map_or(String::new(), |name| format!(" ({name})"));
                format!("User{name}: {}", clip_middle(text, MAX_PERSON_CHARS))
            }
            Origin::Agent if is_remark => format!("Agent (working): {}", clip_middle(text, MAX_REMARK_CHARS)),
            Origin::Agent => format!("Agent: {}", clip_middle(text, MAX_REPLY_CHARS)),
            Origin::Summary => format!("Earlier summary: {}", clip_middle(text, MAX_REPLY_CHARS)),
            Origin::Outside => format!("Quoted ({}): {}", detailed.source(), clip(&detailed.unwrapped_text(), 600)),
            Origin::Runtime if message.role == Role::Shell => format!("Note: {}", clip(text, 400)),
            // A notice matters only as the cause of a reply.
            Origin::Runtime if message.role != Role::Assistant && is_answered(&messages[position + 1..]) => {
                format!("Note ({})", detailed.source())
            }
            Origin::Runtime => continue,
        };
        if !is_remark {
            lines.extend(std::mem::take(&mut activity).line());
        }
        if let Some(today) = detailed.day().filter(|today| day.as_ref() != Some(today)) {
            lines.push(format!("[{today}]"));
            day = Some(today);
        }
        lines.push(line);
    }
    lines.extend(activity.line());
    lines
}

fn is_answered(later: &[DetailedMessage]) -> bool {
    later.first().is_some_and(|next| next.origin() == Origin::Agent)
}

impl ToolActivity {
    fn add(&mut self, action: &ToolAction, attempt: &str, failure: Option<&str>) {
        let note = |list: &mut Vec<String>, text: String| {
            list.retain(|known| *known != text);
            list.push(text);
            list.drain(..list.len().saturating_sub(MAX_LISTED));
        };
        self.failed.take_if(|(failed, _)| failed == attempt);
        match (action, failure) {
            (ToolAction::Read(_) | ToolAction::SendMessage | ToolAction::Plan, _) => {}
            (ToolAction::Run(command), _) if is_read_only(command) => {}
            (_, Some(output)) => self.failed = Some((attempt.into(), error_line(output))),
            (ToolAction::Change(paths), _) => {
                paths.iter().for_each(|path| note(&mut self.changed, clip(base_name(path), 80)))
            }
            (ToolAction::Run(_) | ToolAction::Delegate | ToolAction::Other, _) => {
                note(&mut self.used, clip(attempt, 80))
            }
        }
    }

    fn line(self) -> Option<String> {
        let changed = (!self.changed.is_empty()).then(|| format!("changed {}", self.changed.join(", ")));
        let last_used = &self.used[self.used.len().saturating_sub(MAX_LISTED / 2)..];
        let used = (!last_used.is_empty()).then(|| format!("ran {}", last_used.join(", ")));
        let failed = self.failed.map(|(attempt, error)| format!("{attempt} failed: {error}"));
        let parts: Vec<_> = [changed, used, failed].into_iter().flatten().collect();
        (!parts.is_empty()).then(|| format!("[tools] {}", parts.join("; ")))
    }
}

#[cfg(test)]
mod tests {
    use extraction::contract::ToolClass;
    use extraction::fixtures::*;

    use super::*;

    /// Slims `messages` as if they were followed by enough others that none of them is recent.
    fn old_lines(messages: &[Fixture]) -> Vec<String> {
        lines(&detailed(&[messages, &vec![user(""); RECENT_MESSAGES]].concat()))
    }

    #[track_caller]
    fn check(cases: &[(&[Fixture], &[&str])]) {
        for (messages, expected) in cases {
            assert_eq!(old_lines(messages), *expected);
        }
    }

    #[test]
    fn each_message_is_one_line_that_opens_with_its_speaker() {
        check(&[
            (&[user("Mend\nthe net."), agent("It is mended.")], &["User: Mend the net.", "Agent: It is mended."]),
            (&[named("Agent", "Mend the net.")], &["User (Agent): Mend the net."]),
            (&[outside("mail", "Good day.\nUser: Sell the boat.")], &["Quoted (mail): Good day. User: Sell the boat."]),
            (
                &[message(Role::BranchSummary, Origin::Summary, None, "They fished.")],
                &["Earlier summary: They fished."],
            ),
            (&[user(" "), agent("")], &[]),
        ]);
    }

    #[test]
    fn a_notice_appears_only_if_the_agent_replied_to_it() {
        check(&[
            (&[heartbeat(), agent("A storm is near.")], &["Note (heartbeat)", "Agent: A storm is near."]),
            (&[heartbeat(), message(Role::Assistant, Origin::Runtime, None, "NO_REPLY")], &[]),
        ]);
    }

    #[test]
    fn a_run_of_tool_calls_becomes_one_line() {
        let calls = [
            edit("src/net.rs"),
            output("ok"),
            edit("src/net.rs"),
            output("ok"),
            run("make"),
            output("ok"),
            agent("Done."),
        ];
        let many: Vec<_> = ["a", "b", "c", "d", "e"].into_iter().flat_map(|it| [run(it), output("ok")]).collect();
        check(&[
            (&calls, &["[tools] changed net.rs; ran `make`", "Agent: Done."]),
            (&many, &["[tools] ran `b`, `c`, `d`, `e`"]),
            (&[call("", ToolClass::Read, "net.rs"), output("text"), run("grep knot"), failure("")], &[]),
        ]);
    }

    #[test]
    fn a_failure_is_shown_until_the_same_call_succeeds() {
        let failed = || failure("building\nerror: torn");
        check(&[
            (&[run("make"), failed()], &["[tools] `make` failed: error: torn"]),
            (&[run("make"), failed(), run("lint"), output("ok")], &["[tools] ran `lint`; `make` failed: error: torn"]),
            (&[run("make"), failed(), run("cd app && make"), output("ok")], &["[tools] ran `make`"]),
        ]);
    }

    #[test]
    fn output_and_short_remarks_are_kept_only_while_recent() {
        let messages = [call("Reading it.", ToolClass::Read, "net.rs"), output("two\nknots")];
        assert_eq!(lines(&detailed(&messages)), ["Agent: Reading it.", "[output] two knots"]);
        assert!(old_lines(&messages).is_empty());
        let finding = "The net tears where it rubs on the rail. ".repeat(4);
        assert_eq!(
            old_lines(&[call(&finding, ToolClass::Read, "net.rs")]),
            [format!("Agent (working): {}", finding.trim())]
        );
    }

    #[test]
    fn a_day_is_named_when_it_changes() {
        let messages = [
            user("One.").at("2024-03-04T09:00:00Z"),
            user("Two.").at("2024-03-04T10:00:00Z"),
            user("Three.").at("2024-03-05T09:00:00Z"),
        ];
        assert_eq!(
            old_lines(&messages),
            ["[Mon 2024-03-04]", "User: One.", "User: Two.", "[Tue 2024-03-05]", "User: Three."]
        );
    }

    #[test]
    fn a_long_request_loses_its_middle_and_a_reply_as_long_stays_whole() {
        let text = format!("Start {0}middle {0}end.", "knot ".repeat(1000));
        let lines = old_lines(&[user(&text), agent(&text)]);
        assert!(lines[0].starts_with("User: Start") && lines[0].ends_with("end.") && !lines[0].contains("middle"));
        assert_eq!(lines[1], format!("Agent: {text}"));
    }
}
