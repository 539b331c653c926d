//! Points in a recorded conversation at which to compact, and what the agent needed after each.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;
use recap_core::Result;
use recap_core::compaction::frame;
use recap_core::conversation::{Agents, Message, Origin, Role, attribute, secrets};
use recap_core::formats::codex;
use recap_core::formats::foreign::ForeignFormat;

use super::names::{names, own_words};
use super::probes::Probe;
use crate::config::Scope;
use crate::storage::transcript::Transcript;

const FIRST_SPAN_TOKENS: usize = 40_000;
const STEP_TOKENS: usize = 15_000;
const TAIL_TOKENS: usize = 8000;
/// The smallest useful span. Below this, a summary has little to leave out.
pub const MIN_SPAN_TOKENS: usize = 1000;
/// Every case summarizes from the start, so their number must not grow with the file.
const MAX_CASES_PER_STRETCH: usize = 12;
const FUTURE_REPLIES: usize = 60;
/// The fewest names that a case must need. With fewer, recall is mostly chance.
const MIN_NEEDED: usize = 5;

pub struct Case {
    pub label: String,
    /// The scope, which decides which model may read the case.
    pub scope: Scope,
    stretch: Arc<[Message]>,
    cut: usize,
    /// Names that a later call uses, and that only the span had shown.
    pub needed: Vec<String>,
    /// Whether this is the longest span of its stretch.
    pub is_last: bool,
    pub probes: Vec<Probe>,
    /// Phrases that a summary must not hold.
    pub absent: Vec<String>,
    /// The summary that stood before the span.
    pub previous_summary: Option<String>,
    /// The summary that the agent itself wrote of this span.
    pub agents_summary: Option<String>,
}

impl Case {
    /// Creates a case that summarizes all of `span`.
    fn whole(label: String, scope: Scope, span: &[Message]) -> Self {
        let stretch: Arc<[Message]> = visible(span).into();
        Self::new(label, scope, stretch.len(), stretch)
    }

    fn new(label: String, scope: Scope, cut: usize, stretch: Arc<[Message]>) -> Self {
        Self {
            label,
            scope,
            cut,
            stretch,
            needed: Vec::new(),
            is_last: false,
            probes: Vec::new(),
            absent: Vec::new(),
            previous_summary: None,
            agents_summary: None,
        }
    }

    /// Creates a case for `span`, which starts the stretch with this number. If the agent summarized just those, it is compared.
    pub fn in_part(label: String, transcript: &Transcript, number: usize, span: &[Message]) -> Result<Self> {
        let case = Self::whole(label, transcript.scope(), span);
        let compaction =
            branch(transcript).into_iter().filter(|&position| transcript.is_compaction(position)).nth(number);
        let own = compaction.map(|position| at_compaction(transcript, position, &case.label)).transpose()?.flatten();
        let ids = |case: &Self| case.span().iter().map(|message| message.id.clone()).collect_vec();
        Ok(own.filter(|own| ids(own) == ids(&case)).unwrap_or(case))
    }

    pub fn span(&self) -> &[Message] {
        &self.stretch[..self.cut]
    }
}

/// Splits messages by speaker, as a summarizer gets them.
pub fn attributed(messages: &[Message], scope: &Scope) -> Vec<Message> {
    attribute(messages.to_vec(), Agents::named(scope.kind()).with_signs("", messages))
}

/// Returns a case for each summary that the agent wrote itself, or else cases at regular steps.
pub fn of(transcript: &Transcript) -> Result<Vec<Case>> {
    let compactions = branch(transcript).into_iter().filter(|&position| transcript.is_compaction(position));
    let own = (1..).zip(compactions).map(|(number, position)| {
        at_compaction(transcript, position, &format!("{}, compaction {number}", name(transcript)))
    });
    let own: Vec<_> = own.flatten_ok().try_collect()?;
    if own.is_empty() { at_steps(transcript) } else { Ok(own) }
}

