//! Planners and `contextPruning` behind the proxy.

use std::time::Duration;

use super::agent::Agent;
use super::*;
use crate::support::upstream::extends;

/// Each acts once for every six turns that it sees in full.
pub const CUTTER: &str = "export const plan = ({ messages }) => messages.length >= 24 && { cut: messages.length - 6 };";
pub const STUBBER: &str = "export const plan = ({ messages }) =>
  messages.filter((it) => it.canStub).length >= 6 && { stubs: messages.map((_, index) => index) };";
const CLEARED: &str = "This old tool result was cleared";

fn planned(upstream: &Upstream, home: &Home, planner: &str) -> Server {
    home.planner("mine.js", planner);
    before(&upstream.service, home, &[])
}

pub fn history(home: &Home) -> Vec<Value> {
    home.run(&["history", "--json"]).json()["compactions"].as_array().unwrap().clone()
}

/// Returns how many requests did not extend the one before.
pub fn breaks(upstream: &Upstream) -> usize {
    upstream.accepted().windows(2).filter(|pair| !extends(&pair[0], &pair[1])).count()
}

/// A request does not wait long for a summary, so the provider is compiled first.
pub fn warm_up(server: &Server) {
    server.get("/v1/providers");
}

#[test]
fn in_every_format_a_request_changes_only_at_a_decision_and_the_service_takes_it() {
    for (planner, mark) in [(CUTTER, "⟦summary by extractive⟧"), (STUBBER, CLEARED)] {
        for dialect in ALL_DIALECTS {
            let (upstream, home) = (Upstream::start(usize::MAX), Home::new());
            let (server, mut agent) = (planned(&upstream, &home, planner), Agent::new(dialect));
            warm_up(&server);
            (0..20).for_each(|_| drop(agent.turn(&server)));
            let (records, last) = (history(&home), upstream.last().to_string());
            assert_eq!(upstream.refusals(), [""; 0], "{dialect}");
            assert!((2..10).contains(&records.len()), "{dialect} {records:?}");
            assert_eq!(breaks(&upstream), records.len(), "{dialect} {mark}");
            assert!(records.iter().all(|it| it["trigger"] == "planner" && it["planned"]["planner"] == "mine"));
            assert_has(&last, &[mark, "@u1 ", "@u20 "]);
            assert!(last.matches(&filler(400)).count() < 7, "{dialect} {last}");
        }
    }
}

#[test]
fn a_summary_is_written_from_the_originals_of_stubs() {
    let (upstream, home) = (Upstream::start(usize::MAX), Home::new());
    home.script("counting.js", "export const summarize = ({ messages }) => `Dogs: ${messages.filter((it) => it.text.includes('dog')).length}.`");
    let both =
        "export const plan = ({ messages }) => ({ cut: messages.length >= 30 ? 29 : undefined, stubs: [2, 6] });";
    let (server, mut agent) = (planned(&upstream, &home, both), Agent::new("messages"));
    warm_up(&server);
    (0..8).for_each(|_| drop(agent.turn(&server)));
    assert_has(&upstream.accepted()[8].to_string(), &[CLEARED]);
    assert_has(&upstream.last().to_string(), &["Dogs: 7."]);
    // No token counts as saved twice.
    assert!(history(&home).iter().map(|it| number(&it["tokensSaved"])).sum::<usize>() < 7 * 460);
    assert_eq!(upstream.refusals(), [""; 0]);
}

