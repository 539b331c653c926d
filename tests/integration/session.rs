//! A `Session` in the library, against a server that is as strict as real ones.

use std::collections::BTreeSet;

use recap::{ErrorKind, Recap, Session, Tool};

use crate::support::model::{Request, delta};
use crate::support::*;

pub fn is_summary(request: &Request) -> bool {
    request.prompt().contains("working memory of an AI agent")
}

pub fn is_flush(request: &Request) -> bool {
    request.prompt().contains("<saved-notes>")
}

pub fn turn_requests(mock: &MockModel) -> Vec<Request> {
    mock.requests().into_iter().filter(|request| !is_summary(request) && !is_flush(request)).collect()
}

fn bad_pairing(request: &Request) -> Option<Answer> {
    let mut waiting = BTreeSet::new();
    let is_paired = request.messages().iter().all(|message| match message["tool_call_id"].as_str() {
        Some(id) => waiting.remove(id),
        None => {
            let calls = message["tool_calls"].as_array().into_iter().flatten().map(|call| text(&call["id"]));
            std::mem::replace(&mut waiting, calls.collect()).is_empty()
        }
    });
    (!is_paired || !waiting.is_empty()).then(|| Answer::Status(400, "a call and its result are not paired".into()))
}

/// Calls a tool when asked to look something up, and otherwise talks. It reports no usage.
pub fn reply(request: &Request, window: usize) -> Answer {
    let last = text_of(request.messages().last().unwrap());
    let say = |content: Value, reason| Answer::Events(vec![delta(content, Some(reason))]);
    let call =
        |id: String| json!({ "id": id, "function": { "name": "read", "arguments": "{\"path\":\"notes.txt\"}" } });
    request.overflow(window).or_else(|| bad_pairing(request)).unwrap_or_else(|| match () {
        () if is_flush(request) => Answer::Text("NO_REPLY".into()),
        () if is_summary(request) => Answer::Text("The model's summary.".into()),
        () if last.contains("look up") => {
            say(json!({ "tool_calls": [call(format!("a{}", request.number)), call("b".into())] }), "tool_calls")
        }
        () => say(json!({ "content": format!("re:{} {}", last.split(' ').next().unwrap(), filler(150)) }), "stop"),
    })
}

/// A home whose server has `window`, and is said to have `configured`.
pub fn served(window: usize, configured: usize) -> (Home, MockModel) {
    let (home, mock) = (Home::new(), MockModel::start(move |request| reply(request, window)));
    home.model(&mock, configured).unguarded().set("agents.defaults.workspace", home.path("workspace").to_str());
    (home, mock)
}

pub async fn open(home: &Home) -> Session {
    let mut session = Recap::new(home.source()).unwrap().session(home.path(SESSION)).await.unwrap();
    session.set_tools(vec![Tool::new("read", "Reads a file", json!({ "type": "object" }))]);
    session
}

/// One whole turn, in which each tool gives `output`.
pub async fn turn(session: &mut Session, message: &str, output: &str) -> String {
    let mut reply = session.send(message, |_| {}).await.unwrap();
    while !reply.tool_calls.is_empty() {
        let results: Vec<_> = reply.tool_calls.into_iter().map(|call| (call, Ok(output.to_owned()))).collect();
        reply = session.send_tool_results(&results, |_| {}).await.unwrap();
    }
    reply.text
}

/// The entries of every transcript in the home, each once, oldest first.
pub fn all_entries(home: &Home) -> Vec<Value> {
    let mut seen = BTreeSet::new();
    let lines =
        transcripts(home).into_iter().flat_map(|name| home.read(&name).lines().map(String::from).collect::<Vec<_>>());
    lines
        .map(|line| serde_json::from_str::<Value>(&line).unwrap())
        .filter(|entry| seen.insert(entry["id"].to_string()))
        .collect()
}

