use super::*;
use crate::conversation::Message;
use crate::fixtures::*;
use crate::formats::array::Array;
use crate::formats::model::Stop;
use crate::formats::request::Document;

fn describe(message: &Message) -> String {
    format!("{}: {}", message.label(), message.body())
}

/// Returns the detected format and each message, or else the error.
fn decoded(request: &Value, named: Option<Format>) -> String {
    let text = request.to_string();
    let document = Document::parse(text.as_bytes()).unwrap();
    match Array::read(&document, named) {
        Ok(array) => {
            format!("{} | {}", array.format.name(), Vec::from_iter(array.messages.iter().map(describe)).join(" | "))
        }
        Err(error) => error.to_string(),
    }
}

fn said(role: &str, block: Value) -> Value {
    json!({ "role": role, "content": [block] })
}

#[test]
fn each_format_is_detected_and_decoded() {
    let function = json!({ "name": "f", "arguments": "{ \"n\": 1 }" });
    let denied = json!({ "type": "execution-denied", "reason": "no" });
    let cases = [
        (
            json!([{ "role": "system", "content": "Be brief." }, { "role": "user", "name": "Ada", "content": "Hi." }]),
            "chat | User (Ada): Hi.",
        ),
        (json!([said("user", json!({ "type": "image_url" }))]), "chat | User: [image image/*]"),
        (
            json!([
                { "role": "assistant", "tool_calls": [{ "function": { "name": "f", "arguments": { "n": 1 } } }] },
                { "role": "tool", "tool_name": "f", "content": "Done." },
            ]),
            "chat | Assistant: → f {\"n\":1} | Tool result (f): Done.",
        ),
        (
            json!({ "contents": [
                { "parts": [{ "text": "Hi." }, { "inline_data": { "mime_type": "image/png", "data": "AAAA" } }] },
                { "role": "model", "parts": [{ "text": "Hm.", "thought": true }] },
                { "role": "model", "parts": [{ "functionCall": { "name": "f" }, "thoughtSignature": "s" }, { "function_call": { "name": "g" } }] },
                { "role": "user", "parts": [
                    { "functionResponse": { "name": "f", "response": { "output": "Done." } } },
                    { "function_response": { "name": "g", "response": { "error": "no" } } },
                ] },
            ] }),
            "gemini | User: Hi.\n[image image/png] | Assistant: (thinking) Hm.\n→ f {}\n→ g {} | Tool result (f): Done. \
             | Tool error (g): {\"error\":\"no\"}",
        ),
        (
            json!([{ "role": "model", "parts": [{ "executableCode": { "code": "f()" } }, { "inlineData": { "mimeType": "audio/wav", "data": "AAAA" } }] }]),
            "gemini | Assistant: (executableCode block) code: f()\n(file block) mimeType: audio/wav",
        ),
        (
            json!([{ "role": "assistant", "reasoning_content": "Hm.", "refusal": "No." }]),
            "chat | Assistant: (thinking) Hm.\nNo.",
        ),
        (
            json!([
                { "role": "assistant", "tool_calls": [{ "id": "c", "function": function }] },
                { "role": "tool", "tool_call_id": "c", "content": "Error: no" },
            ]),
            "chat | Assistant: → f {\"n\":1} | Tool error (f): Error: no",
        ),
        (json!({ "system": "Be brief.", "messages": [{ "role": "user", "content": "Hi." }] }), "anthropic | User: Hi."),
        (
            json!([
                said("assistant", json!({ "type": "tool_use", "id": "c", "name": "f", "input": {} })),
                { "role": "user", "content": [{ "type": "tool_result", "tool_use_id": "c", "content": "Error: a" }, "Go."] },
                said("user", json!({ "type": "tool_result", "tool_use_id": "c", "content": "b", "is_error": true })),
            ]),
            "anthropic | Assistant: → f {} | Tool result (f): Error: a | User: Go. | Tool error (f): b",
        ),
        (
            json!([
                { "type": "reasoning", "summary": [{ "type": "summary_text", "text": "Hm." }] },
                { "type": "function_call", "call_id": "c", "name": "f", "arguments": "not json" },
                { "type": "function_call_output", "call_id": "c", "output": "ok" },
            ]),
            "responses | Assistant: (thinking) Hm.\n→ f \"not json\" | Tool result (f): ok",
        ),
        (
            json!([{ "type": "web_search_call", "id": "w", "status": "failed" }]),
            "responses | Assistant: → web_search {} | Tool error (web_search): status: failed",
        ),
        (
            json!({ "input": [{ "type": "novelty", "id": "x", "says": "Hi." }] }),
            "responses | Quotation: (novelty block) says: Hi.",
        ),
        (
            json!([
                said("assistant", json!({ "type": "tool-call", "toolCallId": "c", "toolName": "f", "args": [1] })),
                said("tool", json!({ "type": "tool-result", "toolCallId": "c", "result": { "n": 1 } })),
                said("tool", json!({ "type": "tool-result", "toolCallId": "c", "output": denied })),
            ]),
            "vercel | Assistant: → f [1] | Tool result (f): {\"n\":1} | Tool error (f): no",
        ),
    ];
    for (request, expected) in cases {
        assert_eq!(decoded(&request, None), expected);
    }
}

