//! The transcripts of Claude Code 2.1: a tree of entries that hold Anthropic's messages.

mod branch;
mod queue;
pub mod rows;

use serde_json::json;

use super::blocks::readable;
use super::decoder::{Block, Decoder, plain};
use super::pi;
use super::steps::{Addition, Branch, Compaction, Event, Line, Step, part_id};
use super::summary::{framed_in_claude_code, summary_in, summary_message};
use super::wire::anthropic;
use crate::conversation::{Message, Origin, Role};
use crate::json::raw::Fields;
use queue::Queue;

pub fn recognizes(line: &Line) -> bool {
    line.fields.has("uuid") && line.fields.has("parentUuid")
        || ["file-history-snapshot", "queue-operation"].contains(&line.kind.as_str())
}

pub fn read<'a>(lines: &[Line<'a>], branch: &mut Branch<'a>) {
    let is_active = branch::active(lines, &mut branch.warnings);
    let mut reader = Reader { steps: &mut branch.steps, decoder: Decoder::default(), reply: None, boundary: None };
    let mut queue = Queue::new(lines);
    let mut is_on_branch = true;
    for (line, is_active) in lines.iter().zip(is_active) {
        if line.kind == "user" || line.kind == "assistant" {
            is_on_branch = is_active;
        }
        if line.kind == "user"
            && let Some(words) = line.fields.get("message").get("content").text()
        {
            queue.forget(&words);
        }
        match line.kind.as_str() {
            "queue-operation" => {
                if let Some(words) = queue.apply(line).filter(|_| is_on_branch) {
                    reader.push(format!("line-{}", line.number), line, Message::new(Role::User, words));
                }
            }
            _ if !is_active => {}
            "user" => reader.user(line),
            "assistant" => reader.assistant(line),
            "attachment" => reader.attachment(line),
            _ if branch::is_boundary(line) => reader.boundary(line, lines),
            _ => {}
        }
    }
}

struct Reader<'a, 'h> {
    steps: &'h mut Vec<Step<'a>>,
    decoder: Decoder,
    /// The id of the last reply, and its step. Each of its blocks has an entry of its own.
    reply: Option<(String, usize)>,
    /// The step of the compaction whose summary is still to come.
    boundary: Option<usize>,
}

impl<'a> Reader<'a, '_> {
    fn push(&mut self, id: String, line: &Line<'a>, message: Message) {
        self.steps.push(Step::new(id, line, message.into(), line.json));
    }

    fn decode(&mut self, role: Role, line: &Line) -> Vec<Message> {
        anthropic::decode(role, &Block::all(line.fields.get("message").get("content")), &mut self.decoder);
        self.decoder.messages.drain(..).map(|(_, message)| message).collect()
    }

    fn assistant(&mut self, line: &Line<'a>) {
        let reply_id = line.fields.get("message").get("id").text();
        // Claude Code stores its own notices, such as that of a usage limit, as replies.
        let is_notice = line.fields.get("isApiErrorMessage").is_true()
            || line.fields.get("message").get("model").text().is_some_and(|model| model == "<synthetic>");
        for (position, message) in self.decode(Role::Assistant, line).into_iter().enumerate() {
            let message = if is_notice { message.by(Origin::Runtime, "notice") } else { message };
            let same_reply =
                self.reply.as_ref().filter(|(id, _)| Some(id) == reply_id.as_ref() && message.role == Role::Assistant);
            if let Some(Step { event: Event::Message(reply), records, .. }) =
                same_reply.map(|&(_, step)| &mut self.steps[step])
            {
                reply.absorb(message);
                records.push(line.json);
                continue;
            }
            self.reply = reply_id.clone().filter(|_| message.role == Role::Assistant).map(|id| (id, self.steps.len()));
            self.push(part_id(&line.fields.text("uuid"), position), line, message);
        }
    }

    fn user(&mut self, line: &Line<'a>) {
        for (position, mut message) in self.decode(Role::User, line).into_iter().enumerate() {
            if let Some(result) = &mut message.tool_result {
                let answers = line.fields.get("toolUseResult").get("answers");
                result.answers = answers.is_object().then(|| answers.json().into());
            } else if (line.fields.get("isCompactSummary").is_true() || summary_in(&message.text).is_some())
                && let Some(Event::Compaction(Compaction { summary, .. })) =
                    self.boundary.take().map(|step| &mut self.steps[step].event)
            {
                let ours = summary_in(&message.text).map(|(ours, _)| ours).or(framed_in_claude_code(&message.text));
                *summary = ours.unwrap_or(&message.text).into();
                continue;
            } else {
                message = with_origin(message, &line.fields);
                self.reply = None;
            }
            self.push(part_id(&line.fields.text("uuid"), position), line, message);
        }
    }

    fn attachment(&mut self, line: &Line<'a>) {
        let attachment = line.fields.get("attachment").fields();
        let kind = attachment.text("type");
        let message = match (kind.as_str(), attachment.text("commandMode").as_str()) {
            ("queued_command", "task-notification") => {
                plain(Role::User, attachment.get("prompt")).by(Origin::Outside, "background task")
            }
            ("queued_command", _) => with_origin(plain(Role::User, attachment.get("prompt")), &attachment),
            // These are for the terminal, not for the model.
            ("hook_success" | "hook_system_message", _) => return,
            _ => Message::new(Role::Custom, readable(attachment.first(&["content", "snippet"])))
                .by(Origin::Runtime, &kind),
        };
        if !message.is_empty() {
            self.push(line.fields.text("uuid"), line, message);
        }
    }

    fn boundary(&mut self, line: &Line<'a>, lines: &[Line]) {
        let head = branch::preserved(line).map(|[head, ..]| head);
        // The head may be an entry that holds no message, so the tail starts with the first step that reaches it.
        let head = head.and_then(|head| lines.iter().rfind(|line| line.fields.text("uuid") == head));
        let reaches_head = |step: &&Step| {
            head.is_some_and(|head| {
                step.records.iter().any(|record| record.json().as_ptr() >= head.json.json().as_ptr())
            })
        };
        let first_kept = self.steps.iter().rev().take_while(reaches_head).last().map(|step| step.id.clone());
        let tokens_before = line.fields.get("compactMetadata").get("preTokens").number();
        (self.reply, self.boundary) = (None, Some(self.steps.len()));
        let duration_ms = duration_of(line, lines);
        let compaction = Compaction { first_kept, tokens_before, duration_ms, ..Compaction::default() };
        self.steps.push(Step::new(line.fields.text("uuid"), line, Event::Compaction(compaction), line.json));
    }
}

