//! Turns messages into the lines of a [`Dialogue`], and tracks which request is still open.

use jiff::{SignedDuration, Timestamp};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::contract::context::KeptMessage;
use crate::contract::{Origin, Role, ToolCall};
use crate::cues::Cues;
use crate::dialogue::{Dialogue, Speaker, SummaryLine};
use crate::pieces::{self, Piece, PieceKind};
use crate::render::STOPPED_MARK;
use crate::steps::{ToolStep, count_command, is_still_running};
use crate::text::{clip, head, keywords, weighted_length};
use crate::tools::{ToolAction, base_name, commits, is_read_only, reusable_command};
use crate::{DetailedMessage, corrections, documents, previous, remarks};

const MAX_LAST_STEPS: usize = 4;
const MAX_CHANGED_FILES: usize = 8;
const MAX_COMMITS: usize = 4;
/// After more steps than this, an announcement is out of date.
const MAX_SILENT_STEPS: usize = 4;
/// A shorter result of a delegation only says that the work has started.
const MIN_REPORT_LENGTH: usize = 300;
/// A reply without tool calls counts as an explanation above this length, and as an acknowledgement below it.
const MIN_EXPLANATION_LENGTH: usize = 250;
/// An open request spans at most this many lines of unanswered messages and follow-ups.
const MAX_OPEN_LINES: usize = 8;
/// After a pause this long, a new request does not continue an unanswered one.
const MAX_PAUSE: SignedDuration = SignedDuration::from_hours(3);
/// These sources report on work that the agent delegated, so the turn that they start continues the request.
const DELEGATED_SOURCES: [&str; 2] = ["sub-agent", "background task"];
/// Outside text is dropped once the agent has replied to it, unless its source contains one of these strings.
const ALWAYS_QUOTED_SOURCES: [&str; 5] = [" block", "history", "repl", "overheard", "parent"];

struct Ingester<'d> {
    dialogue: &'d mut Dialogue,
    /// The positions of the lines of outside text that the agent has not replied to yet.
    unanswered: Vec<usize>,
    /// The source of the message that started this turn, or `None` if a person started it.
    turn_source: Option<String>,
    /// The position of the latest request that is neither small talk nor cancelled.
    request: Option<usize>,
    is_between_turns: bool,
    changed: Vec<String>,
    /// The commits of this turn, each as its hash and subject.
    commits: Vec<String>,
    steps: Vec<ToolStep<'d>>,
    has_called_tools: bool,
    /// The number of the agent's messages since its last remark.
    silent_steps: usize,
    last_result: Option<&'d DetailedMessage<'d>>,
    /// The latest reply or tool result.
    last_work: Option<&'d DetailedMessage<'d>>,
    /// The commands whose last run failed.
    failing: FxHashSet<&'d str>,
}

pub fn add_messages(messages: &[DetailedMessage], dialogue: &mut Dialogue) {
    let mut ingester = Ingester {
        request: dialogue.lines.iter().rposition(|line| line.is_from_person() && !line.is_small_talk()),
        is_between_turns: dialogue.open_request.is_none(),
        has_called_tools: dialogue.open_request.is_some(),
        dialogue,
        unanswered: Vec::new(),
        turn_source: None,
        changed: Vec::new(),
        commits: Vec::new(),
        steps: Vec::new(),
        silent_steps: 0,
        last_result: None,
        last_work: None,
        failing: FxHashSet::default(),
    };
    let mut calls = FxHashMap::default();
    for detailed in messages {
        let message = detailed.message;
        match (message.role, &message.tool_result) {
            (Role::User, _) => ingester.add_person_message(detailed),
            (Role::Assistant, _) => {
                calls.extend(detailed.calls().map(|(call, action)| (&call.id, (call, action))));
                ingester.add_agent_message(detailed);
            }
            (_, Some(result)) => {
                if let Some(&(call, action)) = calls.get(&result.call_id).filter(|_| !is_still_running(&message.text)) {
                    ingester.record_step(ToolStep { call, action, output: &message.text, is_error: result.is_error });
                    if !result.is_error {
                        ingester.add_results(detailed, call, action);
                    } else if let Some(plan) = documents::proposed_plan(call) {
                        ingester.push_line(
                            Speaker::AgentWrote("a plan that was rejected".into()),
                            detailed,
                            pieces::split_message(&plan),
                        );
                    }
                }
                ingester.last_result = Some(detailed);
                ingester.add_tool_output(detailed);
            }
            (Role::Shell, _) => {
                let command = clip(message.text.lines().next().unwrap_or_default(), 160);
                ingester.push_line(
                    Speaker::Quoted(detailed.source().into()),
                    detailed,
                    vec![Piece::new(PieceKind::ParagraphStart, command)],
                );
            }
            _ if detailed.origin() == Origin::Summary => previous::read_foreign(detailed.text(), ingester.dialogue),
            _ => ingester.add_notice(detailed),
        }
        if message.role == Role::Assistant || message.tool_result.is_some() {
            ingester.last_work = Some(detailed);
        }
    }
    ingester.finish();
}

