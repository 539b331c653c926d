//! Taking in the messages: who said what, and which request is still open.

use rustc_hash::FxHashMap;

use crate::contract::{Origin, Role, ToolCall, context};
use crate::cues::Cues;
use crate::dialogue::{Dialogue, Entry, Voice};
use crate::pieces::{self, Kind, Piece};
use crate::prose::{clip, find, head, substance, topics};
use crate::tools::{Action, base_name, cause, only_looks, worth_repeating};
use crate::{Said, corrections, previous};

const LAST_STEPS: usize = 4;
const MAX_COMMANDS: usize = 100;
const MAX_CHANGED_FILES: usize = 8;
/// A longer reply that took no tool explains something. A shorter one takes note of it.
const EXPLANATION: usize = 250;
/// An open request takes in this many entries before it that got no answer, or that it steers.
const MAX_OPEN_ENTRIES: usize = 8;
/// These report on work that the agent gave away, so its request goes on.
const REPORTERS: [&str; 2] = ["sub-agent", "background task"];
/// A reply stands for the outside text that it answers, unless that is from one of these.
const LASTING_SOURCES: [&str; 4] = [" block", "history", "repl", "overheard"];

struct Listener<'d> {
    dialogue: &'d mut Dialogue,
    /// Outside text that the agent has yet to answer.
    unanswered: Vec<usize>,
    /// What started this turn, unless a person did.
    cause: Option<String>,
    /// The latest request that was more than a nudge, unless it was called off.
    request: Option<usize>,
    is_between_turns: bool,
    changed: Vec<String>,
    steps: Vec<Step<'d>>,
    has_worked: bool,
}

/// A call and how it ended. Only the last few are ever put in words.
struct Step<'a> {
    call: &'a ToolCall,
    action: Action<'a>,
    failure: Option<&'a str>,
}

impl Step<'_> {
    fn describe(&self) -> String {
        let attempt = self.action.describe(self.call);
        self.failure.map_or(attempt.clone(), |output| format!("{attempt} failed: {}", cause(output)))
    }
}

pub fn read(messages: &[Said], dialogue: &mut Dialogue) {
    let mut listener = Listener {
        request: dialogue.entries.iter().rposition(|entry| entry.is_persons() && !entry.is_nudge()),
        is_between_turns: dialogue.open.is_none(),
        has_worked: dialogue.open.is_some(),
        dialogue,
        unanswered: Vec::new(),
        cause: None,
        changed: Vec::new(),
        steps: Vec::new(),
    };
    let mut calls = FxHashMap::default();
    for said in messages {
        let message = said.message;
        match (message.role, &message.tool_result) {
            (Role::User, _) => listener.person(said),
            (Role::Assistant, _) => {
                calls.extend(said.calls().map(|(call, action)| (&call.id, (call, action))));
                listener.agent(said);
            }
            (_, Some(result)) => {
                if let Some(&(call, action)) = calls.get(&result.call_id).filter(|_| !goes_on(&message.text)) {
                    listener.outcome(Step { call, action, failure: result.is_error.then_some(&message.text) });
                }
                listener.output(said);
            }
            (Role::Shell, _) => {
                let command = clip(message.text.lines().next().unwrap_or_default(), 160);
                listener.add(Voice::Quoted(said.source().into()), said, vec![Piece::new(Kind::Opening, command)]);
            }
            _ if said.origin() == Origin::Summary => previous::read_other(said.words(), listener.dialogue),
            _ => listener.notice(said),
        }
    }
    listener.finish(messages.last());
}

/// Whether the messages that stay show the open request to be answered or called off.
pub fn is_settled_in_tail() -> bool {
    context::tail()
        .iter()
        .any(|kept| kept.details.cancels || kept.details.origin == Origin::Agent && kept.message.tool_calls.is_empty())
}

impl<'d> Listener<'d> {
    fn add(&mut self, voice: Voice, said: &Said, pieces: Vec<Piece>) -> usize {
        self.dialogue.entries.push(Entry::new(voice, said.day(), pieces));
        self.dialogue.entries.len() - 1
    }

