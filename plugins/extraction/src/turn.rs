//! Taking in one turn: a user's message and all that followed it.

use std::collections::HashMap;

use crate::contract::{Message, Role};
use crate::corrections;
use crate::cues::Cues;
use crate::digest::{Digest, Latest, tally};
use crate::names::{self, Text};
use crate::prose::{self, clip, quote, sentences, substance};
use crate::tools::{Action, cause, is_worth_repeating, only_looks, redoes, short_path};

pub const REQUEST_CHARS: usize = 2400;
const PASTED_BYTES: usize = 1500;
const SENTENCE_CHARS: usize = 280;
/// Between a request and its outcome in the history.
pub const ARROW: &str = "\" → ";
pub const UNFINISHED: &str = "(no final reply)";
const ANSWERING: &str = "(answering: ";
const THEN: &str = " / then: ";

/// `turn` lacks its user's message if it continues the previous summary's request.
pub fn read(turn: &[Message], digest: &mut Digest) {
    if turn[0].role == Role::User {
        hear(&turn[0].text, digest);
    }
    let mut calls = HashMap::new();
    for message in turn {
        match message.role {
            Role::Assistant => {
                calls.extend(message.tool_calls.iter().map(|call| (&call.id, call)));
                read_reply(message, digest);
            }
            Role::Tool => {
                if let Some((result, call)) =
                    message.tool_result.as_ref().and_then(|result| Some((result, calls.get(&result.call_id)?)))
                {
                    let action = Action::of(call);
                    read_outcome(&action, action.describe(call), result.is_error.then_some(&message.text), digest);
                }
            }
            Role::Shell => digest.latest.progress.add(format!("The user ran {}", clip(&message.text, 160)), 0.5),
            Role::BranchSummary => {
                digest.background.add(format!("On a branch that was left: {}", clip(&message.text, 500)), 1.5)
            }
            Role::Custom | Role::Other => digest.background.add(clip(&message.text, 240), 0.5),
            Role::User => {}
        }
    }
}

/// Takes in what the user said.
pub fn hear(text: &str, digest: &mut Digest) {
    let text = without_envelope(text);
    if text.is_empty() {
        return;
    }
    // A long first message is a brief. A later one is mostly logs, reviews and diffs, whose "must" binds nobody.
    let is_pasted = text.len() > PASTED_BYTES && !digest.goal.is_empty();
    for sentence in sentences(text).filter(|sentence| substance(sentence) >= 10) {
        let cues = Cues::of(sentence);
        let leading_words = if sentence.starts_with(char::is_lowercase) { 2 } else { 5 };
        if sentence.starts_with('+') || is_pasted && !cues.leads_with_order(leading_words) {
            continue;
        }
        let replaced_weight = if cues.may_correct() { corrections::retract(sentence, digest) } else { 0.0 };
        let weight = cues.rule_weight().max(replaced_weight);
        if weight > 0.0 {
            digest.rules.add(quote(sentence, SENTENCE_CHARS), weight);
        } else if cues.is_decision() {
            digest.decisions.add(format!("User: {}", clip(sentence, SENTENCE_CHARS)), 2.0);
        }
    }

    // "Go on" and "yes" mean nothing without the request or the question that they follow.
    let latest = &mut digest.latest;
    let question = latest.answer.as_deref().and_then(|answer| prose::split(answer).last());
    let question = question.filter(|last| substance(text) <= 40 && last.ends_with(['?', '？']));
    let question =
        question.map(|last| last.rsplit([':', '`']).next().filter(|end| substance(end) > 15).unwrap_or(last).trim());
    let request = match question {
        Some(question) => format!("{} {ANSWERING}{})", prose::flat(text), quote(question, 200)),
        None => quote(text, REQUEST_CHARS),
    };
    if is_nudge(text) && question.is_none() && !latest.request.is_empty() {
        let request = latest.request.split(THEN).next().unwrap_or_default();
        latest.request = format!("{request}{THEN}{}", prose::flat(text));
        if let Some(answer) = latest.answer.take() {
            latest.progress.add(clip(&answer, 600), 3.0);
            latest.before_nudge = Some(answer);
        }
        return;
    }
    let earlier = std::mem::replace(latest, Latest { request, ..Latest::default() });
    file_away(earlier, digest);
    if digest.goal.is_empty() && !is_nudge(text) {
        digest.goal = quote(text, REQUEST_CHARS);
    }
}

/// OpenClaw's gateway puts the time in brackets before what the user wrote.
fn without_envelope(text: &str) -> &str {
    let text = text.trim();
    let envelope = text.strip_prefix('[').and_then(|rest| rest.split_once("] "));
    envelope
        .filter(|(label, _)| label.len() < 100 && label.contains(':') && label.contains("20"))
        .map_or(text, |(_, rest)| rest)
}

fn is_nudge(text: &str) -> bool {
    let is_slash_command = text.starts_with('/') && text[1..].chars().all(char::is_alphabetic);
    let picks_an_option = text.contains(|c: char| c.is_ascii_digit());
    is_slash_command
        || !picks_an_option && (substance(text) <= 3 || substance(text) <= 16 && Cues::of(text).is_assent())
}

/// Turns a request that a newer one has followed into a line of history.
fn file_away(earlier: Latest, digest: &mut Digest) {
    if is_nudge(&earlier.request) && earlier.changed.is_empty() {
        return;
    }
    let mut outcome = match (&earlier.answer, earlier.progress.0.last()) {
        (Some(answer), _) => clip(answer, 240),
        (None, Some(step)) => format!("{UNFINISHED} {}", clip(&step.text, 120)),
        (None, None) => UNFINISHED.into(),
    };
    if !earlier.changed.is_empty() {
        outcome += &format!(" [changed {}]", clip(&earlier.changed.join(", "), 100));
    }
    let line = format!("\"{}{ARROW}{outcome}", quote(&earlier.request, 300));
    let weight = history_weight(&line);
    digest.history.add(line, weight);
}

