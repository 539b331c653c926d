//! The proxy with many callers, slow callers, a careless upstream, and while it restarts.

use std::convert::Infallible;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use axum::body::Body;
use futures_util::{StreamExt, stream};
use rustix::process::Signal;

use super::*;
use crate::support::server::{answer, send};

/// An upstream whose answers at `/v1/stream` begin at once, and end when the gate is opened.
fn streaming() -> (MockService, Gate) {
    let gate = Gate::default();
    let held = gate.clone();
    let upstream = MockService::start(move |hit| {
        let held = held.clone();
        let end = async move { tokio::task::spawn_blocking(move || held.pass()).await.map(|()| "last") };
        let pieces = stream::iter([Ok("first")]).chain(stream::once(end).take(usize::from(hit.path == "/v1/stream")));
        Body::from_stream(pieces)
    });
    (upstream, gate)
}

fn open_stream(address: &str) -> TcpStream {
    let stream = send(address, "GET /proxy/up/stream", "", "");
    stream.peek(&mut [0]).unwrap();
    stream
}

fn wait_until_stopping(server: &Server) {
    wait_until("it is stopping", || {
        let mut said = String::new();
        let _ = send(&server.address, "GET /healthz", "", "").read_to_string(&mut said);
        said.contains("stopping")
    });
}

#[test]
fn a_stopping_server_answers_until_its_streams_end_and_gives_way_to_its_successor() {
    let (home, (upstream, gate)) = (Home::new(), streaming());
    let mut old = before(&upstream, &home, &[]);
    let stream = open_stream(&old.address);
    old.running.signal(Signal::TERM);
    wait_until_stopping(&old);
    assert_eq!(server::answer(send(&old.address, "GET /readyz", "", "")).0, 503);
    assert_eq!(ask(&old, &chat(1)).body, "first");

    let new = Server::start_at(&old.address, &home, &["--proxy", &format!("new={}", upstream.url(""))]);
    assert_eq!(request(&new, "GET /proxy/new/models", &[], "").body, "first");
    gate.open();
    assert_has(&answer(stream).1, &["first", "last"]);
    old.running.end().ok();
    assert_has(&home.run(&["serve", "--listen", &new.address]).failed(), &["cannot listen on"]);
    assert_eq!(request(&new, "GET /proxy/new/models", &[], "").status, 200, "one that is not stopping stays");
}

#[test]
fn a_stopping_server_still_answers_while_it_finishes_a_stream_that_began_after_the_signal() {
    let (home, (upstream, gate)) = (Home::new(), streaming());
    let mut server = before(&upstream, &home, &["--grace", "600"]);
    let older = open_stream(&server.address);
    server.running.signal(Signal::TERM);
    wait_until_stopping(&server);
    let newer = open_stream(&server.address);
    drop(older);
    (0..3).for_each(|_| assert_eq!(ask(&server, &chat(1)).body, "first"));
    gate.open();
    assert_has(&answer(newer).1, &["first", "last"]);
    server.running.end().ok();
}

#[test]
fn idle_streams_shut_out_no_bridge_even_under_a_low_limit_of_open_files() {
    let (home, (upstream, gate)) = (Home::new(), streaming());
    let mut limited = Command::new("bash");
    limited.args([
        "-c",
        "ulimit -Sn 256; exec \"$@\"",
        "bash",
        env!("CARGO_BIN_EXE_recap"),
        "serve",
        "--listen=127.0.0.1:0",
    ]);
    limited.arg(format!("--proxy=up={}", upstream.url("/v1"))).env_clear().env("HOME", home.path(""));
    let server = Server::of(Running::start(&mut limited), &home);
    let streams = Vec::from_iter((0..150).map(|_| open_stream(&server.address)));
    assert_eq!(server.post("/v1/compact", &json!([])).0, 200);
    gate.open();
    assert!(streams.into_iter().map(answer).all(|(status, body)| status == 200 && body.contains("last")));
}

#[test]
fn a_reader_may_pause_for_longer_than_an_idle_connection_lasts() {
    const CHUNKS: usize = 1024;
    let chunks = || stream::repeat(Ok::<_, Infallible>("x".repeat(64 << 10))).take(CHUNKS);
    let (home, upstream) = (Home::new(), MockService::start(move |_| Body::from_stream(chunks())));
    let server = before(&upstream, &home, &[]);
    let paused = open_stream(&server.address);
    // The server closes each of these once it has been idle for as long as a stalled answer used to last.
    for _ in 0..2 {
        TcpStream::connect(&server.address).unwrap().read_to_end(&mut Vec::new()).unwrap();
    }
    assert_eq!(answer(paused).1.matches('x').count(), CHUNKS * (64 << 10));
}

#[test]
fn a_request_is_sent_again_if_the_upstream_closes_its_idle_connection_just_then() {
    let (home, listener) = (Home::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let server = Server::start(&home, &["--proxy", &format!("up=http://{}", listener.local_addr().unwrap())]);
    // It answers the first request on each connection, and closes that when a second comes.
    std::thread::spawn(move || {
        for mut connection in listener.incoming().map(Result::unwrap) {
            let mut reader = BufReader::new(connection.try_clone().unwrap());
            reader.read_until(b'}', &mut Vec::new()).unwrap();
            connection.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok").unwrap();
            std::thread::spawn(move || reader.read_until(b'}', &mut Vec::new()));
        }
    });
    for route in [CHAT, CHAT, "embeddings", CHAT] {
        assert_eq!(post(&server, route, &[], &json!({ "messages": [] })).body, "ok", "{route}");
    }
}

#[test]
fn sixteen_agents_of_five_megabytes_all_wait_for_their_summaries() {
    let (home, upstream) = (Home::new(), MockService::start(|_| "ok"));
    let (model, gate) = gated_model(home.set("recap.proxies.up.window", 200_000).set("recap.lastResort", false));
    let server = before(&upstream, home.compaction("identifierPolicy", "off"), &[]);
    let turn =
        [json!({ "role": "user", "content": "Go on." }), json!({ "role": "assistant", "content": filler(5000) })];
    let turns = 5_000_000 / json!(turn).to_string().len();
    let body = json!({ "messages": Vec::from_iter(turn.iter().cycle().take(2 * turns + 1)) }).to_string();
    let callers = Vec::from_iter((0..16).map(|agent| {
        let headers = format!("x-session-id: {agent}\r\ncontent-length: {}\r\n", body.len());
        send(&server.address, "POST /proxy/up/chat/completions", &headers, &body)
    }));
    wait_until("all are at the model", || model.requests().len() == 16);
    gate.open();
    assert_eq!(Vec::from_iter(callers.into_iter().map(|caller| answer(caller).0)), [200; 16]);
}
