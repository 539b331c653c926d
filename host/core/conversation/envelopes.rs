//! What agents put around a person's words to say who sent them, and when.

use std::sync::LazyLock;

use jiff::civil::DateTime;
use regex::Regex;
use serde_json::Value;

use super::markers::{ANYWHERE, CHANNEL_CONTEXT, LEADING, Marker, SETTING_COMMANDS};
use super::{AgentKind, Agents, Origin, text_tools};
use crate::json::{self, string};
use crate::text::pattern;

const CHANNELS: &str =
    "WebChat|WhatsApp|Telegram|Signal|Slack|Discord|Google Chat|iMessage|Teams|Matrix|Zalo Personal|Zalo";
const DAY: &str = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun) ";
const DATE: &str = r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}";
/// No header or label is longer than this.
const MAX_LINE_BYTES: usize = 300;

#[derive(Default)]
pub struct Envelope {
    pub sender: Option<String>,
    pub sent: Option<Sent>,
    /// The origin, the source's name and the text of what others wrote in the envelope.
    pub other: Option<(Origin, String, String)>,
    /// The real source of the words that follow, if the sender only forwarded them.
    pub forwarded_from: Option<String>,
    /// The person's words, where the envelope holds them.
    pub words: Option<String>,
}

/// The time in an envelope.
#[derive(Clone, Copy)]
pub struct Sent {
    pub local: DateTime,
    /// The time in milliseconds since 1970. It is unknown if the zone is an abbreviation, since those are ambiguous.
    pub time: Option<i64>,
}

/// Returns the envelope that `text` starts with, and the text after it.
pub fn read(text: &str, agents: Agents) -> Option<(Envelope, &str)> {
    type Read = fn(&str) -> Option<(Envelope, &str)>;
    const READERS: [(AgentKind, Read); 6] = [
        (AgentKind::Openclaw, header),
        (AgentKind::Openclaw, system_event),
        (AgentKind::Openclaw, context_block),
        (AgentKind::ClaudeCode, command),
        (AgentKind::Codex, goal),
        (AgentKind::Cline, typed_element),
    ];
    let found = READERS.iter().filter(|(agent, _)| agents.may_have(*agent)).find_map(|(_, read)| read(text));
    found
        .or_else(|| editor_context(text, agents))
        .or_else(|| agents.has(AgentKind::Cline).then(|| tool_output(text))?)
}

impl Envelope {
    fn notice(source: &str, text: &str) -> Self {
        Self { other: Some((Origin::Runtime, source.into(), text.into())), ..Self::default() }
    }

    fn of_words(words: impl Into<String>) -> Self {
        Self { words: Some(words.into()), ..Self::default() }
    }
}

/// Reads OpenClaw's `System: [2026-05-11 19:10 PDT] Exec completed`, and the `System:` lines that continue it.
fn system_event(text: &str) -> Option<(Envelope, &str)> {
    static EVENT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(&format!(r"^System: \[(?:{DAY})?{DATE}[^\]\n]*\].*(?:\nSystem(?: \(untrusted\))?:.*)*"))
    });
    let event = text.starts_with("System: [").then(|| EVENT.find(text))??;
    Some((Envelope::notice("system event", event.as_str()), &text[event.end()..]))
}

/// Reads what Codex's editors and apps put before a request, such as the open tabs. A selection may hold the heading too.
fn editor_context(text: &str, agents: Agents) -> Option<(Envelope, &str)> {
    static HEADING: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?mR)^## My request(?: for Codex)?:[ \t]*$"));
    const OPENINGS: [&str; 2] = ["# Context from my IDE setup:", "# Files mentioned by the user:"];
    let heading = text.starts_with(['#', '<']).then(|| HEADING.find_iter(text).last())??;
    // A person may write such a heading in a document of their own.
    let has_opening = OPENINGS.iter().any(|opening| text.starts_with(opening)) && agents.may_have(AgentKind::Codex);
    let is_codexs = has_opening || agents.has(AgentKind::Codex) && heading.as_str().contains("Codex");
    is_codexs.then(|| (Envelope::notice("editor", &text[..heading.start()]), &text[heading.end()..]))
}

