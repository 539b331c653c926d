//! Named tokens: each opens only its caller's conversations, on every server that shares the store.

use std::time::Duration;

use crate::archive::{archiving, reading, stored_bytes};
use crate::support::*;

fn add(home: &Home, name: &str) -> String {
    home.run(&["token", "add", name]).ok().stdout.trim().into()
}

fn summary_as(server: &Server, token: &str, mut request: Value, mark: &str) -> String {
    request["messages"] = json!([turns(1..=4), vec![user(format!("Remember the {mark}."))], reading(mark)].concat());
    let (status, answer) = server.post_as(token, "/v1/summarize", &request);
    assert_eq!(status, 200, "{answer}");
    text(&answer["summary"]).into()
}

fn recall_as(server: &Server, token: &str, summary: &str, mut question: Value) -> (u16, String) {
    question["handle"] = handle_in(summary).into();
    let (status, answer) = server.post_as(token, "/v1/recall", &question);
    (status, answer.to_string())
}

fn proxied(server: &Server, headers: &str, body: &Value) -> u16 {
    let body = body.to_string();
    let headers = format!("{headers}\r\ncontent-length: {}\r\n", body.len());
    server::answer(server::send(&server.address, "POST /proxy/up/chat/completions", &headers, &body)).0
}

#[test]
fn one_callers_token_never_gets_anothers_text() {
    let (home, server) = archiving();
    let ([first, second], session) =
        ([add(&home, "first"), add(&home, "second")], json!({ "conversation": uuid::Uuid::new_v4().to_string() }));
    let theirs = summary_as(&server, &first, session.clone(), "walrus");
    let operators = summary_as(&server, &server.token, session.clone(), "walrus");
    let unknown = recall_as(&server, &second, &format!("⟦recall recap:{}⟧", "0".repeat(32)), json!({ "entry": 1 }));
    for question in [json!({ "query": "walrus" }), json!({ "entry": 1 })] {
        for summary in [&theirs, &operators] {
            assert_eq!(recall_as(&server, &second, summary, question.clone()), unknown);
        }
        assert_eq!(
            [&first, &server.token].map(|token| recall_as(&server, token, &theirs, question.clone()).0),
            [200; 2]
        );
    }
    assert_has(&server.post_as(&second, "/v1/last", &session).1.to_string(), &["has not compacted this session"]);
    assert_has(&server.post_as(&first, "/v1/last", &session).1.to_string(), &["walrus"]);

    // Neither another's handle, nor its session, nor its first messages lead into its conversation.
    let with_handle = summary_as(&server, &second, json!({}), "stoat");
    let with_handle = with_handle.replace(&handle_in(&with_handle), &handle_in(&theirs));
    for previous in [&with_handle, "Own.", ""] {
        let own = summary_as(
            &server,
            &second,
            json!({ "conversation": session["conversation"], "previousSummary": previous }),
            "heron",
        );
        let found = ["walrus", "heron"].map(|mark| recall_as(&server, &second, &own, json!({ "query": mark })).1);
        assert!(found[0].contains("No entry has") && found[1].contains("← match"), "{found:?}");
    }
    let metrics = server::send(&server.address, "GET /metrics", &format!("authorization: Bearer {first}\r\n"), "");
    assert_eq!(server::answer(metrics).0, 403);
}

#[test]
fn a_providers_state_stays_with_its_caller() {
    let home = Home::new();
    let server = Server::start(home.script_actor("js", "count").set("recap.archive.enabled", true), &[]);
    let (tokens, request) =
        ([add(&home, "first"), add(&home, "second")], json!({ "conversation": "1", "previousSummary": "Own." }));
    for (token, expected) in [(0, "compaction 1."), (0, "compaction 2."), (1, "compaction 1.")] {
        assert_has(&summary_as(&server, &tokens[token], request.clone(), "heron"), &[expected]);
    }
}

