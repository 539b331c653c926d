//! The conversations and situations that a planner is tried on.

use std::time::Duration;

use recap_core::conversation::{Message, Role, ToolCall, ToolResult};
use recap_core::planning::Situation;
use serde_json::{Value, json};

const WINDOW: usize = 200_000;
const TURNS: usize = 24;
const START_MS: i64 = 1_788_000_000_000;

pub struct Case {
    pub name: &'static str,
    pub messages: Vec<Message>,
    pub situation: Situation,
}

/// Returns all cases. The first is the ordinary one.
pub fn all() -> Vec<Case> {
    let case = |name, mut messages: Vec<Message>, change: fn(&mut Situation)| {
        // A request ends before the last reply.
        messages.pop();
        let tokens = messages.iter().map(Message::tokens).sum();
        let (idle, cache_lifetime) = (Some(Duration::from_secs(20)), Duration::from_mins(5));
        let mut situation = Situation { idle, cache_lifetime, ..Situation::at_rest(tokens, 0, WINDOW) };
        change(&mut situation);
        Case { name, messages, situation }
    };
    vec![
        case("planning with a warm cache", coding_run(TURNS), |_| ()),
        case("planning after a pause", coding_run(TURNS), |it| it.idle = Some(Duration::from_hours(2))),
        case("planning a first request", coding_run(1)[..2].into(), |it| it.idle = None),
        case("planning with no messages", Vec::new(), |it| (it.summary_tokens, it.tokens) = (4000, 4000)),
        case("planning at a full window", coding_run(TURNS), |it| (it.window, it.is_forced) = (it.tokens, true)),
        case("planning where only stubs are possible", coding_run(TURNS), |it| {
            (it.can_cut, it.idle) = (false, Some(Duration::from_hours(2)))
        }),
    ]
}

/// An invented coding run of about 100,000 tokens, with a long pause after every fifth turn.
pub fn sample() -> Vec<Message> {
    coding_run(TURNS)
}

/// Each turn reads a file, edits it and runs its tests. Some go back to a file from two turns before.
fn coding_run(turns: usize) -> Vec<Message> {
    let (mut messages, mut time) = (Vec::new(), START_MS);
    for turn in 0..turns {
        let path = |turn: usize| format!("src/import/step_{turn}.rs");
        let edited = if turn % 4 == 3 { turn - 2 } else { turn };
        let source = format!("pub fn run_step_{turn}(queue: &Queue) {{ queue.push(Job::Import); }}\n").repeat(150);
        let steps = [
            ("read", json!({ "path": path(turn) }), source),
            ("edit", json!({ "path": path(edited), "oldText": "push", "newText": "enqueue" }), "Edited.".into()),
            ("bash", json!({ "command": "cargo test" }), format!("test import::step_{turn} ... ok\n").repeat(100)),
        ];
        let request = Message::new(Role::User, format!("Move importer step {turn} to the new queue."));
        let reply = Message::new(Role::Assistant, format!("Step {turn} now runs from the queue, and its tests pass."));
        let calls = steps.into_iter().flat_map(|(name, arguments, output)| step(turn, name, &arguments, output));
        time += if turn % 5 == 0 { 20 * 60_000 } else { 60_000 };
        for message in [request].into_iter().chain(calls).chain([reply]) {
            time += 5000;
            messages.push(Message { time: Some(time), ..message });
        }
    }
    messages
}

fn step(turn: usize, name: &str, arguments: &Value, output: String) -> [Message; 2] {
    let call = ToolCall::new(format!("{name}_{turn}"), name, arguments.to_string());
    let result = ToolResult { call_id: call.id.clone(), tool_name: name.into(), ..ToolResult::default() };
    [
        Message { tool_calls: vec![call], ..Message::new(Role::Assistant, "") },
        Message { tool_result: Some(result), ..Message::new(Role::Tool, output) },
    ]
}
