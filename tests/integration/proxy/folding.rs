//! Folds keep the prompt cache, lose nothing and are found again.

use super::agent::Agent;
use super::*;
use crate::support::upstream::extends;

const WINDOW: [&str; 2] = ["--window", "4000"];

#[test]
fn between_folds_each_request_extends_the_one_before_and_no_message_is_lost() {
    for dialect in ALL_DIALECTS {
        let (home, upstream) = (Home::new(), Upstream::start(8000));
        let server = before(&upstream.service, home.actor("markers"), &["--window", "8000"]);
        let mut agent = Agent::new(dialect);
        let answers: Vec<_> = (0..60).flat_map(|_| agent.turn(&server)).collect();
        assert_eq!(upstream.refusals(), [""; 0]);
        for (pair, answer) in upstream.accepted().windows(2).zip(&answers[1..]) {
            assert_eq!(extends(&pair[0], &pair[1]), answer.action() != "folded", "{dialect}");
        }
        let folds = answers.iter().filter(|answer| answer.action() == "folded").count();
        assert!((4..=8).contains(&folds), "{dialect} was folded {folds} times");

        let last = upstream.last().to_string();
        let seen: Vec<_> = (1..=60).map(|turn| format!("@u{turn}")).collect();
        let (folded, kept) =
            seen.split_at(last.split("seen:").nth(1).unwrap().split("\\n").next().unwrap().matches('@').count());
        assert_has(&last, &[&format!("seen: {}\\n", folded.join(" "))]);
        kept.iter().for_each(|marker| assert_has(&last, &[&format!("\"{marker} Look it up.\"")]));
        if dialect == "messages" {
            assert_eq!(last.matches("Mind the time.").count(), 6, "system messages are carried over");
            assert!(answers[119].action() == "reused" && last.contains("signature"), "newer thinking stays");
        }

        let saved: usize =
            answers.iter().filter_map(|it| it.header("x-recap-tokens-saved").parse::<usize>().ok()).sum();
        assert!(saved > 100_000 && answers[119].header("x-recap-summarizer") == "actor");
        let metrics = [
            format!("recap_proxy_tokens_saved_total{{proxy=\"up\"}} {saved}\n"),
            format!("recap_proxy_requests_total{{proxy=\"up\",action=\"folded\"}} {folds}\n"),
        ];
        assert_has(&server.get("/metrics"), &[&metrics[0], &metrics[1]]);
    }
}

