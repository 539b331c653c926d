//! Taking in the turns: what a person asked, and all that followed it.

use std::collections::HashMap;

use crate::contract::{Message, Origin, Role};
use crate::cues::Cues;
use crate::digest::{Digest, Latest, tally};
use crate::prose::{self, clip, quote, sentences, substance};
use crate::tools::{Action, base_name, cause, is_worth_repeating, only_looks, redoes, short_path};
use crate::{Said, corrections};

pub const REQUEST_CHARS: usize = 2400;
const PASTED_BYTES: usize = 1500;
const SENTENCE_CHARS: usize = 280;
/// Between a request and its outcome in the history.
pub const ARROW: &str = "\" → ";
pub const UNFINISHED: &str = "(no final reply)";
const ANSWERING: &str = "(answering: ";
const MEANWHILE: &str = " / meanwhile: ";
const THEN: &str = " / then: ";

/// A turn that no person asked for. The person's latest request waits here until it ends.
struct Aside {
    cause: String,
    request: Latest,
}

pub fn read(messages: &[Said], digest: &mut Digest) {
    let mut calls = HashMap::new();
    let mut aside = None;
    let mut is_between_turns = digest.latest.answer.is_some() || digest.latest.request.is_empty();
    let mut is_working = false;
    for (position, said) in messages.iter().enumerate() {
        let message = said.message;
        match (message.role, said.origin()) {
            (Role::User, _) => {
                end_aside(aside.take(), digest);
                hear(said.words(), said.speaker(), is_working, digest);
                (is_between_turns, is_working) = (false, false);
            }
            (Role::Assistant, origin) => {
                calls.extend(said.calls().map(|(call, action)| (&call.id, (call, action))));
                if origin == Origin::Agent {
                    read_reply(message, digest);
                }
                (is_between_turns, is_working) = (message.tool_calls.is_empty(), false);
            }
            (Role::Tool, _) => {
                let Some(result) = &message.tool_result else { continue };
                is_working = aside.is_none();
                if let Some((call, action)) = calls.get(&result.call_id) {
                    read_outcome(action, action.describe(call), result.is_error.then_some(&message.text), digest);
                }
            }
            (Role::Shell, _) => digest.latest.progress.add(format!("The user ran {}", clip(&message.text, 160)), 0.5),
            (Role::BranchSummary, _) => {
                digest.background.add(format!("On a branch that was left: {}", clip(&message.text, 500)), 1.5)
            }
            (_, Origin::Summary) => {
                for line in prose::lines(&message.text) {
                    digest.background.add(clip(prose::unmarked(line), 600), 1.0);
                }
            }
            _ => {
                is_working &= said.source() != "interruption";
                let is_answered = messages.get(position + 1).is_some_and(|next| next.message.role == Role::Assistant);
                if is_between_turns && is_answered {
                    end_aside(aside.take(), digest);
                    aside = Some(Aside { cause: cause_of(said), request: std::mem::take(&mut digest.latest) });
                } else if said.origin() == Origin::Outside {
                    digest.unasked.add(cause_of(said), 0.4);
                }
            }
        }
    }
    end_aside(aside, digest);
}

/// Outside text is quoted with its source. Of a notice, only the kind is told.
fn cause_of(said: &Said) -> String {
    match said.origin() {
        Origin::Outside => {
            format!("Quoted ({}): \"{}\"", said.source(), clip(&said.report(), 300).replace('"', "'"))
        }
        _ => format!("({})", said.source()),
    }
}

fn end_aside(aside: Option<Aside>, digest: &mut Digest) {
    let Some(Aside { cause, request }) = aside else { return };
    let done = std::mem::replace(&mut digest.latest, request);
    if done.answer.is_some() || !done.changed.is_empty() || cause.ends_with('"') {
        digest.unasked.add(format!("{cause} → {}", outcome(&done, 400)), 1.0);
    }
}

pub fn user_label(speaker: Option<&str>) -> String {
    speaker.map_or("User".into(), |name| format!("User ({name})"))
}

