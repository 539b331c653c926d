use serde_json::Value;

use super::*;
use crate::compaction::cut::legal_cuts;
use crate::fixtures::*;

/// Returns one step of parallel calls in `format`. Each id is also the text of its result.
fn step(format: &str, ids: &[String], remark: String) -> Vec<Value> {
    let each = |item: fn(&String) -> Value| Vec::from_iter(ids.iter().map(item));
    let said = |role: &str, content: Vec<Value>| json!({ "role": role, "content": content });
    match format {
        "chat" => {
            let calls = each(|id| json!({ "id": id, "function": { "name": "f", "arguments": "{}" } }));
            let results = each(|id| json!({ "role": "tool", "tool_call_id": id, "content": id }));
            [vec![json!({ "role": "assistant", "content": remark, "tool_calls": calls })], results].concat()
        }
        "responses" => [
            vec![json!({ "type": "reasoning", "id": ids[0], "summary": [{ "text": remark }] })],
            each(|id| json!({ "type": "function_call", "call_id": id, "name": "f", "arguments": "{}" })),
            each(|id| json!({ "type": "function_call_output", "call_id": id, "output": id })),
        ]
        .concat(),
        "gemini" => {
            let calls = each(|_| json!({ "functionCall": { "name": "f", "args": { "n": 1 } } }));
            let results = each(|id| json!({ "functionResponse": { "name": "f", "response": { "output": id } } }));
            let parts = [(vec![json!({ "text": remark })], "model"), (calls, "model"), (results, "user")];
            parts.map(|(parts, role)| json!({ "role": role, "parts": parts })).into()
        }
        "anthropic" => {
            let mut results = each(|id| json!({ "type": "tool_result", "tool_use_id": id, "content": id }));
            results.push(json!({ "type": "text", "text": remark }));
            let calls = each(|id| json!({ "type": "tool_use", "id": id, "name": "f", "input": { "n": 1 } }));
            vec![said("assistant", calls), said("user", results)]
        }
        _ => vec![
            said("assistant", each(|id| json!({ "type": "tool-call", "toolCallId": id, "input": { "n": 1 } }))),
            said("tool", each(|id| json!({ "type": "tool-result", "toolCallId": id, "result": id }))),
        ],
    }
}

