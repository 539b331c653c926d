//! Whatever shape a service accepts, it also accepts folded or compacted.

use super::histories::{History, VERCEL};
use super::*;
use crate::arrays::through_stdin as compacted;
use crate::support::rules::{Leniency, MOVED_THINKING, check, in_context};

const SEEDS: u64 = 4;
const STEPS: usize = 36;
const SHAPE_ONLY: Leniency = Leniency { takes_any_order: false, takes_any_signature: true };

/// The system messages that the model is shown.
fn instructions(request: &Value) -> Vec<&Value> {
    let items = in_context(request).unwrap();
    let last_of_user = items.iter().rposition(|item| item["role"] == "user").unwrap_or(0);
    let is_shown = |(place, item): &(usize, &Value)| *place > last_of_user || item["clear_at"] != "next_user_message";
    items.iter().enumerate().filter(is_shown).map(|(_, item)| item).filter(|item| item["role"] == "system").collect()
}

fn hold_conversation(dialect: &'static str, seed: u64, home: &Home, server: &Server, upstream: &Upstream) -> usize {
    let (mut history, mut turn_starts, mut has_results) = (History::new(dialect, seed), Vec::new(), false);
    let (mut folds, mut has_branched) = (0, false);
    for step in 0..STEPS {
        if !has_results {
            // A branch goes back to an earlier turn. An edit changes an early question, and keeps what follows.
            match history.random.u8(..14) {
                0 if turn_starts.len() > 3 => {
                    turn_starts.truncate(history.random.usize(turn_starts.len() / 2..turn_starts.len()) + 1);
                    history.items.truncate(turn_starts.pop().unwrap());
                    has_branched = true;
                }
                1 if step > STEPS / 2 => {
                    let first = history.items.iter_mut().find(|item| item["role"] == "user").unwrap();
                    let field = if dialect == GEMINI { &mut first["parts"][0] } else { &mut first["content"] };
                    *field = if dialect == GEMINI {
                        json!({ "text": format!("Edit {step}.") })
                    } else {
                        format!("Edit {step}.").into()
                    };
                    has_branched = true;
                }
                _ => {}
            }
            turn_starts.push(history.items.len());
            history.add_question();
        }
        let (request, case) = (history.request(), format!("{dialect}, seed {seed}, step {step}"));
        check(dialect, &request, SHAPE_ONLY).unwrap_or_else(|problem| panic!("{case} is no valid history: {problem}"));
        if step % 6 == 5 {
            check_compacted(&mut history, home, &case);
        }
        if dialect == VERCEL {
            has_results = history.add_reply("");
            continue;
        }
        let (known, answered) = (upstream.refusals().len(), post(server, dialect, &[], &request));
        let refusals = &upstream.refusals()[known..];
        // After a branch, the client itself may have moved the thinking.
        assert!(refusals.iter().all(|it| has_branched && it.ends_with(MOVED_THINKING)), "{case}: {refusals:?}");
        if answered.status != 200 {
            assert!(check(dialect, &request, Leniency::default()).is_err(), "{case}: {}", answered.body);
            return folds;
        }
        folds += usize::from(answered.action() == "folded");
        let sent = upstream.last();
        assert_eq!(instructions(&sent), instructions(&request), "{case}");
        assert_eq!(items(&sent).last(), items(&request).last(), "{case}");
        has_results = history.add_reply(&check(dialect, &sent, Leniency::default()).unwrap());
    }
    folds
}

fn check_compacted(history: &mut History, home: &Home, case: &str) {
    let mut request = history.request();
    if history.random.bool() {
        request["keepRecentTokens"] = history.random.usize(1..1500).into();
    }
    let result = compacted(home, &request);
    let leniency = Leniency { takes_any_signature: result == request, ..Leniency::default() };
    check(history.dialect, &result, leniency).unwrap_or_else(|problem| panic!("{case}: {problem} in {result}"));
    assert_eq!(instructions(&result), instructions(&request), "{case}");
}

#[test]
fn property_a_service_that_accepts_a_history_accepts_its_fold_and_its_compacted_array() {
    let seeds = std::env::var("RECAP_SEEDS").map_or(SEEDS, |count| count.parse().unwrap());
    for dialect in ALL_DIALECTS.into_iter().chain([VERCEL]) {
        let (home, upstream) = (Home::new(), Upstream::start(usize::MAX));
        let server = before(&upstream.service, &home, &["--window", "4000"]);
        let folds: usize = (1..=seeds).map(|seed| hold_conversation(dialect, seed, &home, &server, &upstream)).sum();
        assert!(folds >= 2 * seeds as usize || dialect == VERCEL, "{dialect} was folded only {folds} times");
    }
}

fn long_talk() -> Vec<Value> {
    let turn = |number| {
        [
            json!({ "role": "user", "content": format!("@u{number} Go on.") }),
            json!({ "role": "assistant", "content": filler(400) }),
        ]
    };
    (0..12).flat_map(turn).collect()
}

fn roles(request: &Value) -> Vec<&str> {
    items(request).iter().map(|item| text(&item["role"])).collect()
}

