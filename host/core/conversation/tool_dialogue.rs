//! Words that a person or the agent said through a tool.

use serde_json::Value;

use super::envelopes::typed_in_cline;
use super::tools::{self, ToolClass};
use super::{AgentKind, Agents, Message, Role, ToolCall};
use crate::json::{self, list, string};
use crate::text::one_line;

const REJECTION: &str = "The user doesn't want to proceed with this tool use.";
const REJECTION_REASON: &str = "the user said:";
/// The tools through which Cline talks to a person, each with the argument that holds its words.
const CLINE_DIALOGUE: [(&str, &str); 4] = [
    ("attempt_completion", "result"),
    ("ask_followup_question", "question"),
    ("plan_mode_respond", "response"),
    ("act_mode_respond", "response"),
];
/// The results of these tools of Cline's have its own words around them, so no file or page can pose as feedback.
const CLINE_ACTIONS: [&str; 5] =
    ["execute_command", "write_to_file", "replace_in_file", "apply_diff", "browser_action"];
const OPTION_CHARS: usize = 200;

pub fn may_speak(call: &ToolCall) -> bool {
    matches!(tools::named(&call.name), Some(ToolClass::Question | ToolClass::Message))
}

/// Returns whether an agent may have put a person's words into an ordinary tool's `result`. A forgery counts too.
pub fn may_quote_person(result: &Message) -> bool {
    let of_claude_code = [REJECTION, "he user said:", "sent a new message while you"];
    let of_cline = ["<feedback>", "\"feedback\"", "<answer>", "<user_message>"];
    // opencode has the last one, and a rejection by any other agent is likely to say so too.
    let mut leads = of_claude_code.iter().chain(&of_cline).chain(&["he user rejected", "the following feedback:"]);
    leads.any(|lead| json::raw::mentions(&result.text, lead))
}

/// Returns what was said through `call`, judging by its result.
pub fn through(call: Option<&ToolCall>, result: &Message, agents: Agents) -> Vec<Message> {
    let Some(outcome) = &result.tool_result else { return Vec::new() };
    if let Some(said) =
        through_cline(call, &outcome.tool_name, &result.text).filter(|_| agents.may_have(AgentKind::Cline))
    {
        return said;
    }
    if outcome.is_error {
        return Vec::from_iter(objection(&outcome.tool_name, &result.text));
    }
    let Some(call) = call else { return Vec::new() };
    match tools::named(&call.name) {
        Some(ToolClass::Question) => answered(&call.arguments_object(), outcome.answers.as_deref(), &result.text),
        _ => Vec::from_iter(sent(&call.arguments_object())),
    }
}

/// Returns the agent's words and the person's reply, if `tool` is one of Cline's that can carry them.
fn through_cline(call: Option<&ToolCall>, tool: &str, output: &str) -> Option<Vec<Message>> {
    let argument = CLINE_DIALOGUE.iter().find(|(name, _)| *name == tool).map(|(_, argument)| *argument);
    // With native tools, Cline still starts a result with its header.
    let output = output.strip_prefix('[').and_then(|rest| rest.split_once("] Result:")).map_or(output, |it| it.1);
    if argument.is_none() {
        let words = CLINE_ACTIONS.contains(&tool).then(|| feedback_on_action(tool, output.trim_start()))??;
        return Some(vec![Message::new(Role::User, words)]);
    }
    let element = &output[output.find('<').unwrap_or(0)..];
    let said = call.zip(argument).map(|(call, argument)| {
        let arguments = call.arguments_object();
        let options = arguments["options"].as_str().map_or_else(|| arguments["options"].clone(), parse_or_null);
        Message::new(Role::Assistant, with_options(string(&arguments[argument]), list(&options).map(string)))
    });
    let reply = typed_in_cline(element).map(|(words, _)| Message::new(Role::User, words));
    Some(said.into_iter().chain(reply).filter(|message| !message.is_empty()).collect())
}

/// Returns what a person said when Cline asked to run a command or to change a file.
fn feedback_on_action(tool: &str, output: &str) -> Option<String> {
    const LEAD: &str = "provided the following feedback:";
    let output = output.rsplit_once("<environment_details>").map_or(output, |(result, _)| result).trim_end();
    if output.starts_with("{\"status\"") {
        return parse_or_null(output)["feedback"].as_str().map(String::from);
    }
    let at_start =
        output.split_once(LEAD).filter(|(lead, _)| lead.starts_with("The user ") && lead.lines().count() <= 2);
    // A finished command's own output comes last, and could imitate this.
    let ends_in_clines_words = tool != "execute_command" || output.starts_with("Command is still running");
    let at_end = output.rsplit_once(LEAD).filter(|_| ends_in_clines_words && output.ends_with("</feedback>"));
    typed_in_cline(at_start.or(at_end)?.1).map(|(words, _)| words.into())
}

fn parse_or_null(text: &str) -> Value {
    json::parse(text).unwrap_or_default()
}

/// Numbers the options under a question, since an answer such as "the last two" means nothing without them.
fn with_options<'a>(question: &str, options: impl Iterator<Item = &'a str>) -> String {
    (1..)
        .zip(options)
        .fold(question.into(), |text, (number, option)| format!("{text}\n{number}. {}", one_line(option, OPTION_CHARS)))
}

/// Returns a question with what its answer needs: the meaning of the one option that it names, or else all options.
fn question_for(answer: &str, asked: &Value) -> String {
    let question = string(&asked["question"]);
    let label = |option: &'_ Value| option["label"].as_str().unwrap_or(string(option)).to_owned();
    match list(&asked["options"]).find(|option| label(option) == answer).map(|option| string(&option["description"])) {
        Some("") => question.into(),
        Some(meaning) => format!("{question}\n- {answer}: {}", one_line(meaning, OPTION_CHARS)),
        None => with_options(question, Vec::from_iter(list(&asked["options"]).map(label)).iter().map(String::as_str)),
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
            messages.extend([
                Message::new(Role::Assistant, question_for(&answer, asked)),
                Message::new(Role::User, answer),
            ]);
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
