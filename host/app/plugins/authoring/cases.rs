//! The awkward requests that every provider meets sooner or later.

use recap_core::conversation::{Message, Role, ToolCall, ToolResult};

use crate::storage::transcript::Transcript;

/// The subject of the rule in the cases' previous summary.
pub const EARLIER_NAME: &str = "migrations";

pub struct Case {
    pub name: &'static str,
    /// The messages of each compaction. A later one has the summary and the state of the one before.
    pub compactions: Vec<Vec<Message>>,
    pub previous_summary: Option<&'static str>,
    pub focus: Option<&'static str>,
    /// The summary's limit, instead of the configured one.
    pub max_chars: Option<usize>,
}

/// A coding run with more turns than recap quotes by itself, so that a provider's scores can differ.
pub const SAMPLE: &str = include_str!("../../../../examples/longer-session.jsonl");

pub fn sample() -> recap_core::Result<Transcript> {
    Transcript::in_memory("the sample conversation".as_ref(), SAMPLE.into())
}

/// Returns all cases. The first is the ordinary one.
pub fn all() -> Vec<Case> {
    let case = |name, messages| Case {
        name,
        compactions: vec![messages],
        previous_summary: None,
        focus: None,
        max_chars: None,
    };
    let cjk = [
        (Role::User, "请把配置里的端口改成 8443，不要动数据库。"),
        (Role::Assistant, "ポートを 8443 に変更しました。🎉"),
        (Role::User, "고마워요. 이제 테스트를 실행해 주세요."),
    ];
    let previous = "## Goal\nMove the importer to the new queue.\n\n## Constraints/Rules\n- Never edit migrations/.";
    vec![
        case("an ordinary chat", turns(3)),
        Case { previous_summary: Some(previous), ..case("no messages", Vec::new()) },
        case("tool calls only", (0..6).flat_map(tool_use).collect()),
        case("CJK and emoji", cjk.map(|(role, text)| Message::new(role, text.repeat(40))).into()),
        case("a large span", turns(1000)),
        Case { previous_summary: Some(previous), focus: Some("the queue"), ..case("a previous summary", turns(2)) },
        Case { compactions: vec![turns(3), turns(5)], ..case("its own summary and state", Vec::new()) },
        Case { max_chars: Some(300), ..case("a tiny budget", turns(20)) },
    ]
}

fn turns(count: usize) -> Vec<Message> {
    let turn = |number| {
        let request = format!("Move importer step {number} to the new queue, and keep its tests passing.");
        let reply = format!("Step {number} now runs from the queue, in src/import/step_{number}.rs.");
        [&[Message::new(Role::User, request)], &tool_use(number)[..], &[Message::new(Role::Assistant, reply)]].concat()
    };
    (0..count).flat_map(turn).collect()
}

/// Makes a tool call and its result. Every fifth call fails.
fn tool_use(number: usize) -> [Message; 2] {
    let (id, is_error) = (format!("call_{number}"), number % 5 == 4);
    let arguments = format!(r#"{{"path":"src/import/step_{number}.rs"}}"#);
    let call = ToolCall::new(id.clone(), "read", arguments);
    let output = match is_error {
        true => "error: no such file".into(),
        false => format!("pub fn run_step_{number}(queue: &Queue) {{ queue.push(Job::Import); }}\n").repeat(24),
    };
    let result = ToolResult { call_id: id, tool_name: "read".into(), is_error, ..ToolResult::default() };
    [
        Message { tool_calls: vec![call], ..Message::new(Role::Assistant, "") },
        Message { tool_result: Some(result), ..Message::new(Role::Tool, output) },
    ]
}