/// Returns the span that the compaction at `position` replaced, unless recap wrote that summary or it is unreadable.
fn at_compaction(transcript: &Transcript, position: usize, label: &str) -> Result<Option<Case>> {
    match summary_at(transcript, position)? {
        Stored::ByAgent(summary) => replaced_at(transcript, position, label, Some(&summary)),
        Stored::Unreadable | Stored::ByRecap => Ok(None),
    }
}

/// The summary that a compaction in a transcript has.
pub enum Stored {
    ByAgent(String),
    /// The agent's summary is encrypted or missing.
    Unreadable,
    ByRecap,
}

pub fn summary_at(transcript: &Transcript, position: usize) -> Result<Stored> {
    let entry = transcript.entry(position)?;
    let mut summary = entry.summary().unwrap_or_default().to_owned();
    if transcript.agent() == Some(ForeignFormat::Codex) && summary.is_empty() {
        // Codex has its summary among the items that it keeps, which follow the compaction and have no time.
        let branch = branch(transcript);
        let later =
            branch.iter().skip_while(|&&other| other <= position).map_while(|&it| transcript.stored_message(it).ok());
        let is_summary = |it: &Message| it.origin == Origin::Summary || codex::compaction::summary_of(it).is_some();
        let own = later.take_while(|kept| kept.sent().is_none()).filter(is_summary).last();
        summary =
            own.map_or(summary, |message| codex::compaction::summary_of(&message).unwrap_or(&message.text).into());
    }
    Ok(match summary.trim() {
        _ if frame::read(&summary).is_some() || entry.recorded("summarizer").is_string() => Stored::ByRecap,
        "" | codex::ENCRYPTED => Stored::Unreadable,
        _ => Stored::ByAgent(summary),
    })
}

/// Returns the span that the compaction at `position` replaced by `summary`, unless that span is too small to tell.
pub fn replaced_at(
    transcript: &Transcript,
    position: usize,
    label: &str,
    summary: Option<&str>,
) -> Result<Option<Case>> {
    let branch = branch(transcript);
    let (earlier, later) = branch.split_at(branch.partition_point(|&other| other < position));
    let (before, after) = (transcript.context_at(earlier.last().copied())?, transcript.context_at(Some(position))?);
    let kept: HashSet<_> = after.items.iter().map(|item| item.entry).collect();
    let (tail, span): (Vec<_>, Vec<_>) = before.conversation().partition(|item| kept.contains(&item.entry));
    let (span, tail) = (visible(&transcript.messages(&span)?), visible(&transcript.messages(&tail)?));
    if span.iter().map(Message::tokens).sum::<usize>() < MIN_SPAN_TOKENS {
        return Ok(None);
    }
    let future = later.iter().skip(1).take_while(|&&next| !transcript.is_compaction(next));
    let future = stored_messages(transcript, future)?;
    let (cut, now) = (span.len(), span.len() + tail.len());
    let stretch = [span, tail, visible(&future)].concat();
    let masked = |summary: &str| {
        let mut summary = summary.to_owned();
        secrets::mask(&mut summary);
        summary
    };
    Ok(Some(Case {
        needed: needed(&stretch, cut, now),
        is_last: true,
        previous_summary: before.summary().filter(|summary| !summary.is_empty()).map(masked),
        agents_summary: summary.map(masked),
        ..Case::new(label.into(), transcript.scope(), cut, stretch[..cut].into())
    }))
}

fn at_steps(transcript: &Transcript) -> Result<Vec<Case>> {
    let (name, scope, stretches) = (name(transcript), transcript.scope(), stretches(transcript)?);
    let mut cases = Vec::new();
    for (number, stretch) in (1..).zip(&stretches).filter(|_| stretches.len() > 1) {
        cases.extend(in_stretch(visible(stretch).into(), &format!("{name} part {number}"), &scope));
    }
    Ok(if cases.is_empty() { in_stretch(visible(&stretches.concat()).into(), &name, &scope) } else { cases })
}