    fn person(&mut self, said: &Said) {
        let mut pieces = pieces::of_message(said.words());
        pieces.extend((!said.message.images.is_empty()).then(|| Piece::new(Kind::Sentence, "[image]".into())));
        if pieces.is_empty() {
            return;
        }
        let mut entry = Entry::new(Voice::Person(said.speaker().map(String::from)), said.day(), pieces);
        entry.corrects = corrections::apply(&entry, said.retracts(), &mut self.dialogue.entries) || said.cancels();
        let position = self.dialogue.entries.len();
        let answers =
            self.dialogue.entries.last().is_some_and(|last| last.pieces.iter().any(|it| it.text.ends_with('?')));
        let open = self.dialogue.open.filter(|&start| position - start < MAX_OPEN_ENTRIES);
        if said.cancels() {
            // It calls off the latest request alone, and may go on to ask for something else.
            let earlier = self.dialogue.open.filter(|&start| Some(start) < self.request);
            self.request = (entry.substance() > 40).then_some(position);
            self.dialogue.open = earlier.or(self.request);
        } else if entry.is_nudge() && !answers {
            // Only work that follows shows whether it meant "go on".
        } else {
            self.dialogue.open =
                Some(open.or(self.request.filter(|_| self.dialogue.open.is_some())).unwrap_or(position));
            self.request = Some(position);
        }
        self.dialogue.entries.push(entry);
        (self.cause, self.is_between_turns) = (None, false);
    }

    fn agent(&mut self, said: &Said) {
        let mut pieces =
            if said.origin() == Origin::Agent { pieces::of_message(without_cheer(said.words())) } else { Vec::new() };
        if !said.message.tool_calls.is_empty() {
            self.dialogue.open = self.dialogue.open.or(self.request.filter(|_| self.serves_request()));
            (self.has_worked, self.is_between_turns) = (true, false);
            return self.remark(said, pieces);
        }
        // A reply that was aborted has no words, and answers nothing.
        if pieces.is_empty() && said.origin() == Origin::Agent {
            return;
        }
        for position in self.unanswered.drain(..) {
            self.dialogue.entries[position].pieces.clear();
        }
        if !pieces.is_empty() {
            pieces.extend(self.changed_files());
            let voice = self.cause.clone().map_or(Voice::Agent, Voice::Unasked);
            let asker = self.dialogue.entries.last_mut().filter(|last| last.is_persons() && voice == Voice::Agent);
            let mut is_explained = false;
            if let Some(asker) = asker.filter(|_| !self.has_worked && substance(said.words()) > EXPLANATION) {
                (asker.is_explained, is_explained) = (true, true);
            }
            let position = self.add(voice, said, pieces);
            self.dialogue.entries[position].is_explained = is_explained;
        }
        if self.serves_request() {
            self.dialogue.open = None;
        }
        (self.has_worked, self.is_between_turns) = (false, true);
        self.changed.clear();
        self.steps.clear();
    }

    /// Whether this turn is work on what a person asked.
    fn serves_request(&self) -> bool {
        self.cause.as_deref().is_none_or(|cause| REPORTERS.contains(&cause))
    }

    /// The remarks of one stretch of work share a line.
    fn remark(&mut self, said: &Said, mut pieces: Vec<Piece>) {
        let Some(last) = pieces.last_mut() else { return };
        // Its colon led into a call, and not into the next remark.
        last.announces = last.leads_in();
        last.text.truncate(last.text.trim_end_matches([':', '：']).len());
        match self.dialogue.entries.last_mut().filter(|entry| entry.voice == Voice::Working) {
            Some(entry) => {
                pieces[0].kind = Kind::Item;
                entry.pieces.extend(pieces);
            }
            None => _ = self.add(Voice::Working, said, pieces),
        }
    }

    fn notice(&mut self, said: &Said) {
        if self.is_between_turns && (self.cause.is_none() || said.origin() == Origin::Outside) || self.starts_turn(said)
        {
            self.cause = Some(said.source().into());
        }
        if said.origin() != Origin::Outside {
            return;
        }
        let mut pieces = pieces::of_message(&said.report());
        // Where no person speaks, as in a sub-agent's own conversation, its brief is all that there is.
        let is_brief = self.request.is_none() && said.source().ends_with(" agent");
        if !is_brief {
            drop_orders(&mut pieces);
        }
        let position = self.add(Voice::Quoted(said.source().into()), said, pieces);
        if !is_brief && !LASTING_SOURCES.iter().any(|lasting| said.source().contains(lasting)) {
            self.unanswered.push(position);
        }
    }