/// Figures, names and changed files are what a later turn comes back for.
pub fn history_weight(line: &str) -> f32 {
    let (request, outcome) = line.split_once(ARROW).unwrap_or((line, ""));
    let mut has_name = false;
    names::scan(request, Text::Plain, &mut |_, _| has_name = true);
    let signs = [
        has_name,
        request.contains(|c: char| c.is_ascii_digit()),
        outcome.contains("[changed "),
        substance(request) > 60,
    ];
    let base = if outcome.starts_with(UNFINISHED) { 0.6 } else { 1.0 };
    base + 0.4 * signs.iter().filter(|&&sign| sign).count() as f32
}

fn read_reply(message: &Message, digest: &mut Digest) {
    let ends_turn = message.tool_calls.is_empty();
    if !ends_turn && let Some(answer) = digest.latest.answer.take() {
        digest.latest.progress.add(clip(&answer, SENTENCE_CHARS), 1.5);
    }
    let before_nudge = digest.latest.before_nudge.take();
    let text = message.text.trim();
    if text.is_empty() || text == "NO_REPLY" || text == "HEARTBEAT_OK" {
        return;
    }
    if ends_turn {
        // What was open or failing a few replies ago has been done or dropped.
        digest.open_work.fade(1.0);
        digest.failures.fade(0.25);
    }
    for sentence in sentences(text).filter(|sentence| substance(sentence) >= 16 && !sentence.ends_with(':')) {
        let cues = Cues::of(sentence);
        if let Some(done) = sentence.strip_prefix("[x]") {
            digest.open_work.0.retain(|line| !line.text.ends_with(done));
        } else if cues.is_decision() || ends_turn && cues.is_diagnosis() {
            digest.decisions.add(clip(sentence, SENTENCE_CHARS), if ends_turn { 1.2 } else { 0.6 });
        } else if cues.is_open_work() && (ends_turn || sentence.starts_with('[')) {
            digest.open_work.add(clip(sentence, SENTENCE_CHARS), 3.0);
        }
    }
    let gist = gist(text);
    if ends_turn {
        // "You're welcome" must not take the place of the answer that was thanked for.
        let earlier = before_nudge.filter(|_| substance(&gist) <= 60);
        digest.latest.answer = Some(earlier.map_or(String::new(), |earlier| earlier + " ") + &gist);
    } else {
        // A line that ends in a colon only announces the call after it.
        digest.latest.progress.add(clip(&gist, SENTENCE_CHARS), if gist.ends_with(':') { 0.7 } else { 1.2 });
    }
}

/// A reply's prose on one line, without its opening pleasantry.
fn gist(reply: &str) -> String {
    let reply = &inline_short_code(reply);
    let mut parts: Vec<_> = prose::lines(reply)
        .map(|line| {
            if line.starts_with('#') {
                format!("{}:", prose::unmarked(line).trim_end_matches(':'))
            } else {
                line.into()
            }
        })
        .collect();
    if parts.is_empty() {
        parts.push(reply.into());
    }
    let text = parts.join(" ").replace("**", "");
    let opening = prose::split(&text)
        .next()
        .filter(|first| first.ends_with(['!', '！']) && substance(first) < 30 && first.len() < text.len());
    quote(text[opening.map_or(0, str::len)..].trim_start(), 1600)
}

/// A block of one line is a commit, a command or a figure, and the sentence before it is empty without it.
fn inline_short_code(reply: &str) -> String {
    let inline = |(position, part): (usize, &str)| match part.split_once('\n').map(|(_, code)| code.trim()) {
        _ if position % 2 == 0 => part.to_owned(),
        Some(code) if !code.contains('\n') && code.len() <= 120 => format!("`{code}`"),
        _ => format!("```{part}```"),
    };
    reply.split("```").enumerate().map(inline).collect()
}

fn read_outcome(action: &Action, attempt: String, failure: Option<&String>, digest: &mut Digest) {
    if matches!(action, Action::Run(command) if only_looks(command)) {
        return;
    }
    let label = format!("{attempt} failed: ");
    digest.failures.0.retain(|line| !line.text.starts_with(&label));
    if let Some(output) = failure {
        digest
            .failures
            .add(format!("{label}{}", cause(output)), if matches!(action, Action::Read(_)) { 0.5 } else { 1.0 });
        digest.latest.progress.add(format!("{attempt} failed"), 0.8);
        return;
    }
    match action {
        Action::Change(path) => {
            tally(&mut digest.files, clip(short_path(path), 120), 1);
            let name = clip(names::base_name(path), 80);
            if !digest.latest.changed.contains(&name) && digest.latest.changed.len() < 20 {
                digest.latest.changed.push(name);
            }
        }
        Action::Run(command) => {
            let is_redone = |failure: &str| failure.strip_prefix('`').is_some_and(|failed| redoes(command, failed));
            digest.failures.0.retain(|line| !is_redone(&line.text));
            digest.latest.progress.add(format!("Ran {attempt}"), 0.8);
            if is_worth_repeating(command) {
                tally(&mut digest.commands, attempt, 1);
            }
        }
        Action::Other => digest.latest.progress.add(format!("Called {attempt}"), 0.8),
        Action::Read(_) => {}
    }
}