/// Reads a tool's result that Cline has put after a person's words.
fn tool_output(text: &str) -> Option<(Envelope, &str)> {
    let other = text_tools::result_header(text).map(|_| (Origin::Outside, "tool output".into(), text.into()))?;
    Some((Envelope { other: Some(other), ..Envelope::default() }, ""))
}

/// Reads an element in which Cline wraps what a person typed.
fn typed_element(text: &str) -> Option<(Envelope, &str)> {
    typed_in_cline(text).map(|(words, rest)| (Envelope::of_words(words), rest))
}

/// Returns the person's words in the element that `text` starts with, and the text after it.
pub fn typed_in_cline(text: &str) -> Option<(&str, &str)> {
    ["task", "user_message", "feedback", "answer"].into_iter().find_map(|tag| element(text, tag))
}

/// Reads OpenClaw's `[Fri 2026-12-25 17:05 UTC] ` or `[Telegram Name id:1 +2m date] `.
fn header(text: &str) -> Option<(Envelope, &str)> {
    static TIME: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("^{DAY}{DATE}")));
    static CHANNEL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(&format!(r"^(?:{CHANNELS})(?: (.*?))??(?: id:.*| \+[0-9]+[smhd](?: .*)?| (?:{DAY})?{DATE}.*)?$"))
    });
    let (header, rest) = first_line(text).strip_prefix('[')?.split_once(']')?;
    if rest.starts_with(|c: char| !c.is_whitespace()) {
        return None;
    }
    let rest = text[header.len() + 2..].trim_start();
    if TIME.is_match(header) {
        return Some((Envelope { sent: time_in(header), ..Envelope::default() }, rest));
    }
    let from = CHANNEL.captures(header)?.get(1).map_or("", |from| from.as_str());
    let is_room =
        ["#", "id:-", "@g.us", "group", "guild", "channel"].iter().any(|sign| header.to_lowercase().contains(sign));
    let named = first_line(rest).split_once(": ").map(|(name, _)| name).filter(|name| name.len() <= 80);
    let (sender, rest) = match named {
        Some(name) if is_room => (without_id(name), &rest[name.len() + 2..]),
        Some(name) if [from, "(self)", "(sender)"].contains(&name) => (from, &rest[name.len() + 2..]),
        _ => (if is_room { "" } else { from }, rest),
    };
    let sender = Some(without_id(sender).to_owned()).filter(|sender| !sender.is_empty());
    Some((Envelope { sender, sent: time_in(header), ..Envelope::default() }, rest))
}

/// Reads OpenClaw's label line, followed by fenced JSON or by plain lines up to a blank one.
fn context_block(text: &str) -> Option<(Envelope, &str)> {
    let line = first_line(text);
    let label = line.trim_end();
    let is_marked =
        label.ends_with("):") && (label.contains(" (untrusted") || label.starts_with("Untrusted context ("));
    if !is_marked && !label.ends_with("⟦openclaw:ctx⟧") {
        return None;
    }
    // Outside text may end its first line as a label does, and must not get out of its marker that way.
    let opens_outside_text = |marker: &Marker| {
        marker.origin == Origin::Outside && marker.source != CHANNEL_CONTEXT && label.starts_with(marker.opening)
    };
    if LEADING.iter().chain(ANYWHERE).any(opens_outside_text) {
        return None;
    }
    let name = label.split([':', '(']).next().unwrap_or_default().trim();
    let rest = text[line.len()..].trim_start();
    let fenced = rest.strip_prefix("```json").and_then(|fenced| fenced.split_once("\n```"));
    let (body, rest) = fenced.unwrap_or_else(|| rest.split_at(paragraph_end(rest)));
    let fields = fenced.and_then(|_| json::parse(body).ok()).unwrap_or_default();
    let envelope = match name {
        "Conversation info" => Envelope {
            sender: first_text(&[&fields["sender"], &fields["sender"]["name"], &fields["sender"]["username"]]),
            sent: time_in(string(&fields["timestamp"])),
            ..Envelope::default()
        },
        "Sender" => Envelope {
            sender: first_text(&[&fields["name"], &fields["username"], &fields["label"], &fields["id"]]),
            ..Envelope::default()
        },
        "Forwarded message context" => {
            Envelope { forwarded_from: Some(string(&fields["from"]).into()), ..Envelope::default() }
        }
        _ => {
            let quoted = quoted_messages(&fields).unwrap_or_else(|| body.trim().into());
            Envelope { other: Some((Origin::Outside, name.to_lowercase(), quoted)), ..Envelope::default() }
        }
    };
    Some((envelope, rest))
}