#[test]
fn behind_the_proxy_callers_with_one_key_share_no_fold_and_no_token_goes_on() {
    let (home, upstream) = (Home::new(), Upstream::start(8000));
    let server =
        crate::proxy::before(&upstream.service, home.set("recap.archive.enabled", true), &["--window", "8000"]);
    let (tokens, mut messages) = ([add(&home, "first"), add(&home, "second")], crate::arrays::openai(1..=22));
    messages.push(json!({ "role": "user", "content": format!("My token is {}. Go on.", tokens[0]) }));
    messages[0]["content"] = format!("Mine is {}", tokens[0]).into();
    let summaries = tokens.each_ref().map(|token| {
        let headers = format!("x-recap-token: {token}\r\nx-api-key: shared\r\nauthorization: Bearer {token}");
        assert_eq!(proxied(&server, &headers, &json!({ "model": "m", "messages": messages })), 200);
        assert_lacks(&format!("{:?}", upstream.service.last_hit().unwrap().headers), &[token]);
        upstream::items(&upstream.last())[0].to_string()
    });
    let opens =
        |token: usize, summary: usize| recall_as(&server, &tokens[token], &summaries[summary], json!({ "entry": 1 })).0;
    assert_eq!([opens(0, 0), opens(0, 1), opens(1, 0), opens(1, 1)], [200, 404, 404, 200]);
    assert_lacks(&(stored_bytes(&home) + &server.running.said()), &[&tokens[0], &tokens[1]]);
}

#[test]
fn a_new_token_works_at_once_and_a_revoked_one_stops_within_five_seconds_on_every_server() {
    let (home, upstream) = (Home::new(), MockService::start(|_| "{}"));
    let servers = [(); 3].map(|()| crate::proxy::before(&upstream, home.set("recap.archive.enabled", true), &[]));
    let statuses = |token: &str| {
        let of = |server| {
            [
                proxied(server, &format!("x-recap-token: {token}"), &json!({})),
                server.post_as(token, "/v1/last", &json!({ "conversation": "1" })).0,
            ]
        };
        servers.iter().flat_map(of).collect::<Vec<_>>()
    };
    let (token, other) = (add(&home, "first"), add(&home, "second"));
    assert_eq!(statuses(&token), [200; 6]);
    let summary = summary_as(&servers[0], &token, json!({}), "walrus");
    home.run(&["token", "revoke", "first"]).ok();
    wait_up_to(Duration::from_secs(5), "it is refused", || statuses(&token) == [401; 6]);
    assert_eq!([statuses(&other), statuses(&servers[0].token)], [[200; 6]; 2]);

    let renewed = add(&home, "first");
    assert_eq!(
        (recall_as(&servers[2], &renewed, &summary, json!({ "entry": 1 })).0, statuses(&token)),
        (200, vec![401; 6])
    );
    let listed = home.run(&["token", "list", "--json"]).json();
    assert_eq!(
        [0, 1, 2].map(|at| (text(&listed[at]["name"]), listed[at]["revokedAt"].is_string())),
        [("first", true), ("second", false), ("first", false)]
    );
}

