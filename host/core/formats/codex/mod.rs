//! The rollouts of Codex: a list of Responses items, among events that the model never sees.

mod authors;
pub mod compaction;

use serde_json::json;

use super::decoder::Decoder;
use super::pi;
use super::steps::{Addition, Branch, Compaction, Event, Line, Step, part_id};
use super::summary::{summary_in, summary_message};
use super::wire::responses;
use crate::conversation::{Message, Origin, Role};
use crate::json::raw::Raw;
use crate::{Error, Result};
use authors::{Authors, TypedEvent, is_typed_event};

/// The tokens of earlier typed messages that an old-style compaction, which lists no items, keeps.
const KEPT_TOKENS: usize = 20_000;
pub const ENCRYPTED: &str =
    "Codex's own summary of the earlier conversation stood here. It is encrypted, so what it says is not known.";

pub fn recognizes(line: &Line) -> bool {
    line.fields.has("payload") && ["session_meta", "response_item"].contains(&line.kind.as_str())
}

pub fn read<'a>(lines: &[Line<'a>], branch: &mut Branch<'a>) {
    let mut reader =
        Reader { steps: &mut branch.steps, decoder: Decoder::default(), authors: Authors::new(lines), start: 0 };
    for (position, line) in lines.iter().enumerate() {
        let payload = line.fields.get("payload");
        match line.kind.as_str() {
            "response_item" => {
                let mut events = lines[position + 1..].iter().take_while(|next| next.kind != "response_item");
                let typed_event = if events.any(is_typed_event) { TypedEvent::Present } else { TypedEvent::Absent };
                reader.item(format!("line-{}", line.number), line, payload, typed_event);
            }
            "compacted" => reader.compacted(line, payload, duration_of(line, &lines[..position])),
            "event_msg" if payload.get("type").json() == r#""thread_rolled_back""# => {
                reader.roll_back(payload.get("num_turns").number().unwrap_or(0.0) as usize);
            }
            _ if has_base(line) => {
                branch
                    .warnings
                    .push((line.number, "the conversation starts in another file, which is not read".into()));
            }
            _ => {}
        }
    }
}

/// Codex compacts at the start of a turn, or once its tools have answered.
fn duration_of(compacted: &Line, before: &[Line]) -> Option<i64> {
    let is_cause = |kind: String| kind == "task_started" || kind.ends_with("_output");
    let cause = before.iter().rfind(|line| line.fields.get("payload").get("type").text().is_some_and(is_cause))?;
    Some(compacted.time()? - cause.time()?)
}

/// A conversation that was reverted or forked may start in another rollout.
fn has_base(line: &Line) -> bool {
    line.kind == "session_meta" && line.fields.get("payload").get("history_base").is_set()
}

struct Reader<'a, 'h> {
    steps: &'h mut Vec<Step<'a>>,
    decoder: Decoder,
    authors: Authors,
    /// The first step of the context.
    start: usize,
}