/// Returns a `Name: text` line for each message that a block holds.
fn quoted_messages(json: &Value) -> Option<String> {
    let mut lines = Vec::new();
    for message in json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice) {
        let body = message["body"].as_str()?;
        let sender = first_text(&[&message["sender"], &message["sender_label"]]);
        lines.push(sender.map_or(body.into(), |sender| format!("{sender}: {body}")));
    }
    Some(lines.join("\n"))
}

/// Reads Claude Code's slash command, whose arguments can hold the whole task.
fn command(text: &str) -> Option<(Envelope, &str)> {
    // A command that was typed while the agent worked is stored bare.
    let (mut name, mut arguments, mut rest) = match is_setting(text.trim_end()) {
        true => (Some(text.trim_end()), "", ""),
        false => (None, "", text),
    };
    for _ in 0..3 {
        if let Some((inside, after)) = element(rest, "command-name") {
            (name, rest) = (Some(inside), after);
        } else if let Some((inside, after)) = element(rest, "command-args") {
            (arguments, rest) = (inside, after);
        } else if let Some((_, after)) = element(rest, "command-message") {
            rest = after;
        }
    }
    let typed = format!("{} {arguments}", name?);
    Some((if is_setting(name?) { Envelope::notice("command", &typed) } else { Envelope::of_words(typed) }, rest))
}

fn is_setting(command: &str) -> bool {
    command.starts_with('/') && SETTING_COMMANDS.split(' ').any(|known| known == command)
}

/// Reads the goal that a person set in Codex.
fn goal(text: &str) -> Option<(Envelope, &str)> {
    let inside = text.strip_prefix("<codex_internal_context source=\"user_goal\">")?;
    let (goal, rest) = inside.split_once("</codex_internal_context>")?;
    let goal = goal.trim().trim_start_matches("User set the goal: ").trim_matches('"');
    Some((Envelope::of_words(goal), rest))
}

fn element<'a>(text: &'a str, tag: &str) -> Option<(&'a str, &'a str)> {
    let inside = text.trim_start().strip_prefix('<')?.strip_prefix(tag)?.strip_prefix('>')?;
    inside.split_once(&format!("</{tag}>")).map(|(inside, rest)| (inside.trim(), rest))
}

fn first_line(text: &str) -> &str {
    text[..text.floor_char_boundary(MAX_LINE_BYTES)].split('\n').next().unwrap_or_default()
}

/// Returns the start of the first blank line, or the end of `text` if it has none.
pub fn paragraph_end(text: &str) -> usize {
    text.split_inclusive('\n').take_while(|line| !line.trim().is_empty()).map(str::len).sum()
}

fn first_text(values: &[&Value]) -> Option<String> {
    values.iter().map(|value| string(value).trim()).find(|text| !text.is_empty()).map(String::from)
}

/// Turns `Ben (70012)` into `Ben`.
fn without_id(name: &str) -> &str {
    name.split(" (").next().unwrap_or(name)
}

fn time_in(text: &str) -> Option<Sent> {
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        pattern(&format!("({DATE}(?::[0-9]{{2}})?)(?:(Z| UTC| GMT)(?:([+-])([0-9]{{1,2}})(?::([0-9]{{2}}))?)?)?"))
    });
    let found = TIME.captures(text)?;
    let part = |group, missing| found.get(group).map_or(missing, |part| part.as_str());
    let stamp = format!("{}{}{:0>2}:{}", &found[1], part(3, "+"), part(4, "0"), part(5, "00"));
    let time = found.get(2).and_then(|_| stamp.parse().ok()).map(jiff::Timestamp::as_millisecond);
    Some(Sent { local: found[1].parse().ok()?, time })
}
