//! A model that speaks OpenAI's Responses.

use crate::session::{open, turn};
use crate::support::*;

fn home_for(mock: &MockModel) -> Home {
    let home = Home::with(&turns(1..=3));
    home.model(mock, 100_000).unguarded().set("models.providers.mock.api", "openai-responses");
    home
}

fn ending(kind: &str, response: Value) -> Answer {
    let first = json!({ "type": "response.output_text.delta", "delta": "Half a sum" });
    Answer::Events(vec![first, json!({ "type": kind, "response": response })])
}

#[test]
fn a_summary_is_streamed_and_not_stored_by_the_service() {
    let mock = MockModel::saying("In two pieces.");
    let report = home_for(&mock).set("models.providers.mock.maxTokens", 4000).compact(&[]);
    assert!(body(text(&report["summary"])).starts_with("In two pieces."));
    assert_eq!(report["usage"], json!({ "model": "mock/m", "calls": 1, "inputTokens": 11, "outputTokens": 7 }));
    let request = &mock.requests()[0];
    assert_eq!((request.path.as_str(), &request.body["store"]), ("/v1/responses", &json!(false)));
    assert!((16..=4000).contains(&number(&request.body["max_output_tokens"])));
    assert_has(&request.prompt(), &["@u1", "@a3"]);
}

#[test]
fn only_a_completed_response_is_stored() {
    let incomplete = |reason| ending("response.incomplete", json!({ "incomplete_details": { "reason": reason } }));
    let cases = [
        (incomplete("max_output_tokens"), "cut short"),
        (ending("response.failed", json!({ "output": [], "error": { "message": "the GPU fell over" } })), "fell over"),
        (ending("response.in_progress", json!({})), "ended before"),
    ];
    for (answer, cause) in cases {
        let mock = MockModel::start(move |_| answer.clone());
        assert_has(&home_for(&mock).refusal(&[]), &[cause]);
    }
}

#[tokio::test]
async fn a_session_calls_tools() {
    let call = json!({ "type": "function_call", "call_id": "c1", "name": "read", "arguments": r#"{"path":"a"}"# });
    let sent = call.clone();
    let mock = MockModel::start(move |request| match request.number {
        0 => ending("response.completed", json!({ "status": "completed", "output": [sent] })),
        _ => Answer::Text("It says hello.".into()),
    });
    assert_eq!(turn(&mut open(&home_for(&mock)).await, "Read it.", "hello").await, "It says hello.");
    let request = &mock.requests()[1];
    assert_eq!(request.body["tools"][0]["name"], "read");
    let output = json!({ "type": "function_call_output", "call_id": "c1", "output": "hello" });
    assert!(request.messages().ends_with(&[call, output]), "{}", request.body);
}