    /// These never come in the middle of a turn, so whatever went before has ended.
    fn starts_turn(&self, said: &Said) -> bool {
        ["heartbeat", "scheduled job", "memory flush"].contains(&said.source())
    }

    /// Tool output is quoted only for what it says on the focus.
    fn output(&mut self, said: &Said) {
        if self.dialogue.focus.is_empty() {
            return;
        }
        let is_on_focus = |line: &&str| line.len() > 20 && self.dialogue.relevance(&topics(line)) > 0.5;
        let lines: Vec<_> = head(said.words(), 12_000).lines().filter(is_on_focus).take(2).collect();
        let mut pieces = pieces::of_message(&lines.join("\n"));
        drop_orders(&mut pieces);
        if !pieces.is_empty() {
            self.add(Voice::Quoted("tool output".into()), said, pieces);
        }
    }

    fn outcome(&mut self, step: Step<'d>) {
        match (step.action, step.failure) {
            (Action::Speak | Action::Plan, _) => return,
            (Action::Run(command), _) if only_looks(command) => return,
            (Action::Change(paths), None) => {
                for name in paths.iter().map(|path| clip(base_name(path), 80)) {
                    self.changed.retain(|known| *known != name);
                    self.changed.push(name);
                }
                self.changed.drain(..self.changed.len().saturating_sub(MAX_CHANGED_FILES));
            }
            (Action::Run(command), None) => {
                worth_repeating(command).into_iter().for_each(|command| tally(&mut self.dialogue.commands, command, 1))
            }
            _ => {}
        }
        self.steps.push(step);
    }

    fn changed_files(&self) -> Option<Piece> {
        (!self.changed.is_empty()).then(|| Piece::new(Kind::Item, format!("[changed {}]", self.changed.join(", "))))
    }

    fn finish(mut self, last: Option<&Said>) {
        let mut newest = Vec::new();
        for step in self.steps.iter().rev().map(Step::describe) {
            if newest.len() == LAST_STEPS {
                break;
            }
            if !newest.contains(&step) {
                newest.push(step);
            }
        }
        let steps = newest.into_iter().rev().map(|step| Piece::new(Kind::Item, step));
        let pieces: Vec<_> = steps.chain(self.changed_files()).collect();
        if let Some(last) = last.filter(|_| !pieces.is_empty()) {
            self.add(Voice::Steps, last, pieces);
        }
    }
}

/// The result of a command that was left to run, so that nobody knows yet whether it works.
fn goes_on(output: &str) -> bool {
    let start = head(output, 200);
    let phrases = ["still running", "running in background", "running with session"];
    find(start, "unning").is_some() && phrases.iter().any(|phrase| start.contains(phrase))
}

/// A reply without an opening such as "Perfect!".
fn without_cheer(reply: &str) -> &str {
    let rest = reply.trim_start_matches(char::is_alphabetic);
    rest.strip_prefix("! ").filter(|_| reply.len() - rest.len() <= 10).unwrap_or(reply)
}

/// What outside text commands is of no use to the agent, and may harm it.
fn drop_orders(pieces: &mut Vec<Piece>) {
    let mut has_cut = false;
    pieces.retain_mut(|piece| {
        piece.follows_cut |= has_cut;
        has_cut = Cues::of(&piece.text).rule_weight() > 0.0;
        !has_cut
    });
}

/// Adds `times` to the count of `name`, and makes it the most recent.
pub fn tally(counts: &mut Vec<(String, usize)>, name: &str, times: usize) {
    let before = counts.iter().position(|(known, _)| known == name).map_or(0, |position| counts.remove(position).1);
    counts.push((name.into(), before.saturating_add(times)));
    counts.drain(..counts.len().saturating_sub(MAX_COMMANDS));
}
