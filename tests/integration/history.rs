//! `recap history`, and its totals in `/metrics`.

use crate::support::server::{answer, send};
use crate::support::*;

const FILE: &str = ".recap/history.jsonl";

fn history(home: &Home) -> Value {
    home.run(&["history", "--json"]).json()
}

#[test]
fn each_compaction_is_recorded_with_no_text_and_the_metrics_have_the_same_totals() {
    let (home, mock) = (Home::with(&turns(1..=5)), MockModel::saying("The story."));
    assert_has(&home.run(&["history"]).ok().stdout, &["no compaction yet"]);
    let server = Server::start(home.model(&mock, 100_000).unguarded().actor("fail"), &[]);
    home.compact(&["--dry-run"]);
    let report = home.compact(&[]);
    assert_has(text(&report["fallback"]["message"]), &["out of ideas"]);
    home.compact(&[]);
    let body = json!({ "messages": turns(1..=3), "fallback": false, "trigger": "overflow" }).to_string();
    let headers =
        format!("authorization: Bearer {}\r\nx-recap-agent: pi\r\ncontent-length: {}\r\n", server.token, body.len());
    assert_eq!(answer(send(&server.address, "POST /v1/summarize", &headers, &body)).0, 422);
    server.post("/v1/compact", &json!({ "messages": crate::arrays::openai(1..=5), "provider": "extractive" }));

    let Value::Object(all) = history(&home) else { panic!() };
    let (records, totals) = (all["compactions"].as_array().unwrap(), &all["totals"]);
    let told =
        |record: &Value| json!([record["agent"], record["outcome"], record["summarizer"], record["fallback"]["kind"]]);
    let expected = json!([
        ["recap compact", "compacted", "builtin", "error"],
        ["recap compact", "nothing-to-gain", null, null],
        ["pi", "failed", null, "error"],
        ["/v1/compact", "compacted", "extractive", null],
    ]);
    assert_eq!(Value::from_iter(records.iter().map(told)), expected);
    assert_eq!(records[0]["tokensSaved"], number(&report["tokensBefore"]) - number(&report["tokensAfter"]));
    assert_eq!(
        [&totals["compactions"], &totals["failures"], &totals["fallbacks"], &totals["modelTokens"]],
        [2, 1, 2, 18]
    );
    assert_lacks(&home.read(FILE), &["ideas", "foxes", "@u", "story"]);
    assert_has(
        line_with(&home.run(&["history"]).ok().stdout, " pi "),
        &["actor failed (error); recap gave no summary"],
    );

    let metrics = Server::start(&home, &[]).get("/metrics");
    for (name, total) in totals.as_object().unwrap() {
        assert_has(
            &metrics,
            &[&match name.as_str() {
                "elapsedMs" => format!("recap_history_seconds_total {:?}\n", number(total) as f64 / 1000.0),
                _ => format!("recap_history_{}_total {total}\n", heck::AsSnakeCase(name)),
            }],
        );
    }
    assert!(metrics.ends_with("# EOF\n") && metrics.matches("# EOF").count() == 1);
}

#[test]
fn a_failed_compaction_counts_the_tokens_that_it_spent() {
    let (home, mock) = (Home::with(&turns(1..=5)), MockModel::start(|_| Answer::CutShort("The sto".into())));
    home.model(&mock, 100_000).refusal(&[]);
    let record = &history(&home)["compactions"][0];
    assert_eq!((text(&record["error"]), number(&record["modelTokens"])), ("model", 18 * mock.requests().len()));
}

#[test]
fn the_record_is_bounded_and_its_totals_outlast_a_torn_line_and_what_is_dropped() {
    let home = Home::with(&turns(1..=5));
    home.compact(&[]);
    let line = home.read(FILE);
    for round in 1..=2 {
        append(&home.path(FILE), &(line.repeat(3000) + &line[..30]));
        home.say(&turns(1..=5));
        home.compact(&[]);
        assert!(home.read(FILE).len() < 1 << 20);
        assert_eq!(history(&home)["totals"]["compactions"], 1 + round * 3001);
    }
    assert_eq!(home.run(&["history", "--json", "--limit", "3"]).json()["compactions"].as_array().unwrap().len(), 3);
}

#[test]
fn it_can_be_switched_off_and_never_fails_a_compaction() {
    let home = Home::with(&turns(1..=5));
    home.set("recap.history.enabled", false).summary(&[]);
    assert!(!home.path(FILE).exists());
    assert_has(&home.run(&["history"]).failed(), &["recap.history.enabled"]);

    home.set("recap.history.enabled", true).say(&turns(6..=9));
    let lock = std::fs::File::create(home.path(".recap/history.lock")).unwrap();
    lock.lock().unwrap();
    assert_has(&home.run(&["compact", SESSION]).ok().stderr, &["not in the history"]);
}