#[test]
fn property_every_message_is_summarized_or_kept_byte_for_byte() {
    for_seeds(80, |random| {
        let format = random.choice(ARRAY_FORMATS).unwrap().name();
        let say = |role: &str, text: String| match format {
            "gemini" => json!({ "role": role.replace("assistant", "model"), "parts": [{ "text": text }] }),
            _ => json!({ "role": role, "content": text }),
        };
        let mut texts = (0..).map(|number| format!("@{number}@"));
        let mut text = || texts.next().unwrap();
        let mut items = Vec::new();
        for _ in 0..random.usize(1..7) {
            items.extend(match random.u8(..5) {
                0 => vec![say("user", text() + "é" + &noise(random, &[]))],
                1 => vec![json!({ "role": "user", "content": [{ "type": "novelty", "says": text() }] })],
                2 => vec![say("assistant", text())],
                _ => step(format, &Vec::from_iter((0..random.u8(1..4)).map(|_| text())), text()),
            });
        }
        // No serializer would give these bytes back.
        let quirky = |item: &Value| format!("{item:#}").replace('é', "\\u00e9").replace("\"n\": 1", "\"n\" :1.50E0");
        let items = Vec::from_iter(items.iter().map(quirky));
        let system = r#"{"role" : "system", "content":"Be brief."}"#;
        let wrap = |items: &str| format!(r#"{{"z": 1.0, "messages": [ {system} , {items} ], "a":2}}"#);
        let request = wrap(&items.join(" , "));
        let document = Document::parse(request.as_bytes()).unwrap();
        let array = Array::read(&document, None).unwrap();
        assert_eq!(document.with_items(&array.unchanged().items), request);

        let shapes = Vec::from_iter(array.messages.iter().map(Message::pairing));
        let legal = legal_cuts(&Vec::from_iter(&shapes));
        let cut = random.choice(Vec::from_iter((1..legal.len()).filter(|&cut| legal[cut]))).unwrap();
        let summary = noise(random, &["\n</summary>"]);
        let compacted = array.compacted(cut, &summary).items;
        let own = &compacted[1..2 + usize::from(compacted.get(2).is_some_and(|item| item.contains(ACKNOWLEDGEMENT)))];
        let (dropped, kept) = items.split_at(items.len() + 1 + own.len() - compacted.len());
        let result = document.with_items(&compacted);
        assert_eq!(result, wrap(&[&Vec::from_iter(own.iter().map(ToString::to_string)), kept].concat().join(" , ")));

        let summarized = String::from_iter(array.messages[..cut].iter().map(Message::body));
        let (dropped, kept) = (dropped.concat(), kept.concat());
        for text in (0..30).map(|number| format!("@{number}@")) {
            assert_eq!(summarized.contains(&text), dropped.contains(&text), "{text} in {request}");
            assert!(!(dropped.contains(&text) && kept.contains(&text)), "{text} is on both sides in {request}");
        }
        let document = Document::parse(result.as_bytes()).unwrap();
        let again = Array::read(&document, None).unwrap();
        assert_eq!(again.previous_summary, Some(summary.replace("</summary", "&lt;/summary")));
        let bodies = |messages: &[Message]| Vec::from_iter(messages.iter().map(Message::body)).join("\n");
        assert_eq!(bodies(&again.messages), bodies(&array.messages[cut..]));
    });
}

#[test]
fn signed_thinking_is_removed_only_for_models_that_would_refuse_it() {
    let is_removed = |model: &str| {
        let content =
            json!([{ "type": "thinking", "thinking": "Hm.", "signature": "s" }, { "type": "text", "text": "A" }]);
        let messages = json!([{ "role": "user", "content": "Go." }, { "role": "assistant", "content": content }]);
        let request = json!({ "model": model, "messages": messages }).to_string();
        let document = Document::parse(request.as_bytes()).unwrap();
        let compacted = Array::read(&document, None).unwrap().compacted(1, "Summary.");
        assert_has(&compacted.items[1], &[r#"{"type":"text","text":"A"}]"#]);
        assert_eq!(compacted.items[1].contains("Hm."), compacted.thinking_removed == 0);
        compacted.thinking_removed == 1
    };
    assert_separates(
        is_removed,
        &["claude-opus-5-1", "anthropic/Claude-Opus-6", "opus", ""],
        &["claude-3-7-sonnet", "claude-opus-5-20260101", "deepseek-v4-pro", "kimi-for-coding"],
    );
}

#[test]
fn only_claudes_thinking_leaves_a_chat_message() {
    let (claude, gemini) = ("anthropic-claude-v1", "google-gemini-v1");
    let detail = |format: &str| json!({ "type": "reasoning.encrypted", "format": format, "data": "x" });
    let signed = json!([{ "type": "thinking", "signature": "s" }]);
    let cases = [
        (json!({ "thinking_blocks": signed, "reasoning_content": "Hm." }), json!({ "reasoning_content": "Hm." })),
        (json!({ "reasoning_details": [detail(claude)] }), json!({})),
        (
            json!({ "reasoning_details": [detail(claude), detail(gemini)] }),
            json!({ "reasoning_details": [detail(gemini)] }),
        ),
    ];
    for (mut reply, mut expected) in cases {
        for message in [&mut reply, &mut expected] {
            (message["role"], message["content"]) = ("assistant".into(), "A".into());
        }
        let request = json!([{ "role": "user", "content": "Go." }, reply]).to_string();
        let document = Document::parse(request.as_bytes()).unwrap();
        assert_eq!(Array::read(&document, None).unwrap().compacted(1, "Summary.").items[1], expected.to_string());
    }
}