/// Takes in what a person said, perhaps while the agent `is_working` on their last request.
fn hear(text: &str, speaker: Option<&str>, is_working: bool, digest: &mut Digest) {
    if text.is_empty() {
        return;
    }
    let name = speaker.map_or(String::new(), |name| format!("{name}: "));
    // A long first message is a brief. A later one is mostly logs, reviews and diffs, whose "must" binds nobody.
    let is_pasted = text.len() > PASTED_BYTES && !digest.goal.is_empty();
    for sentence in sentences(text).filter(|sentence| substance(sentence) >= 10) {
        let cues = Cues::of(sentence);
        let leading_words = if sentence.starts_with(char::is_lowercase) { 2 } else { 5 };
        if sentence.starts_with('+') || is_pasted && !cues.leads_with_order(leading_words) {
            continue;
        }
        let replaced_weight = if cues.may_correct() { corrections::retract(sentence, &name, digest) } else { 0.0 };
        let weight = cues.rule_weight().max(replaced_weight);
        if weight > 0.0 {
            digest.rules.add(name.clone() + &quote(sentence, SENTENCE_CHARS), weight);
        } else if cues.is_decision() {
            digest.decisions.add(format!("{}: {}", user_label(speaker), clip(sentence, SENTENCE_CHARS)), 2.0);
        }
    }

    // "Go on" and "yes" mean nothing without the request or the question that they follow.
    let latest = &mut digest.latest;
    let question = latest.answer.as_deref().and_then(|answer| prose::split(answer).last());
    let question = question.filter(|last| substance(text) <= 40 && last.ends_with(['?', '？']));
    let question =
        question.map(|last| last.rsplit([':', '`']).next().filter(|end| substance(end) > 15).unwrap_or(last).trim());
    let request = match question {
        Some(question) => format!("{name}{} {ANSWERING}{})", prose::flat(text), quote(question, 200)),
        None => name.clone() + &quote(text, REQUEST_CHARS),
    };
    // A remark in the middle of the work steers the request, and does not end it.
    let has_room = text.len() <= SENTENCE_CHARS && latest.request.len() + text.len() < REQUEST_CHARS;
    if is_working && has_room && !latest.request.is_empty() && !is_nudge(text) {
        latest.request += &format!("{MEANWHILE}{request}");
        return;
    }
    if is_nudge(text) && question.is_none() && !latest.request.is_empty() {
        let request = latest.request.split(THEN).next().unwrap_or_default();
        latest.request = format!("{request}{THEN}{name}{}", prose::flat(text));
        if let Some(answer) = latest.answer.take() {
            latest.progress.add(clip(&answer, 600), 3.0);
            latest.before_nudge = Some(answer);
        }
        return;
    }
    let earlier = std::mem::replace(latest, Latest { request, ..Latest::default() });
    file_away(earlier, digest);
    if digest.goal.is_empty() && !is_nudge(text) {
        digest.goal = name + &quote(text, REQUEST_CHARS);
    }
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
    let request = if earlier.request.is_empty() { "(an earlier request)" } else { &earlier.request };
    let line = format!("\"{}{ARROW}{}", quote(request, 300), outcome(&earlier, 240));
    let weight = history_weight(&line);
    digest.history.add(line, weight);
}

fn outcome(turn: &Latest, max_chars: usize) -> String {
    let mut outcome = match (&turn.answer, turn.progress.0.last()) {
        (Some(answer), _) => clip(answer, max_chars),
        (None, Some(step)) => format!("{UNFINISHED} {}", clip(&step.text, 120)),
        (None, None) => UNFINISHED.into(),
    };
    if !turn.changed.is_empty() {
        outcome += &format!(" [changed {}]", clip(&turn.changed.join(", "), 100));
    }
    outcome
}

/// Figures, names and changed files are what a later turn comes back for.
pub fn history_weight(line: &str) -> f32 {
    let (request, outcome) = line.split_once(ARROW).unwrap_or((line, ""));
    let is_joint = |three: &[u8]| {
        three[0].is_ascii_alphanumeric() && b"/_.".contains(&three[1]) && three[2].is_ascii_alphanumeric()
            || three[0].is_ascii_lowercase() && three[1].is_ascii_uppercase()
    };
    let has_name = request.as_bytes().windows(3).any(is_joint);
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
    if text.is_empty() {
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
            // Only a person's decision may open with their label.
            let label = if sentence.starts_with("User") { "Agent: " } else { "" };
            digest
                .decisions
                .add(format!("{label}{}", clip(sentence, SENTENCE_CHARS)), if ends_turn { 1.2 } else { 0.6 });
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
        Action::Change(paths) => {
            for path in *paths {
                // The list of files is the one line that has no bullet before it.
                tally(&mut digest.files, clip(short_path(path), 120).trim_start_matches(['#', '`']).into(), 1);
                let name = clip(base_name(path), 80);
                if !digest.latest.changed.contains(&name) && digest.latest.changed.len() < 20 {
                    digest.latest.changed.push(name);
                }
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
        Action::Read(_) | Action::Speak => {}
    }
}