#[test]
fn an_item_in_no_known_form_is_refused_by_its_index() {
    let cases: [(Value, Option<Format>, &str); 5] = [
        (json!({ "role": "narrator", "content": "a" }), None, "its role must be"),
        (json!(7), Some(&Responses), "its role must be"),
        (
            json!({ "role": "user", "parts": [{ "type": "text", "text": "a" }] }),
            None,
            "its content is in no known form",
        ),
        (said("user", json!({ "text": "a" })), None, "its content is in no known form"),
        (said("user", json!({ "type": "input_text" })), Some(&Chat), "it is in the format \"responses\", not \"chat\""),
    ];
    for (item, named, problem) in cases {
        assert_has(&decoded(&json!([{ "role": "user" }, item]), named), &[&format!("messages[1]: {problem}")]);
    }
}

fn reply(api: Api, events: &[Value]) -> Result<Reply, LlmError> {
    let mut reply = Reply::default();
    events.iter().try_for_each(|event| api.read_event(event, &mut reply)).map(|()| reply)
}

#[test]
fn a_stream_and_a_whole_answer_give_the_same_reply() {
    let arguments = r#"{"n":1}"#;
    let delta = |delta: Value| json!({ "choices": [{ "delta": delta }] });
    let chat_call = |arguments| json!([{ "index": 0, "id": "c", "function": { "name": "f", "arguments": arguments } }]);
    let chat_usage = json!({ "prompt_tokens": 11, "completion_tokens": 7 });
    let chat_message = json!({ "content": "Hello", "tool_calls": chat_call(arguments) });
    let tool_use = |input| json!({ "type": "tool_use", "id": "c", "name": "f", "input": input });
    let call = json!({ "type": "function_call", "call_id": "c", "name": "f", "arguments": arguments });
    let usage = json!({ "input_tokens": 11, "output_tokens": 7 });
    let output = json!([{ "type": "message", "content": [{ "type": "output_text", "text": "Hello" }] }, call]);
    let response = json!({ "status": "completed", "output": output, "usage": usage });
    let ollama_calls = json!([{ "id": "c", "function": { "name": "f", "arguments": { "n": 1 } } }]);
    let gemini_parts = json!([{ "text": "Hm.", "thought": true }, { "text": "Hello" }, { "functionCall": { "id": "c", "name": "f", "args": { "n": 1 } } }]);
    let gemini_usage = json!({ "promptTokenCount": 11, "candidatesTokenCount": 4, "thoughtsTokenCount": 3 });
    let cases: [(Api, Value); 8] = [
        (
            &Gemini,
            json!([{ "candidates": [{ "content": { "parts": gemini_parts } }] }, { "candidates": [{ "finishReason": "STOP" }], "usageMetadata": gemini_usage }]),
        ),
        (&Chat, json!([{ "choices": [{ "message": chat_message, "finish_reason": "stop" }], "usage": chat_usage }])),
        (
            &Chat,
            json!([
                delta(json!({ "content": "Hel", "reasoning": "Hm." })),
                delta(json!({ "content": [{ "type": "thinking", "text": "Hm." }, { "type": "text", "text": "lo" }] })),
                delta(json!({ "tool_calls": chat_call("{\"n\"") })),
                delta(json!({ "tool_calls": [{ "index": 0, "function": { "arguments": ":1}" } }] })),
                { "choices": [{ "finish_reason": "tool_calls" }], "usage": chat_usage },
                { "choices": [], "usage": chat_usage },
            ]),
        ),
        (
            &Anthropic,
            json!([{
                "content": [{ "type": "text", "text": "Hello" }, tool_use(json!({ "n": 1 }))],
                "stop_reason": "tool_use", "usage": usage,
            }]),
        ),
        (
            &Anthropic,
            json!([
                { "message": { "usage": { "input_tokens": 1, "cache_read_input_tokens": 10, "output_tokens": 1 } } },
                { "delta": { "type": "thinking_delta", "thinking": "Hm." } },
                { "delta": { "type": "text_delta", "text": "Hello" } },
                { "content_block": tool_use(json!({})) },
                { "delta": { "type": "input_json_delta", "partial_json": arguments } },
                { "delta": { "stop_reason": "tool_use" }, "usage": { "output_tokens": 7 } },
                { "type": "message_stop" },
            ]),
        ),
        (&Responses, json!([response])),
        (
            &Responses,
            json!([
                { "type": "response.output_text.delta", "delta": "Hello" },
                { "type": "response.output_item.done", "item": call },
                { "type": "response.completed", "response": response },
            ]),
        ),
        (
            &Ollama,
            json!([
                { "message": { "content": "Hel", "tool_calls": ollama_calls } },
                { "message": { "content": "lo" }, "done": true, "prompt_eval_count": 11, "eval_count": 7 },
            ]),
        ),
    ];
    for (api, events) in cases {
        let reply = reply(api, events.as_array().unwrap()).unwrap();
        assert_eq!(reply.tool_calls, [crate::conversation::ToolCall::new("c", "f", arguments)], "{events}");
        let rest = (reply.text.as_str(), reply.stop, reply.input_tokens, reply.output_tokens);
        assert_eq!(rest, ("Hello", Some(Stop::Finished), Some(11), Some(7)), "{events}");
    }
}

