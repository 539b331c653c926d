//! No caller can take the server's memory, its connections or its shutdown.

use std::io::{Read, Write};
use std::net::TcpStream;

use rustix::process::Signal;

use crate::support::server::{answer, json_answer, send};
use crate::support::*;

fn small() -> Value {
    json!({ "messages": turns(1..=3), "provider": "extractive" })
}

/// Announces a body, and sends only a part.
fn slow_upload(server: &Server, announced: usize, sent: usize) -> TcpStream {
    let headers = format!("authorization: Bearer {}\r\ncontent-length: {announced}\r\n", server.token);
    send(&server.address, "POST /v1/summarize", &headers, &" ".repeat(sent))
}

fn half_a_header(server: &Server) -> TcpStream {
    let mut stream = TcpStream::connect(&server.address).unwrap();
    stream.write_all(b"POST /v1/summarize HTTP/1.1\r\nhost: ").unwrap();
    stream
}

fn whole_answer(mut stream: TcpStream) -> String {
    let mut answer = String::new();
    let _ = stream.read_to_string(&mut answer);
    answer
}

#[test]
fn a_body_that_would_outgrow_the_budget_is_refused_before_it_is_parsed() {
    let home = Home::new();
    let server = Server::start(&home, &["--max-memory", "128mb"]);
    let tiny_messages = json!({ "messages": vec![json!({ "role": "user", "content": "a" }); 60_000] });
    for (status, refusal) in
        [server.post("/v1/summarize", &tiny_messages), json_answer(slow_upload(&server, 30 << 20, 0))]
    {
        assert_eq!(status, 413, "{refusal}");
        assert_has(text(&refusal["error"]["message"]), &["128.00 MiB (--max-memory)"]);
    }
    assert_eq!(server.post("/v1/summarize", &small()).0, 200);
    assert_eq!(home.run(&["serve", "--max-memory", "5"]).code, Some(2));
}

#[test]
fn uploads_past_the_budget_are_told_to_retry_and_leave_room_for_small_requests() {
    let home = Home::new();
    let server = Server::start(&home, &["--max-memory", "256mb"]);
    server.get("/v1/providers");
    let uploads = [(); 2].map(|()| slow_upload(&server, 11 << 20, 10 << 20));
    assert_eq!(server.post("/v1/summarize", &small()).0, 200);
    let mut answers = uploads.map(whole_answer);
    answers.sort();
    assert_has(&answers[0], &["408"]);
    assert_has(&answers[1], &["503", "retry-after: 1", "--max-memory"]);

    let _only_announced = [(); 20].map(|()| slow_upload(&server, 11 << 20, 1));
    let padded = small().to_string() + &" ".repeat(10 << 20);
    assert_eq!(answer(server.begin("POST /v1/summarize", &padded)).0, 200);
}

#[test]
fn an_upload_that_could_not_finish_takes_no_memory_from_one_that_can() {
    let home = Home::new();
    let server = Server::start(&home, &["--max-memory", "128mb"]);
    let mut first = slow_upload(&server, 4_900_000, 4_899_000);
    server.get("/healthz");
    assert_eq!(answer(slow_upload(&server, 4_900_000, 1000)).0, 503);
    first.write_all(&[b' '; 1000]).unwrap();
    assert_has(&answer(first).1, &["not valid JSON"]);
}

#[test]
fn guests_draw_on_the_same_budget() {
    let home = Home::new();
    let server = Server::start(home.actor("allocate").set("recap.limits.memory", "1gb"), &["--max-memory", "128mb"]);
    let (status, refusal) = server.post("/v1/summarize", &json!({ "messages": turns(1..=3), "fallback": false }));
    assert_eq!((status, text(&refusal["error"]["fallback"]["kind"])), (422, "memory"));
    assert_has(text(&refusal["error"]["message"]), &["--max-memory"]);
    assert_eq!(server.post("/v1/summarize", &small()).0, 200);
}

#[test]
fn a_caller_that_falls_silent_is_dropped() {
    let home = Home::new();
    let server = Server::start(&home, &[]);
    let mut kept_alive = TcpStream::connect(&server.address).unwrap();
    kept_alive.write_all(b"GET /healthz HTTP/1.1\r\nhost: recap\r\n\r\n").unwrap();
    let silent = [half_a_header(&server), kept_alive, slow_upload(&server, 100, 50)];
    let statuses = silent.map(|stream| whole_answer(stream).split(' ').nth(1).map(String::from));
    assert_eq!(statuses, [None, Some("200".into()), Some("408".into())]);
}

#[test]
fn connections_past_the_cap_are_told_to_retry() {
    let home = Home::new();
    let server = Server::start(&home, &["--max-connections", "2"]);
    let idle = [half_a_header(&server), half_a_header(&server)];
    assert_has(&whole_answer(server.begin("GET /healthz", "")), &["503", "retry-after: 1", "--max-connections"]);
    drop(idle);
    wait_until("there is room again", || answer(server.begin("GET /healthz", "")).0 == 200);
}

#[test]
fn a_shutdown_waits_for_no_idle_caller() {
    let home = Home::new();
    let mut server = Server::start(&home, &[]);
    let _idle = half_a_header(&server);
    server.get("/healthz");
    assert_lacks(&server.running.signal(Signal::TERM).end().ok().stderr, &["--grace"]);
}

#[test]
fn a_shutdown_ends_with_its_grace() {
    let (home, mock) = (Home::new(), MockModel::start(|_| Answer::Stall));
    let mut server = Server::start(home.model(&mock, 100_000), &["--grace", "1"]);
    let _waiting = server.begin("POST /v1/summarize", &json!({ "messages": turns(1..=3) }).to_string());
    wait_until("the model is asked", || !mock.requests().is_empty());
    assert_has(&server.running.signal(Signal::TERM).end().ok().stderr, &["1 request under way after 1s (--grace)"]);
}

#[test]
fn a_caller_cannot_start_a_line_of_the_log() {
    let home = Home::new();
    let mut server = Server::start(&home, &["--verbose"]);
    server.post("/v1/summarize", &json!({ "messages": turns(1..=3), "provider": "x\nFORGED one\r\nFORGED two" }));
    let log = server.running.signal(Signal::TERM).end().ok().stderr;
    assert_has(&log, &["FORGED two"]);
    assert!(log.split(['\n', '\r']).all(|line| !line.starts_with("FORGED")), "{log}");
}