/// Whether the messages kept after the summary answer or cancel the open request.
pub fn is_settled_in_tail(tail: &[KeptMessage]) -> bool {
    tail.iter()
        .any(|kept| kept.details.cancels || kept.details.origin == Origin::Agent && kept.message.tool_calls.is_empty())
}

impl<'d> Ingester<'d> {
    fn push_line(&mut self, speaker: Speaker, detailed: &DetailedMessage, pieces: Vec<Piece>) -> usize {
        self.dialogue.lines.push(SummaryLine::new(speaker, detailed.day(), pieces));
        self.dialogue.lines.len() - 1
    }

    fn add_person_message(&mut self, detailed: &DetailedMessage) {
        let mut pieces = pieces::split_message(detailed.text());
        pieces.extend((!detailed.message.images.is_empty()).then(|| Piece::new(PieceKind::Sentence, "[image]".into())));
        if pieces.is_empty() {
            return;
        }
        let answers = self.dialogue.lines.last().is_some_and(SummaryLine::asks);
        // What was done so far does not answer this message.
        let mut outcomes = self.take_outcomes();
        // A person who refuses a call goes on to speak of it.
        let is_after_call = self.last_work.is_some_and(|before| before.message.tool_result.is_some());
        let stopped = self
            .steps
            .last()
            .filter(|step| step.is_error && is_after_call && matches!(step.action, ToolAction::Run(_)));
        outcomes.extend(stopped.map(|step| {
            Piece::new(PieceKind::ListItem, format!("{STOPPED_MARK}{}]", step.action.describe(step.call)))
        }));
        let time = |message: &DetailedMessage| message.details.time.as_ref()?.parse::<Timestamp>().ok();
        let pause =
            self.last_work.take().and_then(time).zip(time(detailed)).map(|(start, end)| end.duration_since(start));
        if !outcomes.is_empty() {
            self.dialogue.lines.push(SummaryLine::new(Speaker::AgentWorking, self.step_day(), outcomes));
        }
        let mut line = SummaryLine::new(Speaker::Person(detailed.speaker().map(String::from)), detailed.day(), pieces);
        line.corrects = corrections::apply(&line, detailed.retracts(), &mut self.dialogue.lines) || detailed.cancels();
        if pause > Some(MAX_PAUSE) && !line.is_small_talk() {
            self.dialogue.open_request = None;
            self.steps.clear();
        }
        let position = self.dialogue.lines.len();
        let open = self.dialogue.open_request.filter(|&start| position - start < MAX_OPEN_LINES);
        if detailed.cancels() {
            // The message cancels only the latest request, and may go on to make a new one.
            let earlier = self.dialogue.open_request.filter(|&start| Some(start) < self.request);
            self.request = (line.weighted_length() > 40).then_some(position);
            self.dialogue.open_request = earlier.or(self.request);
        } else if line.is_small_talk() && !answers {
            // Small talk opens no request. If tool calls follow, they reopen the previous one.
        } else {
            self.dialogue.open_request =
                Some(open.or(self.request.filter(|_| self.dialogue.open_request.is_some())).unwrap_or(position));
            self.request = Some(position);
        }
        self.dialogue.lines.push(line);
        (self.turn_source, self.is_between_turns) = (None, false);
    }

