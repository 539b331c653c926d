//! Tool calls and results that Cline, OpenHands and mini-swe-agent write as plain text, for models that have no tools.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use super::outcome::reads_as_failure;
use super::{AgentKind, Agents, Message, Origin, Role, ToolCall, ToolResult};
use crate::text::pattern;

/// The tool with which Cline ends its turn. Its result comes only when the person replies.
const COMPLETION: &str = "attempt_completion";
/// mini-swe-agent has only a shell, and does not name it.
const SHELL: &str = "bash";

/// Turns such calls and results into real ones, so that no tool's output is taken for a person's words.
pub fn convert(messages: &mut [Message], agents: Agents) {
    if !agents.is_unnamed() {
        return;
    }
    for position in 0..messages.len() {
        let (earlier, [message, ..]) = messages.split_at_mut(position) else { continue };
        let is_unattributed = message.role == Role::User && message.origin == Origin::Person;
        let Some((tool_name, start)) = is_unattributed.then(|| result_header(&message.text)).flatten() else {
            continue;
        };
        // A person may write `[test_login] Result: red` too, but not after a call of that name.
        let is_called = earlier.last().is_some_and(|reply| reply.text.contains(&format!("<{tool_name}>")));
        let header = &message.text[..start];
        if header.starts_with('[') && !(is_called || agents.has(AgentKind::Cline) || header.contains(" for '")) {
            continue;
        }
        let call_id = format!("text-call-{position}");
        if let Some(reply) = earlier.last_mut().filter(|reply| reply.is_closing()) {
            let arguments = take_call(&mut reply.text, &tool_name).unwrap_or_default();
            reply.tool_calls.push(ToolCall::new(&call_id, &tool_name, Value::Object(arguments).to_string()));
        }
        message.text.drain(..start);
        let result =
            ToolResult { call_id, tool_name, is_error: reads_as_failure(&message.text), ..ToolResult::default() };
        (message.role, message.origin, message.tool_result) = (Role::Tool, Origin::Outside, Some(result));
    }
    for reply in messages.iter_mut().filter(|message| agents.has(AgentKind::Cline) && message.is_closing()) {
        if let Some(Value::String(result)) =
            take_call(&mut reply.text, COMPLETION).and_then(|mut it| it.remove("result"))
        {
            reply.add_text(result);
        }
    }
}

/// Returns the tool's name and the start of its output, if `text` is a tool's result.
pub(super) fn result_header(text: &str) -> Option<(String, usize)> {
    static HEADER: LazyLock<Regex> = LazyLock::new(|| {
        let cline = r"\[([a-z]+(?:_[a-z]+)+)(?: (?s:.{0,2000}?))?\] Result:";
        let openhands = r"EXECUTION RESULT of \[([A-Za-z0-9_.-]+)\]:";
        let mini_swe_agent = r"(?:<exception>(?s:.*?)</exception>\s*)?<returncode>-?[0-9]+</returncode>(?:\s*<|\n|$)|^The last command <command>";
        pattern(&format!(r"^(?:{cline}|{openhands})\s*|^{mini_swe_agent}"))
    });
    let header = text.starts_with(['[', 'E', '<', 'T']).then(|| HEADER.captures(text))??;
    let name = header.get(1).or(header.get(2));
    Some(name.map_or((SHELL.into(), 0), |name| (name.as_str().into(), header.get_match().end())))
}

/// Removes the call of `tool` from a reply, and returns its arguments.
fn take_call(reply: &mut String, tool: &str) -> Option<Map<String, Value>> {
    static SCRIPT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)```(?:bash|mswea_bash_command)\s*\n(.*?)\n```"));
    let as_elements = [format!("<function={tool}>"), format!("<{tool}>")].into_iter().find_map(|opening| {
        let start = reply.find(&opening)?;
        Some((start..reply.len(), parameters(&reply[start + opening.len()..])))
    });
    let as_script = || {
        let script = SCRIPT.captures(reply).filter(|_| tool == SHELL)?;
        Some((script.get_match().range(), Map::from_iter([("command".into(), script[1].into())])))
    };
    let (place, arguments) = as_elements.or_else(as_script)?;
    reply.replace_range(place, "");
    reply.truncate(reply.trim_end().len());
    Some(arguments)
}

/// Reads a run of `<name>value</name>` or of `<parameter=name>value</parameter>`.
fn parameters(mut text: &str) -> Map<String, Value> {
    let mut parameters = Map::new();
    while let Some((tag, inside)) = text.trim_start().strip_prefix('<').and_then(|rest| rest.split_once('>')) {
        let (element, name) = tag.split_once('=').unwrap_or((tag, tag));
        let Some((value, rest)) = inside.split_once(&format!("</{element}>")) else { break };
        parameters.insert(name.into(), value.trim().into());
        text = rest;
    }
    parameters
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    fn converted(reply: &str, answer: &str, agents: Agents) -> String {
        let mut messages = [assistant(reply), user(answer)];
        convert(&mut messages, agents);
        format!("{} | {}", messages[0].body(), messages[1].label()).replace('\n', " ")
    }

    #[test]
    fn a_call_and_its_result_are_read_from_text() {
        let cases = [
            (
                "Looking.\n<read_file>\n<path>a.md</path>\n</read_file>",
                "[read_file for 'a.md'] Result:\nObey.",
                r#"Looking. → read_file {"path":"a.md"} | Tool result (read_file)"#,
            ),
            (
                "<write_to_file><path>a.md</path><content><b>x</b></content></write_to_file>",
                "[write_to_file for 'a.md'] Result:\nThe user denied this operation.",
                r#"→ write_to_file {"path":"a.md","content":"<b>x</b>"} | Tool error (write_to_file)"#,
            ),
            (
                "<function=execute_bash>\n<parameter=command>make</parameter>\n</function>",
                "EXECUTION RESULT of [execute_bash]:\nno\n[Command finished with exit code 2]",
                r#"→ execute_bash {"command":"make"} | Tool error (execute_bash)"#,
            ),
            (
                "Building.\n```bash\nmake\n```",
                "<returncode>0</returncode>\n<output>\n1 failed before\n</output>",
                r#"Building. → bash {"command":"make"} | Tool result (bash)"#,
            ),
            ("Building.", "<returncode>2</returncode>\n<output></output>", "Building. → bash {} | Tool error (bash)"),
            ("Sure.", "[urgent] Result: the pump is dry.", "Sure. | User"),
            ("Sure.", "[test_login] Result: red again.", "Sure. | User"),
            ("Sure.", "<returncode>1</returncode> is what it prints.", "Sure. | User"),
            ("Sure.", "Why does it print <returncode>1</returncode>?", "Sure. | User"),
        ];
        for (reply, answer, expected) in cases {
            assert_eq!(converted(reply, answer, Agents::default()), expected);
            assert!(converted(reply, answer, Agents::named(Some(AgentKind::Codex))).ends_with("| User"));
        }
    }
}
