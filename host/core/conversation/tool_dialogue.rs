//! Words that a person or the agent said through a tool.

use serde_json::Value;

use super::tools::{self, ToolClass};
use super::{Message, Role, ToolCall};
use crate::json::{self, list, string};

const REJECTION: &str = "The user doesn't want to proceed with this tool use.";
const REJECTION_REASON: &str = "the user said:";

pub fn may_speak(call: &ToolCall) -> bool {
    matches!(tools::named(&call.name), Some(ToolClass::Question | ToolClass::Message))
}

/// Returns what was said through `call`, judging by its result.
pub fn through(call: Option<&ToolCall>, result: &Message) -> Vec<Message> {
    let Some(outcome) = &result.tool_result else { return Vec::new() };
    if outcome.is_error {
        return Vec::from_iter(objection(&outcome.tool_name, &result.text));
    }
    let Some(call) = call else { return Vec::new() };
    match tools::named(&call.name) {
        Some(ToolClass::Question) => answered(&call.arguments_object(), outcome.answers.as_deref(), &result.text),
        _ => Vec::from_iter(sent(&call.arguments_object())),
    }
}

/// Returns why a person rejected a call in Claude Code. Any tool but its own, capitalized ones could forge this text.
fn objection(tool: &str, output: &str) -> Option<Message> {
    let (_, words) = output.strip_prefix(REJECTION)?.split_once(REJECTION_REASON)?;
    let words = words.split("<system-reminder>").next().unwrap_or(words).trim();
    tool.starts_with(char::is_uppercase).then(|| Message::new(Role::User, words))
}

fn sent(arguments: &Value) -> Option<Message> {
    let text = match (string(&arguments["action"]), arguments["notify"] == true) {
        ("send" | "reply" | "thread-reply", _) => arguments["message"].as_str()?,
        (_, true) => arguments["notificationText"].as_str()?,
        _ => return None,
    };
    let target = arguments["target"].as_str().map_or(String::new(), |target| format!("(to {target}) "));
    Some(Message::new(Role::Assistant, target + text.trim()))
}

/// Returns each answered question as the agent's message, followed by its answer as the person's.
fn answered(arguments: &Value, field: Option<&str>, output: &str) -> Vec<Message> {
    // OpenClaw puts a line for each answer before the JSON.
    let in_output = || json::parse(&output[output.find("\n{").filter(|_| !output.starts_with('{')).unwrap_or(0)..]);
    let mut answers = field.map_or_else(in_output, json::parse).unwrap_or_default();
    while answers["answers"].is_object() {
        answers = answers["answers"].take();
    }
    let mut messages = Vec::new();
    for asked in list(&arguments["questions"]) {
        let question = string(&asked["question"]);
        let given = answers.get(string(&asked["id"])).or(answers.get(question));
        let answer = given.map(choices).or_else(|| quoted_answer(question, output)).unwrap_or_default();
        if !answer.trim().is_empty() {
            messages.extend([Message::new(Role::Assistant, question), Message::new(Role::User, answer)]);
        }
    }
    messages
}

fn choices(answer: &Value) -> String {
    let answer = answer.get("answers").unwrap_or(answer);
    answer.as_str().map_or_else(|| list(answer).map(string).collect::<Vec<_>>().join(", "), String::from)
}

/// Finds an answer in Claude Code's `"Question"="Answer", "Question"="Answer". You can now continue`.
fn quoted_answer(question: &str, output: &str) -> Option<String> {
    let (_, rest) = output.split_once(&format!("\"{question}\"=\""))?;
    let before_next = rest.split_once("\"=\"").and_then(|(before, _)| before.rsplit_once("\", \""));
    before_next.or_else(|| rest.rsplit_once('"')).map(|(answer, _)| answer.into())
}