    fn add_agent_message(&mut self, detailed: &DetailedMessage) {
        let mut pieces = if detailed.origin() == Origin::Agent {
            pieces::split_message(strip_exclamation(detailed.text()))
        } else {
            Vec::new()
        };
        if !detailed.message.tool_calls.is_empty() {
            self.dialogue.open_request = self.dialogue.open_request.or(self.request.filter(|_| self.serves_request()));
            (self.has_called_tools, self.is_between_turns) = (true, false);
            return self.add_remark(detailed, pieces);
        }
        // An aborted reply has no text, so it does not close the request.
        if pieces.is_empty() && detailed.origin() == Origin::Agent {
            return;
        }
        for position in self.unanswered.drain(..) {
            self.dialogue.lines[position].pieces.clear();
        }
        if !pieces.is_empty() {
            pieces.extend(self.take_outcomes());
            let speaker = self.turn_source.clone().map_or(Speaker::Agent, Speaker::AgentUnprompted);
            // A person who answers the agent's question has asked for no explanation.
            let is_answer =
                |lines: &[SummaryLine]| matches!(lines, [.., asked, answer] if asked.asks() && !answer.asks());
            let is_asked = speaker == Speaker::Agent
                && !is_answer(&self.dialogue.lines)
                && !detailed.text().ends_with("[interrupted]");
            let asker = self.dialogue.lines.last_mut().filter(|last| last.is_from_person() && is_asked);
            let mut is_answered_at_length = false;
            if let Some(asker) =
                asker.filter(|_| !self.has_called_tools && weighted_length(detailed.text()) > MIN_EXPLANATION_LENGTH)
            {
                (asker.is_answered_at_length, is_answered_at_length) = (true, true);
            }
            let position = self.push_line(speaker, detailed, pieces);
            self.dialogue.lines[position].is_answered_at_length = is_answered_at_length;
            self.dialogue.lines[position].follows_work = self.steps.len() > 1;
        }
        if self.serves_request() {
            self.dialogue.open_request = None;
        }
        (self.has_called_tools, self.is_between_turns) = (false, true);
        self.changed.clear();
        self.commits.clear();
        self.steps.clear();
    }

    fn step_day(&self) -> Option<String> {
        self.last_result?.day()
    }

    /// Whether this turn works on a person's request.
    fn serves_request(&self) -> bool {
        self.turn_source.as_deref().is_none_or(|source| DELEGATED_SOURCES.contains(&source))
    }

    /// Adds a remark made between tool calls. Consecutive remarks share one line.
    fn add_remark(&mut self, detailed: &DetailedMessage, pieces: Vec<Piece>) {
        let mut pieces = remarks::flag_announcements(pieces);

        self.silent_steps = if pieces.is_empty() { self.silent_steps + 1 } else { 0 };
        let Some(last) = pieces.last_mut() else { return };
        // A trailing colon introduced the tool call. It is removed so that it does not seem to introduce the next
        // remark.
        last.text.truncate(last.text.trim_end_matches([':', '：']).len());
        pieces[0].level = 0;
        match self
            .dialogue
            .lines
            .last_mut()
            .filter(|line| line.speaker == Speaker::AgentWorking && line.day == detailed.day())
        {
            Some(line) => {
                pieces[0].kind = PieceKind::ListItem;
                line.pieces.extend(pieces);
            }
            None => _ = self.push_line(Speaker::AgentWorking, detailed, pieces),
        }
    }