#[test]
fn what_is_kept_is_kept_byte_for_byte() {
    let (home, upstream) = (Home::new(), Upstream::start(4000));
    let server = before(&upstream.service, &home, &WINDOW);
    let quirky = |json: &Value| json.to_string().replace("\":", "\" : ").replace(" : 1}", " : 1.50E0}");
    let mut body = chat(12);
    body["novelty"] = json!({ "n": 1 });
    let answered = request(&server, "POST /proxy/up/chat/completions", &[], quirky(&body));
    let (folded, sent) = (answered.header("x-recap-messages-folded").parse::<usize>().unwrap(), upstream.last());
    let (system, kept) = (&items(&body)[0], &items(&body)[1 + folded..]);
    let items: Vec<_> =
        [quirky(system), items(&sent)[1].to_string()].into_iter().chain(kept.iter().map(quirky)).collect();
    let expected = format!(r#"{{"model" : "m","messages" : [{}],"novelty" : {{"n" : 1.50E0}}}}"#, items.join(","));
    assert_eq!(upstream.service.hits()[0].body, expected);
}

#[test]
fn an_edited_or_branched_history_finds_the_longest_fold_that_still_fits() {
    let (home, upstream) = (Home::new(), Upstream::start(4000));
    let server = before(&upstream.service, home.actor("markers"), &WINDOW);
    let outcome = |body: &Value| {
        let answered = ask(&server, body);
        (answered.action().to_owned(), answered.header("x-recap-messages-folded").parse().unwrap_or(0))
    };
    let [(_, first), (_, second)] = [8, 16].map(|turns| outcome(&chat(turns)));
    assert!(0 < first && first < second);
    let edited = |turns, place: usize| {
        let mut body = chat(turns);
        body["messages"][place]["content"] = "@edit Another wish.".into();
        body
    };
    assert_eq!(outcome(&edited(16, 65)), ("reused".into(), second));
    assert_eq!(outcome(&edited(10, 41)), ("reused".into(), first));
    assert_eq!(outcome(&edited(16, 0)), ("reused".into(), second), "a system prompt may change");
    assert_has(&upstream.last()["messages"][0].to_string(), &["@edit"]);
    assert_eq!(outcome(&chat(3)), (String::new(), 0));

    for (place, gone) in [(41, "@u11 "), (1, "@u1 ")] {
        assert_eq!(outcome(&edited(16, place)).0, "folded");
        assert_has(&upstream.last()["messages"][1].to_string(), &["@edit"]);
        assert_lacks(&upstream.last().to_string(), &[gone]);
    }
    assert_eq!(post(&server, CHAT, &[("x-session-id", "another")], &chat(16)).action(), "folded");
    assert_eq!(post(&server, CHAT, &[("idempotency-key", "1")], &chat(16)).action(), "reused");
}

#[test]
fn a_client_may_drop_its_thinking_and_write_its_messages_in_another_way() {
    for (dialect, list) in [("messages", "messages"), ("responses", "input")] {
        let (home, upstream) = (Home::new(), MockService::start(|_| "ok"));
        let server = before(&upstream, &home, &WINDOW);
        let history = |thinks: bool| {
            let mut items = Vec::new();
            for turn in 0..12 {
                items.push(json!({ "role": "user", "content": format!("Question {turn}, café") }));
                let thinking = json!({ "type": "thinking", "thinking": "Hm.", "signature": "s" });
                let reply = json!({ "type": "text", "text": filler(400), "citations": null });
                items.extend(match (thinks, dialect) {
                    (true, "messages") => vec![json!({ "role": "assistant", "content": [thinking, reply] })],
                    (true, _) => vec![
                        json!({ "type": "reasoning", "summary": [] }),
                        json!({ "role": "assistant", "content": [reply] }),
                    ],
                    (false, _) => vec![json!({ "content": filler(400), "role": "assistant" })],
                });
            }
            items.push(json!({ "role": "user", "content": "And now?" }));
            json!({ "model": "m", list: items }).to_string()
        };
        let route = format!("POST /proxy/up/{dialect}");
        assert_eq!(request(&server, &route, &[], history(true)).action(), "folded");
        assert_eq!(request(&server, &route, &[], history(false).replace('é', "\\u00e9")).action(), "reused");
    }
}

#[test]
fn the_window_comes_from_the_proxy_the_service_or_the_catalog() {
    let upstream = MockService::start(|_| "ok");
    let action = |home: &Home, model: &str, turns| {
        let mut body = chat(turns);
        body["model"] = model.into();
        ask(&before(&upstream, home, &[]), &body).action().to_owned()
    };
    assert_eq!([action(&Home::new(), "m", 40), action(&Home::new(), "gpt-3.5-turbo", 40)], ["", "folded"]);
    assert_eq!(action(Home::new().set("recap.proxies.up.window", 4000), "m", 10), "folded");
    assert_eq!(action(Home::new().set("recap.proxies.up", json!({ "window": 4000, "fold": false })), "m", 10), "");
    for (address, expected) in [(upstream.url("/v1"), "folded"), ("http://127.0.0.1:1/v1".into(), "")] {
        let service = json!({ "baseUrl": address, "models": [{ "id": "m", "contextWindow": 4000 }] });
        assert_eq!(action(Home::new().set("models.providers.mine", service), "m", 10), expected);
    }
}

#[test]
fn tools_that_fill_most_of_the_window_do_not_cost_a_fold_for_each_request() {
    let (home, upstream) = (Home::new(), Upstream::start(16_000));
    let server = before(&upstream.service, &home, &["--window", "16000"]);
    let folds = (8..38).filter(|&turns| {
        let mut body = chat(turns);
        body["tools"] = json!([{ "description": filler(8000) }]);
        ask(&server, &body).action() == "folded"
    });
    assert!((2..=6).contains(&folds.count()));
}

#[test]
fn a_provider_finds_its_state_at_the_next_fold() {
    let (home, upstream) = (Home::new(), Upstream::start(4000));
    let server = before(&upstream.service, home.script_actor("js", "count"), &WINDOW);
    for (turns, said) in [(8, "compaction 1."), (16, "compaction 2.")] {
        assert_eq!(ask(&server, &chat(turns)).action(), "folded");
        assert_has(&upstream.last().to_string(), &[said]);
    }
}

#[test]
fn folds_that_outgrow_their_share_of_the_memory_are_dropped_oldest_first() {
    let (home, upstream) = (Home::new(), MockService::start(|_| "ok"));
    home.actor("bytes 400000").set("recap.maxSummaryChars", 500_000).compaction("identifierPolicy", "off");
    let server = before(&upstream, &home, &["--window", "1000000", "--max-memory", "128mb"]);
    let long = json!({ "role": "user", "content": "1,".repeat(600_000) });
    let body = json!({ "messages": [long, { "role": "assistant", "content": "Read." }, { "role": "user", "content": "Go." }] });
    let action =
        |caller: usize| post(&server, CHAT, &[("x-session-id", &caller.to_string())], &body).action().to_owned();
    assert!((0..28).all(|caller| action(caller) == "folded"));
    assert_eq!([27, 14, 0].map(action), ["reused", "reused", "folded"]);
}