/// The first transcript, then its successors.
pub fn transcripts(home: &Home) -> Vec<String> {
    let names =
        std::fs::read_dir(home.path("")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names.filter(|name| name.ends_with(".jsonl")).collect();
    names.sort_by_key(|name| (name != SESSION, name.clone()));
    names
}

pub fn triggers(home: &Home) -> Vec<String> {
    let compactions = all_entries(home).into_iter().filter(|entry| entry["type"] == "compaction");
    compactions.map(|entry| text(&entry["details"]["recap"]["trigger"]).into()).collect()
}

async fn a_thousand_turns(rotates: bool) {
    let (home, mock) = served(8192, 8192);
    home.compaction("provider", "extractive").compaction("truncateAfterCompaction", rotates);
    let mut session = open(&home).await;
    turn(&mut session, "@1 Never write to the audit table.", "").await;
    for number in 2..=1000 {
        let task = if number % 3 == 0 { "look up" } else { "think about" };
        turn(
            &mut session,
            &format!("@{number} Please {task} item {number}."),
            &format!("@{number} {}", filler(number % 7 * 150)),
        )
        .await;
    }

    let messages: Vec<_> = all_entries(&home).into_iter().map(|entry| entry["message"].clone()).collect();
    let said = |role: &str, reason: Value| {
        openings(
            &messages.iter().filter(|it| it["role"] == role && it["stopReason"] == reason).cloned().collect::<Vec<_>>(),
        )
    };
    assert_eq!(said("user", Value::Null), Vec::from_iter((1..=1000).map(|number| format!("@{number}"))));
    assert_eq!(said("assistant", "stop".into()), Vec::from_iter((1..=1000).map(|number| format!("re:@{number}"))));
    assert_eq!(said("toolResult", Value::Null).len(), 2 * 333);
    assert_has(&turn_requests(&mock).last().unwrap().prompt(), &["Never write to the audit table."]);
    let compactions = session.status().await.unwrap().compactions;
    assert!(compactions > 50 && compactions == triggers(&home).len());
    assert_eq!(transcripts(&home).len(), if rotates { compactions + 1 } else { 1 });
}

#[tokio::test]
async fn a_thousand_turns_in_one_file_lose_and_double_nothing() {
    a_thousand_turns(false).await;
}

#[tokio::test]
async fn a_thousand_turns_with_rotation_lose_and_double_nothing() {
    a_thousand_turns(true).await;
}

#[tokio::test]
async fn a_server_with_less_room_than_configured_is_recovered_from() {
    let (home, _mock) = served(3000, 4096);
    let mut session = open(&home).await;
    for number in 0..40 {
        assert!(turn(&mut session, &format!("@{number} Go on."), "").await.starts_with(&format!("re:@{number} ")));
    }
    assert_eq!(BTreeSet::from_iter(triggers(&home)), ["overflow".into()].into());
}

#[tokio::test]
async fn a_turn_that_can_never_fit_is_an_error_and_the_next_one_works() {
    let (home, mock) = served(3000, 16_000);
    home.set("models.providers.mock.maxTokens", 500).write(SESSION, transcript(&turns(1..=4)));
    let mut session = open(&home).await;
    let error = session.send(&filler(20_000), |_| {}).await.unwrap_err();
    assert_eq!((error.kind(), mock.requests().len(), home.context().len()), (ErrorKind::TooLarge, 0, 8));

    let error = session.send(&filler(5000), |_| {}).await.unwrap_err();
    assert_has(&error.to_string(), &["maximum context length is 3000", "even after compaction"]);
    assert!(turn_requests(&mock).len() <= 4);
    assert!(turn(&mut session, "@next Something short.", "").await.starts_with("re:@next"));
}

#[tokio::test]
async fn a_huge_tool_result_is_stored_whole_and_sent_trimmed() {
    let (home, mock) = served(8192, 8192);
    let output = format!("@start {} @end", filler(30_000));
    turn(&mut open(&home).await, "Please look up the log.", &output).await;
    assert_has(&mock.prompts(), &["@start", "bytes omitted", "@end"]);
    assert_has(&home.read(SESSION), &[&output]);
}

#[tokio::test]
async fn between_tool_calls_it_compacts_only_with_mid_turn_precheck() {
    for (checks, expected) in [(true, &["threshold"][..]), (false, &[])] {
        let (home, _mock) = served(8192, 8192);
        home.compaction("midTurnPrecheck.enabled", checks).write(SESSION, transcript(&turns(1..=12)));
        turn(&mut open(&home).await, "Please look up both.", &filler(700)).await;
        assert_eq!(triggers(&home), expected);
    }
}

#[tokio::test]
async fn compacting_by_hand_keeps_the_calls_that_await_their_results() {
    let (home, _mock) = served(32_000, 32_000);
    home.write(SESSION, transcript(&turns(1..=12)));
    let mut session = open(&home).await;
    let calls = session.send("Please look up this.", |_| {}).await.unwrap().tool_calls;
    assert_eq!(session.compact(None).await.unwrap().messages_kept, 1);
    let results: Vec<_> = calls.into_iter().map(|call| (call, Ok("found".to_owned()))).collect();
    assert!(session.send_tool_results(&results, |_| {}).await.unwrap().text.starts_with("re:found"));
    assert_eq!(session.compact(None).await.unwrap().messages_kept, 0);
}

#[tokio::test]
async fn the_reserve_and_enabled_decide_whether_it_compacts() {
    let settings =
        [("reserveTokens", json!(0), 0), ("reserveTokens", json!(16_000), 1), ("reserveTokensFloor", json!(16_000), 1)];
    for (key, value, compactions) in settings {
        let (home, _mock) = served(32_000, 32_000);
        home.compaction(key, value).write(SESSION, transcript(&turns(1..=45)));
        turn(&mut open(&home).await, "Go on.", "").await;
        assert_eq!(triggers(&home).len(), compactions, "{key}");
    }
    let (home, _mock) = served(8192, 8192);
    home.compaction("enabled", false).write(SESSION, transcript(&turns(1..=45)));
    assert_has(&open(&home).await.send("Go on.", |_| {}).await.unwrap_err().to_string(), &["enabled is false"]);
}

#[tokio::test]
async fn reported_usage_counts_until_a_compaction_makes_it_stale() {
    let (home, _mock) = served(8192, 8192);
    let mut messages = turns(1..=8);
    messages[15]["usage"] = json!({ "input": 6500, "output": 400, "totalTokens": 6900 });
    home.write(SESSION, transcript(&messages));
    let mut session = open(&home).await;
    assert_eq!(session.status().await.unwrap().tokens, 6900);
    for _ in 0..3 {
        turn(&mut session, "Go on.", "").await;
    }
    assert_eq!(triggers(&home), ["threshold"]);
}

#[tokio::test]
async fn retrying_after_an_error_stores_nothing_twice() {
    let mock =
        MockModel::start(
            |request| if request.number % 2 == 0 { Answer::Status(401, "no".into()) } else { reply(request, 8192) },
        );
    let home = Home::new();
    let mut session = open(home.model(&mock, 8192)).await;
    assert_eq!(session.send("Please look up this.", |_| {}).await.unwrap_err().kind(), ErrorKind::Model);
    let calls = session.send("Please look up this.", |_| {}).await.unwrap().tool_calls;
    let results: Vec<_> = calls.into_iter().map(|call| (call, Err("broken".to_owned()))).collect();
    session.send_tool_results(&results, |_| {}).await.unwrap_err();
    session.send_tool_results(&results, |_| {}).await.unwrap();
    assert_eq!(openings(&home.context()), ["Please", "", "broken", "broken", "re:broken"]);
    assert_eq!(session.send_tool_results(&results, |_| {}).await.unwrap_err().kind(), ErrorKind::Input);
}

#[tokio::test]
async fn a_transcript_with_dead_calls_and_stray_results_can_be_resumed() {
    let (home, mock) = served(8192, 8192);
    let parallel = calls(&[("one", "read", json!({})), ("two", "read", json!({}))]);
    home.write(
        SESSION,
        transcript(&[
            user("Start."),
            parallel,
            result("two", "kept"),
            user("Stop."),
            result("lost", "stray"),
            assistant(""),
        ]),
    );
    turn(&mut open(&home).await, "Go on.", "").await;
    assert_has(&mock.prompts(), &["kept", "was interrupted", "stray"]);
}
