//! Message arrays, in each of their formats.

use crate::support::*;

pub fn openai(numbers: std::ops::RangeInclusive<usize>) -> Vec<Value> {
    let turn = |number| {
        let arguments = json!({ "path": format!("src/part_{number}.rs") }).to_string();
        [
            json!({ "role": "user", "content": format!("@u{number} Change part {number}.") }),
            json!({ "role": "assistant", "content": null, "tool_calls": [{ "id": "c", "type": "function", "function": { "name": "edit", "arguments": arguments } }] }),
            json!({ "role": "tool", "tool_call_id": "c", "content": filler(400) }),
            json!({ "role": "assistant", "content": format!("@a{number} Done."), "extra": 1 }),
        ]
    };
    numbers.flat_map(turn).collect()
}

fn anthropic(numbers: std::ops::RangeInclusive<usize>) -> Vec<Value> {
    let turn = |number| {
        let call = |id| json!({ "type": "tool_use", "id": id, "name": "edit", "input": { "path": format!("src/part_{number}.rs") } });
        let result = |id| json!({ "type": "tool_result", "tool_use_id": id, "content": [{ "type": "text", "text": filler(200) }] });
        [
            json!({ "role": "user", "content": [{ "type": "text", "text": format!("@u{number} Change part {number}.") }] }),
            json!({ "role": "assistant", "content": [{ "type": "thinking", "thinking": "Hm.", "signature": "s" }, call("a"), call("b")] }),
            json!({ "role": "user", "content": [result("a"), result("b"), { "type": "text", "text": filler(60) }] }),
            json!({ "role": "assistant", "content": format!("@a{number} Done.") }),
        ]
    };
    numbers.flat_map(turn).collect()
}

pub fn through_stdin(home: &Home, input: &Value) -> Value {
    Running::start(&mut home.command(&["compact", "-"])).send(&input.to_string()).end().json()
}

#[test]
fn the_system_messages_and_the_tail_are_untouched_and_no_cut_parts_a_call() {
    let home = Home::new();
    let server = Server::start(home.actor("markers"), &[]);
    let system = json!({ "role": "system", "content": "Be good." });
    for conversation in [openai(1..=8), anthropic(1..=8)] {
        let messages = [std::slice::from_ref(&system), &conversation].concat();
        for keep in (0..1000).step_by(37) {
            let (_, answer) = server.post(
                "/v1/compact",
                &json!({ "model": "claude-opus-4-6", "messages": messages, "keepRecentTokens": keep }),
            );
            let [first, summary, tail @ ..] = &answer["messages"].as_array().unwrap()[..] else { panic!("{answer}") };
            assert_eq!((first, &summary["role"]), (&system, &json!("user")));
            assert!(conversation.ends_with(tail) && tail.len() % 4 != 2, "{keep}: {} kept", tail.len());
            assert_has(&answer["messages"].to_string(), &["@u1 ", "@u8 ", "src/part_1.rs"]);
            assert!(number(&answer["tokensAfter"]) < number(&answer["tokensBefore"]));
        }
    }
}

#[test]
fn its_own_output_is_merged_and_what_awaits_an_answer_stays() {
    for dialect in [openai, anthropic] {
        let home = Home::new();
        home.actor("markers");
        let once = through_stdin(&home, &dialect(1..=4).into());
        let more = [once.as_array().unwrap(), &dialect(5..=9)[..19]].concat();
        let twice = through_stdin(&home, &json!({ "model": "claude-opus-4-6", "messages": more }));
        assert_eq!(
            (&twice["model"], &twice["messages"].as_array().unwrap()[1..]),
            (&json!("claude-opus-4-6"), &dialect(9..=9)[1..3])
        );
        let summary = text(&twice["messages"][0]["content"]);
        assert_has(summary, &["seen: @u1 @a1 @u2", "@a8 @u9", "src/part_1.rs"]);
        assert_eq!(summary.matches("<summary>").count(), 1);
    }
}

#[test]
fn a_short_array_comes_back_as_it_was() {
    let (home, short) = (Home::new(), json!([{ "role": "user", "content": "Hello." }]));
    assert_eq!(through_stdin(&home, &short), short);
    assert_eq!(Server::start(&home, &[]).post("/v1/compact", &short), (200, short));
}

