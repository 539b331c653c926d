//! OpenAI's and Anthropic's message arrays.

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
            let (_, answer) = server.post("/v1/compact", &json!({ "messages": messages, "keepRecentTokens": keep }));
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
        let twice = through_stdin(&home, &json!({ "model": "m", "messages": more }));
        assert_eq!(
            (&twice["model"], &twice["messages"].as_array().unwrap()[1..]),
            (&json!("m"), &dialect(9..=9)[1..3])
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
