//! Builds messages as the host would pass them, so that tests need no host.

use crate::bindings::recap::compaction::types::ToolResult;
use crate::contract::context::{KeptMessage, PreviousSummary};
use crate::contract::{Details, Message, Origin, Role, ToolCall, ToolClass, ToolUse};
use crate::{DetailedMessage, Dialogue};

/// An owned message with its details. The contract already has a record of that shape.
pub type Fixture = KeptMessage;

pub fn message(role: Role, origin: Origin, speaker: Option<&str>, text: &str) -> Fixture {
    let (text, speaker) = (text.into(), speaker.map(String::from));
    Fixture {
        message: Message { role, text, thinking: String::new(), tool_calls: vec![], tool_result: None, images: vec![] },
        details: Details { id: None, time: None, origin, speaker, tools: vec![], cancels: false, retracts: vec![] },
    }
}

pub fn user(text: &str) -> Fixture {
    message(Role::User, Origin::Person, None, text)
}

/// Builds a message from one of several people, whose text opens with their name.
pub fn named(name: &str, text: &str) -> Fixture {
    message(Role::User, Origin::Person, Some(name), &format!("{name}: {text}"))
}

pub fn agent(text: &str) -> Fixture {
    message(Role::Assistant, Origin::Agent, None, text)
}

pub fn outside(source: &str, text: &str) -> Fixture {
    message(Role::Custom, Origin::Outside, Some(source), text)
}

pub fn heartbeat() -> Fixture {
    message(Role::Custom, Origin::Runtime, Some("heartbeat"), "Check whether anything needs attention.")
}

/// Builds a call to a tool. `target` is the command of a shell call, and the path of any other.
pub fn call(remark: &str, class: ToolClass, target: &str) -> Fixture {
    let (name, paths, command) = match class {
        ToolClass::Shell => ("bash", vec![], Some(target.into())),
        ToolClass::Write => ("edit", vec![target.into()], None),
        _ => ("read", vec![target.into()], None),
    };
    let mut call = agent(remark);
    call.message.tool_calls.push(ToolCall { id: "call".into(), name: name.into(), arguments: "{}".into() });
    call.details.tools.push(ToolUse { class, paths, command });
    call
}

pub fn run(command: &str) -> Fixture {
    call("", ToolClass::Shell, command)
}

pub fn edit(path: &str) -> Fixture {
    call("", ToolClass::Write, path)
}

/// Builds the successful result of the nearest call before it.
pub fn output(text: &str) -> Fixture {
    tool_result(text, false)
}

/// Builds the failed result of the nearest call before it.
pub fn failure(text: &str) -> Fixture {
    tool_result(text, true)
}

fn tool_result(text: &str, is_error: bool) -> Fixture {
    let mut result = message(Role::Tool, Origin::Outside, None, text);
    result.message.tool_result = Some(ToolResult { call_id: "call".into(), tool_name: "tool".into(), is_error });
    result
}

impl Fixture {
    pub fn at(mut self, time: &str) -> Self {
        self.details.time = Some(time.into());
        self
    }

    pub fn cancelling(mut self) -> Self {
        self.details.cancels = true;
        self
    }

    pub fn retracting(mut self, value: &str) -> Self {
        self.details.retracts.push(value.into());
        self
    }

    pub fn detailed(&self) -> DetailedMessage<'_> {
        DetailedMessage { message: &self.message, details: self.details.clone() }
    }
}

pub fn detailed(messages: &[Fixture]) -> Vec<DetailedMessage<'_>> {
    messages.iter().map(Fixture::detailed).collect()
}

pub fn dialogue(messages: &[Fixture]) -> Dialogue {
    Dialogue::new(None, &detailed(messages), None)
}

pub fn own_summary(text: &str) -> PreviousSummary {
    PreviousSummary { text: text.into(), is_own: true, quotations: String::new() }
}

/// Returns each line that has any text as `Label: text`, with nothing cut to fit.
pub fn labelled_lines(dialogue: &Dialogue) -> Vec<String> {
    let lines = dialogue.lines.iter().filter(|line| !line.pieces.is_empty());
    lines
        .map(|line| {
            let texts: Vec<_> = line.pieces.iter().map(|piece| piece.text.as_str()).collect();
            format!("{}: {}", line.speaker.label(), texts.join(" "))
        })
        .collect()
}