#[test]
fn a_planner_that_fails_or_breaks_the_rules_changes_nothing() {
    let cases = [
        (
            "export function plan() { for (;;); }",
            "ran past a planner's time limit of 2s, and is left out for 10 minutes",
        ),
        ("export function plan() { throw new Error('Broken.'); }", "mine.js:1: Error: Broken."),
        ("export function plan() { const all = []; for (;;) all.push(new ArrayBuffer(1 << 26)); }", "memory"),
        ("export const plan = () => ({ cutt: 9 });", r#"must return an index as `cut`, a list of them as `stubs`"#),
        ("export const plan = () => [9, [2]];", "not [9,[2]]"),
        (
            "export const plan = async () => ({ cut: await fetch('http://127.0.0.1:9/') });",
            "a request can be made only from `summarize`",
        ),
        ("export const summarize = () => 'No planner.';", "it exports no `plan`"),
        ("export function plan( {", "SyntaxError"),
        // These ask for the person's words, the replies, what is unread and what does not exist.
        (
            "export const plan = ({ messages }) => ({ stubs: [-1, 999, ...messages.keys().filter((at) => !messages[at].canStub)] });",
            "",
        ),
        // This lies between the first call and its result, and too little comes before the call.
        ("export const plan = () => ({ cut: 2 });", ""),
    ];
    for (planner, problem) in cases {
        let (upstream, home) = (Upstream::start(usize::MAX), Home::new());
        let (mut server, request) = (planned(&upstream, &home, planner), chat(10));
        warm_up(&server);
        for _ in 0..3 {
            assert_eq!((ask(&server, &request).action(), upstream.last()), ("", request.clone()), "{planner}");
        }
        server.stop();
        let log = server.running.said();
        assert_has(&log, &[problem]);
        assert_eq!(log.matches("requests go on without it").count(), usize::from(!problem.is_empty()), "{log}");
    }
}

#[test]
fn a_cut_between_a_call_and_its_result_is_moved_before_the_call() {
    let (upstream, home) = (Upstream::start(usize::MAX), Home::new());
    let at_result =
        "export const plan = ({ messages }) => ({ cut: messages.findLastIndex((it) => it.role === 'tool') });";
    let server = planned(&upstream, &home, at_result);
    warm_up(&server);
    assert_eq!(ask(&server, &chat(10)).action(), "folded");
    let roles = Vec::from_iter(items(&upstream.last()).iter().map(|item| text(&item["role"]).to_owned()));
    assert_eq!(roles, ["system", "user", "assistant", "tool", "assistant", "user"]);
}

#[test]
fn a_request_that_would_not_fit_is_folded_whatever_the_planner_says() {
    let keeps_two = "export const plan = ({ messages, isForced }) => isForced && { cut: messages.length - 2 };";
    let cases =
        [("export function plan() {}", 5..20), ("export const plan = () => ({ cut: 13 })", 5..20), (keeps_two, 4..5)];
    for (planner, kept) in cases {
        let (upstream, home) = (Upstream::start(8000), Home::new());
        home.planner("mine.js", planner);
        let server = before(&upstream.service, &home, &["--window", "8000"]);
        warm_up(&server);
        assert_eq!((ask(&server, &chat(40)).action(), upstream.refusals().len()), ("folded", 0), "{planner}");
        assert!(kept.contains(&items(&upstream.last()).len()), "{planner} {}", upstream.last());
        assert_eq!(history(&home)[0]["trigger"], "threshold");
    }
}

#[test]
fn the_planner_sees_no_text_and_is_reloaded_on_save() {
    let (upstream, home) = (Upstream::start(usize::MAX), Home::new());
    let telling = "export const plan = ({ messages, ...rest }) => [rest, ...messages].forEach((it) => console.warn(JSON.stringify(it)));";
    let mut server = planned(&upstream, home.set("recap.plugins.mine.settings", json!({ "level": 3 })), telling);
    warm_up(&server);
    ask(&server, &chat(1));
    let told = server.running.wait_for(&[r#""settings":{"level":3}"#, r#""isCacheWarm":true"#, r#""canStub":true"#]);
    assert_has(
        &told,
        &[
            r#""role":"user","origin":"person""#,
            r#"{"class":"write","paths":["src/part_1.rs"]}"#,
            r#""isSummaryFree":true"#,
        ],
    );
    assert_lacks(&told, &["@u1", "fox", "idleSeconds"]);
    home.planner("mine.js", CUTTER);
    server.running.wait_for(&["reloaded mine"]);
    assert_eq!(ask(&server, &chat(10)).action(), "folded");
}

#[test]
fn cache_aware_compacts_after_a_pause_and_not_without() {
    for (lifetime, action) in [(3600.0, ""), (0.05, "folded")] {
        let (upstream, home) = (Upstream::start(usize::MAX), Home::new());
        home.set("recap.planner", "cache-aware").set("recap.proxies.up.cacheSeconds", lifetime);
        // Each result has 3,000 tokens, so there are few requests to repay a lost cache.
        let request =
            |turns| serde_json::from_str(&chat(turns).to_string().replace(&filler(400), &filler(3000))).unwrap();
        let server = before(&upstream.service, &home, &[]);
        warm_up(&server);
        assert_eq!(ask(&server, &request(7)).action(), "");
        std::thread::sleep(Duration::from_millis(60));
        // A sub-agent of the same session has a cache of its own.
        ask(&server, &json!({ "model": "m", "messages": [{ "role": "user", "content": "Another task." }] }));
        assert_eq!(ask(&server, &request(8)).action(), action);
        assert_eq!(
            history(&home).iter().filter(|it| it["planned"]["isCacheWarm"] == false).count(),
            usize::from(!action.is_empty())
        );
    }
}

#[test]
fn an_agent_can_opt_out_and_a_decision_outlasts_a_restart_in_the_archive() {
    let (upstream, home) = (Upstream::start(usize::MAX), Home::new());
    let mut server = planned(&upstream, home.set("recap.archive.enabled", true), CUTTER);
    warm_up(&server);
    assert_eq!(ask(&server, &chat(10)).action(), "folded");
    server.stop();
    let mut server = before(&upstream.service, &home, &[]);
    assert_eq!((ask(&server, &chat(11)).action(), breaks(&upstream)), ("reused", 0));
    home.set("recap.proxies.up.planner", "none");
    server.running.wait_for(&["reloaded the config"]);
    assert_eq!((ask(&server, &chat(12)).action(), upstream.last()), ("", chat(12)));
}

#[test]
fn pruning_waits_for_its_ttl_and_its_stubs_can_be_recalled_by_their_owner_alone() {
    for (ttl, action) in [("1d", ""), ("1ms", "stubbed")] {
        let (upstream, home) = (Upstream::start(usize::MAX), Home::new());
        home.set("agents.defaults.contextPruning", json!({ "mode": "cache-ttl", "ttl": ttl, "softTrim": { "maxChars": 400, "headChars": 100, "tailChars": 100 } }));
        let server = before(&upstream.service, home.set("recap.archive.enabled", true), &["--window", "12000"]);
        let mut request = chat(10);
        request["messages"][3]["content"] = format!("{0} The code is zebra7. {0}", filler(200)).into();
        assert_eq!(post(&server, CHAT, &[("x-api-key", "one")], &request).action(), "");
        std::thread::sleep(Duration::from_millis(5));
        assert_eq!(post(&server, CHAT, &[("x-api-key", "one")], &request).action(), action);
        let sent = upstream.last().to_string();
        let Some((_, handle)) = sent.split_once("pass the handle ") else {
            assert_eq!(action, "");
            continue;
        };
        assert_eq!((sent.matches("was trimmed from").count(), sent.contains("zebra7")), (9, false));
        assert_has(&home.run(&["recall", &handle[..38], "zebra7"]).ok().stdout, &["The code is zebra7."]);
        assert_has(&home.run(&["history"]).ok().stdout, &["contextPruning", "9 stubs", "archived"]);
        assert_eq!((post(&server, CHAT, &[("x-api-key", "two")], &request).action(), upstream.last()), ("", request));
    }
}

#[test]
fn a_request_whose_stubs_are_refused_goes_on_as_it_came() {
    let refuses = |hit: &Hit| match hit.body.contains(CLEARED) {
        true => (axum::http::StatusCode::BAD_REQUEST, r#"{"error":{"message":"No."}}"#),
        false => (axum::http::StatusCode::OK, "{}"),
    };
    let (service, home) = (MockService::start(refuses), Home::new());
    let server = before(&service, home.planner("mine.js", STUBBER), &[]);
    warm_up(&server);
    assert_eq!((ask(&server, &chat(10)).action(), service.last_hit().unwrap().json()), ("failed", chat(10)));
}

#[test]
fn the_history_has_the_cost_net_of_lost_cache_from_the_services_figures() {
    let usage = |hit: &Hit| {
        let (read, written) = if hit.body.contains("⟦summary") { (1000, 2000) } else { (0, 5000) };
        axum::Json(
            json!({ "usage": { "input_tokens": 0, "cache_read_input_tokens": read, "cache_creation_input_tokens": written } }),
        )
    };
    let (service, home) = (MockService::start(usage), Home::new());
    let second = "export const plan = ({ messages, idleSeconds }) => idleSeconds >= 0 && { cut: messages.length - 2 };";
    let server = before(&service, home.planner("mine.js", second), &[]);
    warm_up(&server);
    let mut request = chat(10);
    request["messages"].as_array_mut().unwrap().last_mut().unwrap()["content"] = "".into();
    assert_eq!([(); 2].map(|()| ask(&server, &request).action().to_owned()), ["", "folded"]);
    wait_until("it is measured", || history(&home)[0]["planned"]["isMeasured"] == true);
    // The request cost 0.1 × 1,000 + 1.25 × 2,000. Unchanged, nearly all of its 5,000 tokens would have cost 0.1.
    let planned = &history(&home)[0]["planned"];
    assert!(
        (2050..=2100).contains(&number(&planned["netCost"])) && number(&planned["cacheTokensLost"]) > 0,
        "{planned}"
    );
    assert_has(&home.run(&["history"]).ok().stdout, &["mine, warm cache", "net cost 2,0", ", repaid in "]);
}

#[test]
fn a_conversation_with_signed_thinking_goes_on_after_its_planned_changes_are_lost_or_switched_off() {
    let once = |change: &str| format!("export const plan = ({{ messages }}) => messages.length === 13 && {change};");
    for (change, restarts) in [("{ stubs: [2, 6] }", true), ("{ cut: 11 }", true), ("{ stubs: [2, 6] }", false)] {
        let (upstream, home) = (Upstream::start(usize::MAX), Home::new());
        let (mut server, mut agent) = (planned(&upstream, &home, &once(change)), Agent::new("messages"));
        warm_up(&server);
        (0..6).for_each(|_| drop(agent.turn(&server)));
        assert_eq!(breaks(&upstream), 1, "{change}");
        if restarts {
            server.stop();
            server = before(&upstream.service, &home, &["--window", "200000"]);
        } else {
            home.set("recap.planner", "none");
            server.running.wait_for(&["reloaded the config"]);
        }
        (0..3).for_each(|_| drop(agent.turn(&server)));
        assert_eq!((upstream.refusals().len(), breaks(&upstream)), (1, 1 + usize::from(restarts)), "{change}");
    }
}

#[test]
fn a_provider_that_is_slower_than_a_request_waits_still_gets_its_planned_fold() {
    let (upstream, home) = (Upstream::start(usize::MAX), Home::new());
    home.script(
        "slow.js",
        "export const summarize = () => new Promise((resolve) => setTimeout(resolve, 2500, 'Slowly.'));",
    );
    let server = planned(&upstream, &home, CUTTER);
    warm_up(&server);
    assert_eq!(ask(&server, &chat(10)).action(), "preparing");
    wait_until("it is folded", || ask(&server, &chat(11)).action() == "folded");
    assert_eq!(history(&home).len(), 1);
}

#[test]
fn an_agent_that_rewrites_its_first_message_soon_gets_no_more_stubs() {
    let (upstream, home) = (Upstream::start(usize::MAX), Home::new());
    let server = planned(&upstream, &home, STUBBER);
    warm_up(&server);
    for turns in 10..16 {
        let mut request = chat(turns);
        request["messages"][1]["content"] = format!("It is {turns} o'clock.").into();
        assert_eq!(ask(&server, &request).action(), if turns < 12 { "stubbed" } else { "" });
    }
}