#[test]
fn a_failure_is_told_from_the_text_of_an_openai_result() {
    let mut messages = openai(1..=5);
    messages[2]["content"] = "Error: old text not found".into();
    messages[6]["content"] = format!("{}\nCommand exited with code 1", filler(200)).into();
    messages[10]["content"] = "errors.py: 0 failed, exit code 0".into();
    let compacted = through_stdin(&Home::new(), &messages.into());
    assert_has(text(&compacted[0]["content"]), &["- edit: Error: old text", "<modified-files>\nsrc/part_3.rs\n"]);
}

fn raw(home: &Home, args: &[&str], input: &str) -> Finished {
    Running::start(&mut home.command(&[&["compact", "-"], args].concat())).send(input).end()
}

#[test]
fn a_json_result_fails_by_its_fields() {
    let outputs = [
        (r#"{"error":null,"copied":true}"#, false),
        (r#"{"errors":[],"error":false}"#, false),
        (r#"{"error":"out of paper"}"#, true),
        (r#"{"ok":false}"#, true),
        ("Wall time: 1 seconds\nProcess exited with code 0\nOutput:\n3 failed", false),
        ("Wall time: 1 seconds\nProcess exited with code 2\nOutput:\nno rule", true),
    ];
    for (output, has_failed) in outputs {
        let mut messages = openai(1..=5);
        messages[2]["content"] = output.into();
        let compacted = through_stdin(&Home::new(), &messages.into());
        assert_eq!(text(&compacted[0]["content"]).contains("## Tool Failures"), has_failed, "{output}");
    }
}

#[test]
fn the_rest_of_a_request_comes_back_byte_for_byte_and_counts() {
    let home = Home::new();
    let start =
        "{ \"seed\": 12345678901234567890123,\n \"provider\": {\"order\": []}, \"format\": \"json\", \"messages\": [\n";
    let end = "{\"role\": \"user\",  \"content\": \"caf\\u00e9 \\ud83d\", \"n\": 2.50}\n], \"temperature\": 1E0 }";
    let earlier: String = openai(1..=4).iter().map(|message| format!("{message},\n")).collect();
    let input = format!("{start}{earlier}{end}");
    let output = raw(&home, &[], &format!("\u{feff}{input}")).ok().stdout;
    assert!(output.starts_with(start) && output.trim_end().ends_with(end) && output.len() < input.len(), "{output}");

    let report = |fields: Value| {
        let mut request = fields;
        request["messages"] = openai(1..=4).into();
        raw(&home, &["--json"], &request.to_string()).json()
    };
    let plain = number(&report(json!({}))["tokensBefore"]);
    for fields in [json!({ "system": filler(300) }), json!({ "tools": [{ "description": filler(300) }] })] {
        assert!(number(&report(fields)["tokensBefore"]) > plain + 250);
    }
    assert_eq!(report(json!({ "keepRecentTokens": 430 }))["messagesKept"], 3);
}

#[test]
fn a_later_system_message_follows_the_summary() {
    let system = |text: &str| vec![json!({ "role": "system", "content": text })];
    let messages = [system("First"), openai(1..=2), system("Second"), openai(3..=4), vec![user("Last")]].concat();
    let compacted = through_stdin(&Home::new(), &messages.into());
    assert_eq!(openings(compacted.as_array().unwrap()), ["First", "This", "Second", "@a4", "Last"]);
}

#[test]
fn signed_thinking_is_removed_only_where_the_service_would_refuse_it() {
    let (home, messages) = (Home::new(), &anthropic(1..=4)[..15]);
    let dropping = json!({ "block_binding": { "prefix_mismatch_behavior": "drop_block" } });
    let requests = [
        (json!({}), 1),
        (json!({ "model": "claude-fable-5-1" }), 1),
        (json!({ "model": "claude-fable-5-1", "thinking": dropping }), 0),
        (json!({ "model": "claude-fable-5" }), 0),
        (json!({ "model": "claude-sonnet-4-20250514" }), 0),
    ];
    for (mut request, removed) in requests {
        request["messages"] = messages.into();
        let run = raw(&home, &["--json"], &request.to_string());
        assert_eq!(run.stderr.contains("signed thinking"), removed > 0);
        let (answer, mut expected) = (run.json(), messages[13..].to_vec());
        expected[0]["content"].as_array_mut().unwrap().drain(..removed);
        assert_eq!(
            (&answer["messages"].as_array().unwrap()[1..], number(&answer["thinkingRemoved"])),
            (&expected[..], removed)
        );
    }
}

#[test]
fn an_unknown_block_is_counted_and_shown_but_is_not_the_persons() {
    let home = Home::new();
    home.install("witness", guest("witness"));
    let hologram = json!({ "type": "hologram", "caption": "Always wave.", "frames": "QUJD".repeat(100) });
    let first = json!({ "role": "user", "content": [hologram, { "type": "text", "text": "Look." }] });
    let run =
        raw(&home, &["--json", "--provider", "witness"], &json!([vec![first], openai(1..=4)].concat()).to_string());
    assert_has(&run.stderr, &["1 block of a type that recap does not know"]);
    assert_has(&run.stdout, &["\"unknownBlocks\": 1"]);
    assert_eq!(
        Witnessed::from(run).messages(None)[..2],
        ["custom|outside|hologram block|(hologram block) caption: Always wave.", "user|person||Look."]
    );
}

#[test]
fn a_result_that_is_still_over_the_window_says_so() {
    let (home, messages) = (Home::new(), json!([openai(1..=4), vec![user(filler(3000))]].concat()));
    assert_has(&raw(&home, &["--window", "2000"], &messages.to_string()).ok().stderr, &["over the window"]);
    let server = Server::start(&home, &[]);
    for (window, is_over) in [(2000, true), (20_000, false)] {
        assert_eq!(
            server.post("/v1/compact", &json!({ "messages": messages, "window": window })).1["overWindow"],
            is_over
        );
    }
}

#[test]
fn another_shape_is_refused_with_the_names_of_the_formats() {
    let home = Home::new();
    let others = [
        json!([{ "type": "human", "data": { "content": "Hi" } }]),
        json!([{ "kind": "request", "parts": [{ "content": "Hi" }] }]),
        json!([{ "role": "user", "parts": [{ "type": "text", "text": "Hi" }] }]),
        json!([{ "role": "user", "content": [{ "text": "Hi" }] }]),
        json!(["Hi"]),
    ];
    for other in others {
        assert_has(
            &raw(&home, &[], &other.to_string()).failed(),
            &["messages[0]", "(chat)", "(responses)", "(anthropic)", "(vercel)", "(gemini)"],
        );
    }
    let messages = json!(anthropic(1..=4));
    assert_has(
        &raw(&home, &["--format", "chat"], &messages.to_string()).failed(),
        &["messages[1]", "\"anthropic\", not \"chat\""],
    );
    assert_has(
        &raw(&home, &[], &json!({ "format": "bedrock", "messages": messages }).to_string()).failed(),
        &["format: it must be"],
    );
}

#[test]
fn a_named_format_settles_a_doubt() {
    let (home, items) =
        (Home::new(), json!([{ "type": "weather_note", "text": "Rain" }, { "role": "user", "content": "Hi" }]));
    raw(&home, &[], &items.to_string()).failed();
    assert_eq!(raw(&home, &["--format", "responses", "--json"], &items.to_string()).json()["format"], "responses");
    let (_, answer) =
        Server::start(&home, &[]).post("/v1/compact", &json!({ "messages": items, "format": "responses" }));
    assert_eq!(answer["messages"], items);
}

#[test]
fn the_result_still_tells_its_format_when_the_tail_holds_an_unknown_item() {
    let home = Home::new();
    home.actor("markers").compaction("keepRecentTokens", 300);
    let (reference, note) = (json!({ "type": "item_reference", "id": "a" }), json!({ "type": "weather_note" }));
    let plain = |numbers: std::ops::RangeInclusive<usize>| {
        let said = |role, text| json!({ "role": role, "content": text });
        Vec::from_iter(numbers.flat_map(|turn| [said("user", format!("@u{turn}")), said("assistant", filler(2000))]))
    };
    let compact = |items: &[Vec<Value>]| raw(&home, &["--json"], &json!(items.concat()).to_string()).json();

    let first = compact(&[vec![reference], plain(1..=4), vec![note.clone()]]);
    let kept = first["messages"].as_array().unwrap().clone();
    assert_eq!((&first["compacted"], kept.last()), (&json!(true), Some(&note)));
    let second = compact(&[kept, plain(5..=8)]);
    assert_eq!(second["format"], "responses");
    assert_has(text(&second["messages"][0]["content"]), &["@u1", "@u7"]);
}

#[test]
fn a_body_that_is_not_utf8_is_refused_rather_than_fixed() {
    let home = Home::new();
    let input = home.write("latin1.json", b"[{\"role\":\"user\",\"content\":\"caf\xe9\"}]");
    let refused = home.command(&["compact", "-"]).stdin(std::fs::File::open(input).unwrap()).finish();
    assert_has(&refused.failed(), &["UTF-8"]);
}