#[test]
fn in_a_compacted_array_roles_alternate_and_a_system_message_precedes_a_reply() {
    let mut messages = long_talk();
    messages.insert(1, json!({ "role": "system", "content": "Be brief." }));
    messages.insert(4, json!({ "role": "system", "content": "Only now.", "clear_at": "next_user_message" }));
    let answered = compacted(&Home::new(), &json!({ "system": "", "messages": messages }));
    assert_eq!(roles(&answered), ["user", "system", "assistant"]);
    messages.push(json!({ "role": "user", "content": "And now?" }));
    let asked = compacted(&Home::new(), &json!({ "system": "", "messages": messages }));
    assert_eq!((roles(&asked), &items(&asked)[1]), (vec!["user", "system", "assistant", "user"], &messages[1]));

    // A reply that is too large to keep gives way to a line of recap's.
    let last_reply = messages.len() - 2;
    messages[last_reply]["content"] = filler(3000).into();
    let cramped = compacted(&Home::new(), &json!({ "window": 4000, "messages": messages }));
    assert_eq!(roles(&cramped), ["user", "system", "assistant", "user"]);
    assert_has(text(&items(&cramped)[2]["content"]), &["Understood."]);
}

#[test]
fn a_program_of_the_service_stays_with_the_calls_that_it_is_still_making() {
    let call = |id: &str| json!({ "type": "tool_use", "id": id, "name": "f", "input": {}, "caller": { "tool_id": "program" } });
    let result = |id: &str| json!({ "role": "user", "content": [{ "type": "tool_result", "tool_use_id": id, "content": "damp" }] });
    let program = json!({ "type": "server_tool_use", "id": "program", "name": "code_execution", "input": {} });
    let running = [
        json!({ "role": "assistant", "content": [program, call("1")] }),
        result("1"),
        json!({ "role": "assistant", "content": [call("2")] }),
        result("2"),
    ];
    let messages = [&long_talk()[..23], &running].concat();
    assert_eq!(items(&compacted(&Home::new(), &json!({ "messages": messages })))[1..], running);
}

#[test]
fn a_deferred_tool_counts_once_it_is_loaded_and_stays_loaded_after_a_fold() {
    let (home, upstream) = (Home::new(), Upstream::start(4000));
    let server = before(&upstream.service, &home, &["--window", "4000"]);
    let tool = |number| json!({ "name": format!("tool{number}"), "description": filler(600), "defer_loading": true });
    let send = |messages: &[Value]| {
        let body = json!({ "model": "m", "tools": Vec::from_iter((0..450).map(tool)), "messages": messages });
        post(&server, "messages", &[], &body).action().to_owned()
    };
    let mut messages = long_talk()[..11].to_vec();
    assert_eq!(send(&messages), "");
    let found = [7, 8].map(|number| json!({ "type": "tool_reference", "tool_name": format!("tool{number}") }));
    let search = [
        json!({ "role": "assistant", "content": [{ "type": "tool_use", "id": "1", "name": "search", "input": {} }] }),
        json!({ "role": "user", "content": [{ "type": "tool_result", "tool_use_id": "1", "content": found }] }),
    ];
    messages.splice(1..1, search);
    wait_until("the loaded tools call for a fold", || !["", "preparing"].contains(&send(&messages).as_str()));
    let sent = upstream.last();
    let offered = sent["tools"].as_array().unwrap().iter().filter(|tool| tool["defer_loading"] == false);
    assert_eq!(Vec::from_iter(offered.map(|tool| text(&tool["name"]))), ["tool7", "tool8"]);
}

#[test]
fn anthropics_own_summary_stays_as_it_is_and_nothing_before_it_counts() {
    let (home, upstream) = (Home::new(), Upstream::start(4000));
    let server = before(&upstream.service, home.actor("markers"), &["--window", "4000"]);
    let changes = json!([{ "type": "tool_removal", "tool": { "type": "tool_reference", "name": "f" } }]);
    let block = json!({ "type": "compaction", "content": "@theirs", "tool_changes": changes });
    let dead = [json!({ "role": "user", "content": format!("@dead {}", filler(9000)) })];
    let own = [json!({ "role": "assistant", "content": [block, { "type": "text", "text": "@after" }] })];
    let send =
        |count| post(&server, "messages", &[], &json!({ "messages": ([&dead, &own, &long_talk()[..count]].concat()) }));
    assert_eq!([send(3).action(), send(23).action()], ["", "folded"]);
    assert_eq!(items(&upstream.last())[0], json!({ "role": "assistant", "content": [block] }));
    assert_has(&items(&upstream.last())[1].to_string(), &["seen: @after @u0 "]);
}

#[test]
fn geminis_own_model_summarizes_at_its_own_address_and_signatures_stay_with_their_calls() {
    let (home, upstream) = (Home::new(), Upstream::start(usize::MAX));
    let server = before(&upstream.service, home.unguarded().compaction("provider", "builtin"), &["--window", "8000"]);
    let mut history = History::new(GEMINI, 1);
    while history.items.len() < 80 || history.items.last().unwrap()["role"] == "model" {
        if history.items.last().is_none_or(|last| last["role"] == "model") {
            history.add_question();
        }
        history.add_reply("c2lnbmVk");
    }
    let body = json!({ "contents": history.items, "systemInstruction": { "parts": [{ "text": "Be good." }] } });
    let answered = post(&server, "models/gemini-x:generateContent", &[("x-goog-api-key", "plum")], &body);
    assert_eq!((answered.action(), answered.header("x-recap-summarizer")), ("folded", "builtin"));
    let (summarizing, sent) = (&upstream.service.hits()[0], upstream.last());
    assert_eq!(summarizing.path, "/v1/models/gemini-x:streamGenerateContent?alt=sse");
    assert_eq!(summarizing.headers["x-goog-api-key"], "plum");
    assert_has(&summarizing.body, &["id1001 ", "Tool result (f)"]);
    assert!(history.items.ends_with(&items(&sent)[1..]) && sent["systemInstruction"] == body["systemInstruction"]);
}