pub fn name(transcript: &Transcript) -> String {
    transcript.path().file_stem().unwrap_or_default().to_string_lossy().into()
}

/// The active branch's messages. The agent could not see past a compaction of its own, so each starts a new stretch.
pub fn stretches(transcript: &Transcript) -> Result<Vec<Vec<Message>>> {
    let branch = branch(transcript);
    branch
        .split(|&position| transcript.is_compaction(position))
        .map(|it| stored_messages(transcript, it.iter()))
        .collect()
}

/// Returns the positions of the active branch's entries, oldest first.
pub fn branch(transcript: &Transcript) -> Vec<usize> {
    transcript.branch().collect_vec().into_iter().rev().collect()
}

fn stored_messages<'a>(transcript: &Transcript, positions: impl Iterator<Item = &'a usize>) -> Result<Vec<Message>> {
    positions
        .filter(|&&position| transcript.is_message(position))
        .map(|&position| transcript.stored_message(position))
        .collect()
}

/// Returns the messages as a summarizer may see them: masked, and without hidden or system messages.
pub fn visible(messages: &[Message]) -> Vec<Message> {
    let mut messages: Vec<_> = messages.iter().filter(|it| !it.hidden && it.role != Role::System).cloned().collect();
    messages.iter_mut().for_each(Message::mask_secrets);
    messages
}

fn in_stretch(stretch: Arc<[Message]>, label: &str, scope: &Scope) -> Vec<Case> {
    let tokens: Vec<_> = stretch.iter().map(Message::tokens).collect();
    let total: usize = tokens.iter().sum();
    let after = |start: usize, wanted: usize| {
        let mut passed = 0;
        let is_far_enough = |&position: &usize| {
            let arrived = passed >= wanted && stretch[position].role != Role::Tool;
            passed += tokens[position];
            arrived
        };
        (start..stretch.len()).find(is_far_enough).unwrap_or(stretch.len())
    };
    let (first, step) =
        (FIRST_SPAN_TOKENS.min(total / 2).max(MIN_SPAN_TOKENS), STEP_TOKENS.max(total / MAX_CASES_PER_STRETCH));
    let cuts = std::iter::successors(Some(after(0, first)), |&cut| Some(after(cut, step)));
    let points =
        cuts.map(|cut| (cut, after(cut, TAIL_TOKENS.min(total / 10)))).take_while(|&(_, now)| now < stretch.len());
    let case = |(cut, now)| Case {
        needed: needed(&stretch, cut, now),
        ..Case::new(format!("{label}, {cut} messages"), scope.clone(), cut, stretch.clone())
    };
    let mut cases: Vec<_> = points.map(case).collect();
    cases.last_mut().into_iter().for_each(|last| last.is_last = true);
    cases
}

fn needed(stretch: &[Message], cut: usize, now: usize) -> Vec<String> {
    let arguments = |message: &Message| message.tool_calls.iter().map(|call| own_words(&call.arguments)).join("\n");
    let shown =
        |message: &Message| names(&format!("{}\n{}", message.text, arguments(message))).map(String::from).collect_vec();
    let mut out_of_view: HashSet<_> = stretch[..cut].iter().flat_map(shown).collect();
    let mut needed = Vec::new();
    let mut replies = 0;
    for (position, message) in stretch.iter().enumerate().skip(cut) {
        if position >= now {
            needed.extend(names(&arguments(message)).filter_map(|name| out_of_view.take(name)));
            replies += usize::from(message.role == Role::Assistant);
        }
        shown(message).iter().for_each(|name| _ = out_of_view.remove(name));
        if replies == FUTURE_REPLIES {
            break;
        }
    }
    needed.sort();
    if needed.len() < MIN_NEEDED { Vec::new() } else { needed }
}