impl<'a> Reader<'a, '_> {
    fn item(&mut self, id: String, line: &Line, json: Raw<'a>, typed_event: TypedEvent) {
        let item = json.fields();
        let was_in_reply = self.decoder.is_in_reply;
        responses::decode(json, &item, &mut self.decoder);
        let mut messages: Vec<_> = self.decoder.messages.drain(..).map(|(_, message)| message).collect();
        match messages.first().map(|message| message.role) {
            _ if item.text("type") == "compaction" => {
                let summary = compaction::summary_in_item(json).unwrap_or_else(|| ENCRYPTED.into());
                messages = vec![Message::new(Role::Custom, summary).by(Origin::Summary, "")]
            }
            Some(Role::User) => messages = self.authors.attribute(messages.remove(0), &item, typed_event),
            Some(Role::Tool) => self.authors.note_output(&messages[0].text),
            Some(Role::Assistant) if was_in_reply => {
                if let Some(Step { event: Event::Message(reply), records, .. }) = self.steps.last_mut()
                    && reply.role == Role::Assistant
                {
                    reply.absorb(messages.remove(0));
                    records.push(json);
                }
            }
            _ => {}
        }
        for (position, message) in messages.into_iter().enumerate() {
            self.steps.push(Step::new(part_id(&id, position), line, message.into(), json));
        }
    }

    fn compacted(&mut self, line: &Line, payload: Raw<'a>, duration_ms: Option<i64>) {
        let id = format!("line-{}", line.number);
        let (listed, mut summary) = (payload.get("replacement_history"), String::new());
        let items = if listed.is_list() { listed.items() } else { self.typed_items() };
        let step = self.steps.len();
        self.steps.push(Step::new(id.clone(), line, Event::Compaction(Compaction::default()), payload));
        (self.start, self.decoder.is_in_reply) = (self.steps.len(), false);
        for (position, item) in items.into_iter().enumerate() {
            let text = super::decoder::plain(Role::User, item.get("content")).text;
            match summary_in(&text)
                .filter(|_| summary.is_empty() && payload.get("message").text().as_ref() == Some(&text))
            {
                Some((ours, _)) => summary = ours.into(),
                None => self.item(format!("{id}-{position}"), line, item, TypedEvent::Unknown),
            }
        }
        // A kept item was not sent at the time of the compaction.
        self.steps[self.start..].iter_mut().for_each(|kept| kept.time = None);
        if !listed.is_list() {
            summary = payload.get("message").text().unwrap_or_default();
        }
        self.steps[step].event = Event::Compaction(Compaction { summary, duration_ms, ..Compaction::default() });
    }

    /// Returns the newest typed messages, which an old-style compaction keeps.
    fn typed_items(&self) -> Vec<Raw<'a>> {
        let mut items = Vec::new();
        let mut tokens = 0;
        for step in self.steps[self.start..].iter().rev().filter(|step| starts_turn(step)) {
            tokens += step.message().map_or(0, Message::tokens);
            if tokens > KEPT_TOKENS {
                break;
            }
            items.push(step.records[0]);
        }
        items.reverse();
        items
    }

    fn roll_back(&mut self, turns: usize) {
        let starts = (self.start..self.steps.len()).rev().filter(|&position| starts_turn(&self.steps[position]));
        self.steps.truncate(starts.take(turns).last().unwrap_or(self.steps.len()));
        self.decoder.is_in_reply = false;
    }
}

fn starts_turn(step: &Step) -> bool {
    step.message().is_some_and(|message| message.is_from_person)
}

/// Returns a `compacted` line that lists the whole new context, with each kept item unchanged.
pub fn compaction_line(lines: &[Line], branch: &Branch, addition: &Addition) -> Result<String> {
    let starts_elsewhere = lines.iter().any(has_base);
    if starts_elsewhere && lines.iter().all(|line| line.kind != "compacted") {
        return Err(Error::input(
            "this conversation starts in another file, and a compacted copy would lose that part. Compact it in Codex",
        ));
    }
    let context = branch.steps.rsplit(|step| step.message().is_none()).next().unwrap_or_default();
    let kept = branch.since(addition.first_kept);
    let is_carried = |step: &&Step| {
        step.message().is_some_and(|it| it.role == Role::System) || responses::is_carried(&step.records[0].fields())
    };
    let carried = context[..context.len().saturating_sub(kept.len())].iter().filter(is_carried);

    let text = summary_message(addition.summary);
    let summary =
        json!({ "type": "message", "role": "user", "content": [{ "type": "input_text", "text": text }] }).to_string();
    let mut items: Vec<&str> = carried.flat_map(|step| &step.records).map(|item| item.json()).collect();
    items.push(&summary);
    items.extend(kept.iter().flat_map(|step| &step.records).map(|item| item.json()));
    items.dedup_by_key(|item| item.as_ptr());

    let last_ordinal = lines.last().and_then(|line| line.fields.get("ordinal").number());
    let ordinal = last_ordinal.map_or(String::new(), |last| format!(r#""ordinal":{},"#, last + 1.0));
    let (time, text, items) = (json!(pi::entry::now()), json!(text), items.join(","));
    Ok(format!(
        r#"{{"timestamp":{time},{ordinal}"type":"compacted","payload":{{"message":{text},"replacement_history":[{items}]}}}}"#
    ) + "\n")
}