#[test]
fn only_a_known_ending_counts_as_finished() {
    let chat = |reason| (&Chat as Api, json!({ "choices": [{ "finish_reason": reason }] }));
    let anthropic = |reason| (&Anthropic as Api, json!({ "delta": { "stop_reason": reason } }));
    let ollama = |reason| (&Ollama as Api, json!({ "done": true, "done_reason": reason }));
    let responses =
        |kind, response| (&Responses as Api, json!({ "type": format!("response.{kind}"), "response": response }));
    let incomplete = |reason| responses("incomplete", json!({ "incomplete_details": { "reason": reason } }));
    let refusal = json!([{ "type": "message", "content": [{ "type": "refusal" }] }]);
    let cases = [
        ("Finished", vec![chat("STOP"), chat("eos"), anthropic("end_turn"), ollama("stop")]),
        ("Length", vec![chat("length"), anthropic("max_tokens"), ollama("length"), incomplete("max_output_tokens")]),
        ("Refused", vec![chat("content_filter"), anthropic("refusal"), incomplete("content_filter")]),
        ("Refused", vec![responses("completed", json!({ "output": refusal }))]),
        (
            "Open",
            vec![chat(""), anthropic(""), responses("in_progress", json!({})), (&Ollama, json!({ "done": false }))],
        ),
        ("Transient", vec![chat("network_error"), ollama("unload"), responses("failed", json!({}))]),
        ("Overflow", vec![anthropic("model_context_window_exceeded")]),
        ("Permanent \"lunch\"", vec![chat("lunch"), anthropic("lunch")]),
        ("Permanent \"incomplete weather\"", vec![incomplete("weather")]),
        ("Permanent \"cancelled\"", vec![responses("completed", json!({ "status": "cancelled" }))]),
    ];
    for (expected, events) in cases {
        for (api, event) in events {
            let outcome = match reply(api, std::slice::from_ref(&event)) {
                Ok(reply) => reply.stop.map_or("Open".into(), |stop| format!("{stop:?}")),
                Err(error) => format!("{:?} {error}", error.class),
            };
            assert!(expected.split(' ').all(|word| outcome.contains(word)), "{outcome} for {event}");
        }
    }
}

