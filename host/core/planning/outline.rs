//! A conversation as a planner sees it: sizes, roles and files, and no text.

use std::sync::Arc;

use foldhash::HashMap;

use super::stub;
use crate::conversation::tools::{ToolClass, ToolUse};
use crate::conversation::{Agents, Message, Origin, Role, Shape, main_origin, may_quote_person, secrets};
use crate::text::{chars, head};

/// The limits keep an outline small, whatever a call holds.
const MAX_PATHS: usize = 16;
const MAX_NAME_CHARS: usize = 300;

#[derive(Debug, Clone)]
pub struct OutlinedTool {
    pub name: String,
    pub class: ToolClass,
    pub paths: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct OutlinedMessage {
    pub shape: Shape,
    pub origin: Origin,
    pub time: Option<jiff::Timestamp>,
    /// The calls of a reply. In an [`Outline`], a result has the call that it answers.
    pub tools: Vec<Arc<OutlinedTool>>,
    pub chars: usize,
    pub images: usize,
    /// Whether a stub may take its place. Only an [`Outline`] knows all that forbids it.
    pub can_stub: bool,
    pub is_trimmed: bool,
}

impl OutlinedMessage {
    pub fn of(message: &Message, agents: Agents) -> Self {
        let tool = |call: &crate::conversation::ToolCall| {
            let ToolUse { class, paths, .. } = ToolUse::of(call);
            let mut paths = Vec::from_iter(paths.into_iter().take(MAX_PATHS));
            for path in &mut paths {
                secrets::mask(path);
                path.truncate(head(path, MAX_NAME_CHARS).len());
            }
            Arc::new(OutlinedTool { name: head(&call.name, MAX_NAME_CHARS).into(), class, paths })
        };
        let shape = message.shape();
        Self {
            origin: main_origin(message, agents),
            time: message.sent(),
            tools: message.tool_calls.iter().map(tool).collect(),
            chars: chars(&message.text),
            images: message.images.len(),
            // An attachment may be what loads a tool.
            can_stub: message.role == Role::Tool
                && shape.tokens as usize > 2 * stub::TOKENS
                && message.attachments.is_empty()
                && !may_quote_person(message),
            is_trimmed: stub::trimming_note(&message.text).is_some(),
            shape,
        }
    }

    pub fn tokens(&self) -> usize {
        self.shape.tokens as usize
    }

    pub fn memory_bytes(&self) -> usize {
        let of_tool = |tool: &Arc<OutlinedTool>| {
            let texts = tool.paths.iter().chain([&tool.name]);
            size_of::<OutlinedTool>() + texts.map(|text| size_of::<String>() + text.len()).sum::<usize>()
        };
        size_of::<Self>() + self.tools.iter().map(of_tool).sum::<usize>()
    }
}

/// The messages since the last summary.
pub struct Outline(Vec<OutlinedMessage>);

impl Outline {
    pub fn of(messages: &[Message], agents: Agents) -> Self {
        Self::new(messages.iter().map(|message| OutlinedMessage::of(message, agents)).collect())
    }

    /// Joins messages that were outlined one by one.
    pub fn new(messages: Vec<OutlinedMessage>) -> Self {
        let mut outline = Self(messages);
        let (last_reply, mut calls) = (outline.sent_before(), HashMap::default());
        for (position, message) in outline.0.iter_mut().enumerate() {
            calls.extend(message.shape.calls.iter().copied().zip(message.tools.iter().cloned()));
            message.tools.extend(message.shape.answers.and_then(|id| calls.get(&id)).cloned());
            let is_dialogue = |tool: &Arc<OutlinedTool>| matches!(tool.class, ToolClass::Question | ToolClass::Message);
            // Without its call, nothing shows that a result is no person's answer.
            message.can_stub &= position < last_reply && message.tools.first().is_some_and(|tool| !is_dialogue(tool));
        }
        outline
    }

    /// For an agent that cannot replace a result.
    pub fn without_stubs(mut self) -> Self {
        self.0.iter_mut().for_each(|message| message.can_stub = false);
        self
    }

    pub fn messages(&self) -> &[OutlinedMessage] {
        &self.0
    }

    pub fn shapes(&self) -> Vec<&Shape> {
        self.0.iter().map(|message| &message.shape).collect()
    }

    pub fn tokens_in(
        &self,
        range: impl std::slice::SliceIndex<[OutlinedMessage], Output = [OutlinedMessage]>,
    ) -> usize {
        self.0[range].iter().map(OutlinedMessage::tokens).sum()
    }

    /// Returns the number of messages that the last request had, which are those before the last reply.
    pub fn sent_before(&self) -> usize {
        self.0.iter().rposition(|message| message.shape.role == Role::Assistant).unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    #[test]
    fn only_a_large_result_that_was_read_and_holds_no_persons_words_can_be_a_stub() {
        let long = "word ".repeat(400);
        let with = |words: &str| format!("{long}\n{words}");
        let refusal = format!("The user doesn't want to proceed with this tool use. Then the user said: {long}");
        let typed = "<system-reminder>\nThe user sent a new message while you were working:\nStop.\n</system-reminder>";
        let cases = [
            (tool("Read", json!({ "path": "a.rs" }), &long), true),
            (failed_tool("Bash", json!({}), &long), true),
            (tool("Read", json!({}), "Short."), false),
            (tool("AskUserQuestion", json!({}), &long), false),
            (failed_tool("Edit", json!({}), &refusal), false),
            (tool("Bash", json!({}), &with(typed)), false),
            (
                failed_tool("Bash", json!({}), &with("Permission for this tool use was denied. The user said: No.")),
                false,
            ),
            (failed_tool("bash", json!({}), &with("this specific tool call with the following feedback: No.")), false),
            (tool("write_to_file", json!({}), &with("<feedback>\nUse tabs.\n</feedback>")), false),
            (vec![assistant("No call."), tool("Read", json!({}), &long).remove(1)], false),
            (vec![assistant("Yes?"), user(&long)], false),
        ];
        for (step, expected) in cases {
            let can_stub = |messages: &[Message]| Outline::of(messages, Agents::default()).messages()[1].can_stub;
            assert_eq!(can_stub(&[&step[..], &[assistant("Done.")]].concat()), expected, "{:?}", step[0]);
            assert!(!can_stub(&step));
        }
    }

    #[test]
    fn a_result_has_its_calls_files_and_a_notice_is_no_persons() {
        let notice = user("<system-reminder>\nThe date has changed.\n</system-reminder>");
        let messages = [vec![user("Go."), notice], tool("read", json!({ "path": "a.rs" }), "")].concat();
        let outline = Outline::of(&messages, Agents::named(Some(crate::conversation::AgentKind::ClaudeCode)));
        let origins = Vec::from_iter(outline.messages().iter().map(|message| message.origin));
        assert_eq!(origins, [Origin::Person, Origin::Runtime, Origin::Agent, Origin::Outside]);
        assert_eq!(outline.messages()[3].tools[0].paths, ["a.rs"]);
    }
}