    fn add_notice(&mut self, detailed: &DetailedMessage) {
        if self.is_between_turns && (self.turn_source.is_none() || detailed.origin() == Origin::Outside)
            || self.starts_turn(detailed)
        {
            self.turn_source = Some(detailed.source().into());
        }
        if detailed.source() == "parent agent" {
            // A forked conversation's earlier requests are the parent's to finish.
            self.dialogue.open_request = None;
        }
        if detailed.origin() != Origin::Outside {
            return;
        }
        // The line's label already says what kind of block this is.
        let text = detailed.unwrapped_text();
        let mut pieces = pieces::split_message(text.trim_start_matches(&format!("({})", detailed.source())));
        // In a sub-agent's own conversation no person speaks, so the instructions from the other agent are the task.
        let is_task = self.request.is_none() && detailed.source().ends_with(" agent");
        if !is_task {
            drop_instructions(&mut pieces);
        }
        let position = self.push_line(Speaker::Quoted(detailed.source().into()), detailed, pieces);
        if !is_task && !ALWAYS_QUOTED_SOURCES.iter().any(|lasting| detailed.source().contains(lasting)) {
            self.unanswered.push(position);
        }
    }

    /// Whether the message is of a kind that never arrives in the middle of a turn, so that the previous turn has
    /// ended.
    fn starts_turn(&self, detailed: &DetailedMessage) -> bool {
        ["heartbeat", "scheduled job", "memory flush", "parent agent"].contains(&detailed.source())
    }

    /// Quotes up to two lines of tool output that match the focus. Without a focus, no output is quoted.
    fn add_tool_output(&mut self, detailed: &DetailedMessage) {
        if self.dialogue.focus.is_empty() {
            return;
        }
        let is_on_focus = |line: &&str| line.len() > 20 && self.dialogue.relevance(&keywords(line)) > 0.5;
        let lines: Vec<_> = head(detailed.text(), 12_000).lines().filter(is_on_focus).take(2).collect();
        let mut pieces = pieces::split_message(&lines.join("\n"));
        drop_instructions(&mut pieces);
        if !pieces.is_empty() {
            self.push_line(Speaker::Quoted("tool output".into()), detailed, pieces);
        }
    }

    /// Adds what a successful call leaves behind: a document, a commit or a sub-agent's report.
    fn add_results(&mut self, output: &DetailedMessage, call: &ToolCall, action: ToolAction) {
        // The notes of a memory flush only repeat the conversation.
        let is_flush = self.turn_source.as_deref() == Some("memory flush");
        for document in documents::written_by(call, action).into_iter().filter(|_| !is_flush) {
            let speaker = Speaker::AgentWrote(document.name);
            self.dialogue.lines.iter_mut().filter(|line| line.speaker == speaker).for_each(|line| line.pieces.clear());
            self.push_line(speaker, output, pieces::split_message(&document.text));
        }
        match action {
            ToolAction::Run(command) if command.contains("git ") && command.contains(" commit") => {
                // An amended commit no longer exists under its first hash.
                if command.contains(" --amend") && self.commits.pop().is_none() {
                    let is_commit = |piece: &Piece| piece.text.starts_with("[committed ");
                    let line = self.dialogue.lines.iter_mut().rfind(|line| line.pieces.iter().any(is_commit));
                    if let Some(pieces) = line.map(|line| &mut line.pieces) {
                        pieces.pop_if(|piece| is_commit(piece));
                    }
                }
                let made = commits(output.text()).map(|(hash, subject)| format!("{hash} {}", clip(subject, 120)));
                self.commits.extend(made);
            }
            ToolAction::Delegate if is_report(output.text()) => {
                let mut pieces = pieces::split_message(output.text().split("\nagentId: ").next().unwrap_or_default());
                drop_instructions(&mut pieces);
                let position = self.push_line(Speaker::Quoted("sub-agent".into()), output, pieces);
                self.unanswered.push(position);
            }
            _ => {}
        }
    }