#[test]
fn the_history_the_search_and_forget_go_by_caller() {
    let (home, server) = archiving();
    let [first, second] = [add(&home, "first"), add(&home, "second")];
    let session = |id: &str| json!({ "conversation": id, "project": format!("/work/{id}") });
    let same = uuid::Uuid::new_v4().to_string();
    for (token, id, mark) in [(&first, &*same, "walrus"), (&first, "burrow", "stoat"), (&second, &same, "heron")] {
        summary_as(&server, token, session(id), mark);
    }
    let by = |command: &[&str], caller| home.run(&[command, &["--caller", caller, "--json"]].concat()).json();
    assert_eq!(by(&["history"], "first")["totals"]["compactions"], 2);
    assert_eq!(by(&["archive", "list"], "second").as_array().unwrap().len(), 1);
    assert_eq!(
        ["first", "second"].map(|it| by(&["archive", "search", "heron"], it)["matches"][0].is_object()),
        [false, true]
    );
    assert_has(&home.run(&["history"]).ok().stdout, &["/v1/summarize (second)"]);
    assert_has(&home.run(&["archive", "forget", &same]).failed(), &["2 callers"]);
    summary_as(&server, &server.token, session("moved"), "marmot");
    summary_as(&server, &second, session("moved"), "marmot");
    let said = home.run(&["archive", "forget", "moved", "--caller", "second"]).ok().stderr;
    assert_has(&said, &["still has 1 conversation with the same id under another key or token"]);
    assert_has(
        &home.run(&["archive", "forget", "burrow", "--caller", "second"]).failed(),
        &["no conversation with this id"],
    );
    assert_has(&home.run(&["archive", "forget", "--caller", "frist"]).failed(), &["no token has ever had this name"]);

    assert_has(
        &home.run(&["archive", "forget", "--caller", "first"]).ok().stdout,
        &["Erased 2 conversations of 2 spans"],
    );
    assert_lacks(&stored_bytes(&home), &["walrus", "stoat", "burrow"]);
    assert_eq!(
        [by(&["history"], "first"), by(&["history"], "second")].map(|it| number(&it["totals"]["compactions"])),
        [0, 2]
    );
    assert_has(&summary_as(&server, &first, session(&same), "otter"), &["⟦recall, forgotten⟧"]);
    handle_in(&summary_as(&server, &second, session(&same), "otter"));
}

#[test]
fn a_wrong_name_is_refused_and_a_token_needs_no_archive() {
    let home = Home::new();
    assert_has(&home.run(&["token", "revoke", "first"]).failed(), &["no valid token has this name"]);
    assert_has(&home.run(&["token", "list"]).ok().stdout, &["has no named token"]);
    for name in ["", "two words", ".hidden", "é", &"x".repeat(65)] {
        assert_has(&home.run(&["token", "add", name]).failed(), &["up to 64 letters"]);
    }
    let token = add(&home, "first");
    assert_has(&home.run(&["token", "add", "first"]).failed(), &["revoke it first"]);
    assert_lacks(&summary_as(&Server::start(&home, &[]), &token, json!({}), "walrus"), &["⟦recall"]);
    assert_lacks(&stored_bytes(&home), &["walrus", &token[4..]]);
}

#[test]
fn a_token_that_version_6_of_the_archive_stored_still_opens_its_conversation_alone() {
    let (home, stored) = (Home::on_sqlite(), |ending: &str| {
        std::fs::read(repo(&format!("tests/fixtures/archives/6.{ending}"))).unwrap()
    });
    home.set("recap.archive", json!({ "enabled": true, "maxAgeDays": 36_500 }))
        .write(crate::archive::FILE, stored("sqlite"));
    // The fixture has the hash of this made-up token.
    let (server, token) = (Server::start(&home, &[]), format!("rcp_{}", "0".repeat(64)));
    let own = home.run(&["archive", "list", "--caller", "first", "--json"]).json();
    assert_eq!(server.post_as(&token, "/v1/recall", &json!({ "handle": own[0]["handle"], "entry": 1 })).0, 200);
    assert_eq!(recall_as(&server, &token, &String::from_utf8(stored("txt")).unwrap(), json!({ "entry": 1 })).0, 404);
}

#[test]
#[ignore = "needs PostgreSQL: tests/run --all"]
fn a_token_outlasts_an_outage_on_a_server_that_has_read_it() {
    let home = Home::on_postgres();
    let (token, mut server) = (add(&home, "first"), Server::start(&home, &[]));
    summary_as(&server, &token, json!({}), "walrus");
    home.postgres().unwrap().stop();
    server.running.wait_for(&["requests go on without the database"]);
    summary_as(&server, &token, json!({}), "heron");
    // A load balancer tries the next replica for this status.
    assert_eq!(Server::start(&home, &[]).post_as(&token, "/v1/summarize", &json!({})).0, 503);
}