#[test]
fn a_request_decodes_to_the_messages_that_it_was_made_of() {
    let messages = [vec![user("Go.")], tool("f", json!({ "n": 1 }), "ok"), vec![assistant("Done.")]].concat();
    for api in MODEL_APIS {
        let target =
            Target { model_id: "m", max_tokens_field: "max_tokens", num_ctx: None, options: &Default::default() };
        let body =
            api.request_body(target, Request { system: "Be brief.", messages: &messages, tools: &[], max_tokens: 99 });
        let expected = " | User: Go. | Assistant: → f {\"n\":1} | Tool result (f): ok | Assistant: Done.";
        assert!(decoded(&body, None).ends_with(expected), "{body}");
        assert_has(&body.to_string(), &["Be brief.", ":99"]);
    }
}

/// Returns JSON that has the formats' field names and types in arbitrary places.
fn arbitrary(random: &mut Rng, depth: u8) -> Value {
    let names = "role type content text id name input output tool_calls function arguments delta index usage summary";
    let words = "user assistant tool text tool_use tool_result tool-call tool-result function_call reasoning thinking";
    let pick = |random: &mut Rng, list: &'static str| random.choice(Vec::from_iter(list.split(' '))).unwrap();
    match random.u8(..if depth == 0 { 4 } else { 8 }) {
        0 => random.i64(..).into(),
        1 => noise(random, &[]).into(),
        2 | 3 => pick(random, words).into(),
        4 => (0..random.u8(..3)).map(|_| arbitrary(random, depth - 1)).collect(),
        _ => (0..random.u8(..6)).map(|_| (pick(random, names), arbitrary(random, depth - 1))).collect(),
    }
}

#[test]
fn property_any_json_is_decoded_or_refused_and_finishes_no_reply() {
    for_seeds(300, |random| {
        let mut item = Value::from(arbitrary(random, 3).as_object().cloned().unwrap_or_default());
        item["role"] = random.choice(["user", "assistant", "tool"]).into();
        item["content"] = json!([arbitrary(random, 2)]);
        let text = item.to_string();
        for api in MODEL_APIS {
            let mut decoder = Decoder::default();
            let outcome = Item::new(Raw::parse(&text).unwrap()).decode(api.spec().messages, &mut decoder);
            assert_eq!(outcome.is_err(), decoder.messages.is_empty(), "{text}");
            let mut calls = decoder.messages.iter().flat_map(|(_, message)| &message.tool_calls);
            assert!(calls.all(|call| Raw::parse(&call.arguments).is_ok()), "{text}");
            let events = [json!({ "choices": [{ "delta": item }], "message": item }), item.clone()];
            assert_eq!(reply(api, &events).ok().and_then(|reply| reply.stop), None, "{text}");
        }
    });
}