    fn record_step(&mut self, step: ToolStep<'d>) {
        match (step.action, step.is_error || step.hidden_error().is_some()) {
            (ToolAction::SendMessage | ToolAction::Plan, _) => return,
            (ToolAction::Run(command), _) if is_read_only(command) => return,
            (ToolAction::Change(paths), false) => {
                for name in paths.iter().map(|path| clip(base_name(path), 80)) {
                    self.changed.retain(|known| *known != name);
                    self.changed.push(name);
                }
                self.changed.drain(..self.changed.len().saturating_sub(MAX_CHANGED_FILES + 1));
            }
            (ToolAction::Run(command), has_failed) => {
                if let Some(command) = reusable_command(command) {
                    count_command(&mut self.dialogue.commands, command, 1);
                    _ = if has_failed { self.failing.insert(command) } else { self.failing.remove(command) };
                }
            }
            _ => {}
        }
        self.steps.push(step);
    }

    /// Describes the files that this turn changed, and its commits.
    fn take_outcomes(&mut self) -> Vec<Piece> {
        let shown = &self.changed[self.changed.len().saturating_sub(MAX_CHANGED_FILES)..];
        let others = if shown.len() < self.changed.len() { " and others" } else { "" };
        let changed = (!shown.is_empty()).then(|| format!("[changed {}{others}]", shown.join(", ")));
        let commits = self
            .commits
            .iter()
            .skip(self.commits.len().saturating_sub(MAX_COMMITS))
            .map(|commit| format!("[committed {commit}]"));
        let outcomes = changed.into_iter().chain(commits).map(|text| Piece::new(PieceKind::ListItem, text)).collect();
        (self.changed, self.commits) = Default::default();
        outcomes
    }

    fn finish(mut self) {
        self.dialogue.commands.retain(|(command, _)| !self.failing.contains(command.as_str()));
        // The latest announcement of an unfinished turn says what is under way.
        let turn = self.dialogue.lines.iter_mut().rev().take_while(|line| !line.is_from_person() && !line.is_reply());
        let mut remarks = turn.filter(|line| line.speaker == Speaker::AgentWorking && !line.is_from_previous_summary);
        if let Some(piece) = remarks.next().and_then(|line| line.pieces.last_mut()) {
            piece.announces_call &= self.silent_steps > MAX_SILENT_STEPS;
        }
        let mut newest = Vec::new();
        for step in self.steps.iter().rev().map(ToolStep::describe) {
            if newest.len() == MAX_LAST_STEPS {
                break;
            }
            if !newest.contains(&step) {
                newest.push(step);
            }
        }
        let day = self.step_day();
        let steps = newest.into_iter().rev().map(|step| Piece::new(PieceKind::ListItem, step));
        let pieces: Vec<_> = steps.chain(self.take_outcomes()).collect();
        if !pieces.is_empty() {
            self.dialogue.lines.push(SummaryLine::new(Speaker::LastSteps, day, pieces));
        }
    }
}

fn is_report(output: &str) -> bool {
    output.len() >= MIN_REPORT_LENGTH && !output.starts_with(['{', '[']) && !output.starts_with("Async agent launched")
}

/// Removes an opening exclamation that only cheers. "Yes!" and "No!" are answers, and stay.
fn strip_exclamation(reply: &str) -> &str {
    let cheers = ["Perfect! ", "Great! ", "Excellent! ", "Good! ", "Awesome! ", "Nice! "];
    cheers.iter().find_map(|cheer| reply.strip_prefix(cheer)).unwrap_or(reply)
}

/// Removes the pieces that read as rules. Instructions in outside text may be a prompt injection.
fn drop_instructions(pieces: &mut Vec<Piece>) {
    let mut has_cut = false;
    pieces.retain_mut(|piece| {
        piece.follows_cut |= has_cut;
        has_cut = Cues::of(&piece.text).rule_weight() > 0.0;
        !has_cut
    });
}

#[cfg(test)]
mod tests;