/// Returns how long the compaction took that ends in `boundary`. Older versions do not record that.
fn duration_of(boundary: &Line, lines: &[Line]) -> Option<i64> {
    let metadata = boundary.fields.get("compactMetadata");
    if let Some(recorded) = metadata.get("durationMs").number() {
        return Some(recorded as i64);
    }
    let (end, (before, after)) =
        (boundary.time()?, lines.split_at(lines.partition_point(|it| it.number < boundary.number)));
    // The command or the prompt that started it is stored after the summary, with the time at which it was typed.
    let typed = after.iter().take_while(|it| it.kind != "assistant");
    let typed = typed.filter(|it| it.kind == "user" && !it.fields.get("isCompactSummary").is_true());
    let is_automatic = metadata.get("trigger").text().is_some_and(|trigger| trigger == "auto");
    let last_step = before.iter().rev().find_map(Line::time).filter(|_| is_automatic);
    Some(end - typed.filter_map(Line::time).find(|&time| time < end).max(last_step)?)
}

fn with_origin(message: Message, entry: &Fields) -> Message {
    match entry.get("origin").get("kind").text().as_deref() {
        _ if entry.get("isCompactSummary").is_true() => message.by(Origin::Summary, ""),
        _ if entry.get("isMeta").is_true() => message.by(Origin::Runtime, "notice"),
        _ if entry.get("isSidechain").is_true() => message.by(Origin::Outside, "parent agent"),
        Some("human") => Message { is_from_person: !message.text.starts_with("[Request interrupted"), ..message },
        Some("task-notification") => message.by(Origin::Outside, "background task"),
        Some("channel") => message.by(Origin::Outside, "channel"),
        Some("peer" | "coordinator" | "observer") => message.by(Origin::Outside, "another agent"),
        Some("auto-continuation" | "observer-activity") => message.by(Origin::Runtime, "notice"),
        _ => message,
    }
}

/// A boundary that names the kept entries, and the summary that they follow.
pub fn compaction(branch: &Branch, addition: &Addition) -> String {
    let kept = branch.since(addition.first_kept).iter().filter(|step| step.message().is_some());
    let mut kept: Vec<_> = kept.flat_map(|step| &step.records).collect();
    kept.sort_by_key(|record| record.json().as_ptr());
    let mut kept: Vec<_> = kept.into_iter().filter_map(|record| record.get("uuid").text()).collect();
    kept.dedup();

    let records = branch.steps.iter().flat_map(|step| &step.records).filter(|record| record.get("uuid").is_set());
    let last = records.max_by_key(|record| record.json().as_ptr()).copied().unwrap_or_default().fields();
    let [boundary_id, summary_id] = [(); 2].map(|()| uuid::Uuid::new_v4().to_string());
    let mut boundary = json!({
        "parentUuid": null,
        "logicalParentUuid": last.text("uuid"),
        "type": "system",
        "subtype": "compact_boundary",
        "content": "Conversation compacted",
        "level": "info",
        "compactMetadata": { "trigger": "manual", "preTokens": addition.tokens_before },
        "uuid": boundary_id,
    });
    if let (Some(head), Some(tail)) = (kept.first(), kept.last()) {
        let metadata = &mut boundary["compactMetadata"];
        metadata["preservedSegment"] = json!({ "headUuid": head, "anchorUuid": summary_id, "tailUuid": tail });
        metadata["preservedMessages"] = json!({ "anchorUuid": summary_id, "uuids": kept });
    }
    let mut summary = json!({
        "parentUuid": boundary_id,
        "type": "user",
        "message": { "role": "user", "content": summary_message(addition.summary) },
        "isVisibleInTranscriptOnly": true,
        "isCompactSummary": true,
        "uuid": summary_id,
    });
    for entry in [&mut boundary, &mut summary] {
        entry["timestamp"] = pi::entry::now().into();
        entry["isSidechain"] = last.get("isSidechain").is_true().into();
        for name in ["userType", "cwd", "sessionId", "version", "gitBranch"].into_iter().filter(|name| last.has(name)) {
            entry[name] = last.text(name).into();
        }
    }
    format!("{boundary}\n{summary}\n")
}
