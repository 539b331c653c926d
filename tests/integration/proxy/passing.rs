//! What the proxy leaves as it is.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use axum::http::StatusCode;

use super::*;
use crate::support::server::{answer, send};

#[test]
fn a_request_under_the_limit_and_its_answer_pass_as_they_are() {
    let upstream = MockService::start(|hit| {
        let status = StatusCode::from_bytes(hit.headers["x-status"].as_bytes()).unwrap();
        (status, [("location", "/elsewhere"), ("retry-after", "7"), ("keep-alive", "timeout=1")], "the answer")
    });
    let home = Home::new();
    let server = before(&upstream, &home, &["--window", "4000"]);
    let small =
        "\u{feff} {\"messages\" : [ {\"role\":\"user\",\"content\":\"caf\\u00e9 \\ud83d\"} ],\r\n\"n\":1.50E0}\n";
    let large = chat(20).to_string();
    let with = |field: &str| large.replacen('{', &format!("{{{field},"), 1);
    let cases = [
        ("POST chat/completions", small.to_owned(), "200"),
        ("POST messages?beta=true&a=%2F+b", small.into(), "429"),
        ("POST responses", r#"{"input":"a bare string"}"#.into(), "200"),
        ("POST responses", with(r#""previous_response_id":"resp_1""#), "200"),
        ("POST responses", with(r#""conversation":{"id":"conv_1"}"#), "200"),
        ("POST responses", large.replacen('[', r#"[{"type":"item_reference","id":"1"},"#, 1), "200"),
        ("POST messages", with(r#""thread":{"id":"1"}"#), "200"),
        ("POST chat/completions", large.replace("system", "narrator"), "200"),
        ("POST chat/completions", large[..9000].into(), "400"),
        ("POST messages/count_tokens", large.clone(), "200"),
        ("POST responses/input_tokens", large.clone(), "200"),
        ("PUT chat/completions", large.clone(), "405"),
        ("GET models/a%2Fb", String::new(), "307"),
        ("DELETE files/1", String::new(), "500"),
    ];
    for (route, body, status) in cases {
        let (method, path) = route.split_once(' ').unwrap();
        let kept = [("x-status", status), ("anthropic-beta", "a,b"), ("user-agent", "mine"), ("accept-encoding", "br")];
        let headers = [&kept[..], &[("connection", "x-private"), ("x-private", "1")]].concat();
        let answered = request(&server, &format!("{method} /proxy/up/{path}"), &headers, body.clone());
        assert_eq!((answered.status.to_string().as_str(), answered.body.as_str()), (status, "the answer"), "{route}");
        let seen = ["location", "retry-after", "keep-alive", "x-recap-action"].map(|name| answered.header(name));
        assert_eq!(seen, ["/elsewhere", "7", "", ""], "{route}");
        let hit = upstream.hits().pop().unwrap();
        assert_eq!((hit.method.as_str(), hit.path, hit.body), (method, format!("/v1/{path}"), body));
        assert!(kept.iter().all(|(name, value)| hit.headers[*name] == value), "{:?}", hit.headers);
        assert!(hit.headers["host"] == upstream.address && !hit.headers.contains_key("x-private"));
        assert!(!hit.headers.contains_key("transfer-encoding"), "{route}");
    }
}

#[test]
fn a_compressed_request_passes_as_it_is_or_is_folded() {
    let (home, upstream) = (Home::new(), MockService::start(|_| "ok"));
    let server = before(&upstream, &home, &["--window", "4000", "--max-body", "100kb"]);
    for (turns, action) in [(2, ""), (20, "folded"), (200, "failed")] {
        let json = chat(turns).to_string().into_bytes();
        for (name, packed) in [("gzip", gzip(&json)), ("zstd", zstd::encode_all(&json[..], 0).unwrap())] {
            let headers = [("content-encoding", name), ("x-session-id", name)];
            assert_eq!(request(&server, "POST /proxy/up/chat/completions", &headers, packed.clone()).action(), action);
            let hit = upstream.hits().pop().unwrap();
            let is_as_it_came =
                hit.headers.contains_key("content-encoding") && hit.body == String::from_utf8_lossy(&packed);
            let is_plain = !hit.headers.contains_key("content-encoding") && hit.json().is_object();
            assert_eq!((is_as_it_came, is_plain), (action != "folded", action == "folded"));
        }
    }
}

/// A caller and its upstream, each at its own end of the proxy, once the request has arrived.
fn connected(server: &Server, listener: &TcpListener, path: &str, body: &str) -> (TcpStream, TcpStream) {
    let caller =
        send(&server.address, &format!("POST /proxy/up/{path}"), &format!("content-length: {}\r\n", body.len()), body);
    let upstream = listener.accept().unwrap().0;
    read_until(&upstream, body);
    (caller, upstream)
}

#[track_caller]
fn read_until(stream: &TcpStream, wanted: &str) {
    let (mut reader, mut read) = (BufReader::new(stream), Vec::new());
    while !read.ends_with(wanted.as_bytes()) {
        assert_ne!(reader.read_until(*wanted.as_bytes().last().unwrap(), &mut read).unwrap(), 0, "it closed");
    }
}

#[test]
fn a_stream_is_not_buffered_and_each_side_sees_the_other_hang_up() {
    let (home, listener) = (Home::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let proxy = format!("up=http://{}", listener.local_addr().unwrap());
    let server = Server::start(&home, &["--proxy", &proxy]);
    let chunk = |word: &str| format!("{:x}\r\ndata: {word}\n\n\r\n", word.len() + 8);
    let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";
    for (path, body) in [(CHAT, chat(1)), (CHAT, chat(20)), ("audio/speech", chat(1))] {
        for words in [&[][..], &["first!", "second!"]] {
            let (caller, mut upstream) = connected(&server, &listener, path, &body.to_string());
            for (position, word) in words.iter().enumerate() {
                write!(upstream, "{}{}", if position == 0 { head } else { "" }, chunk(word)).unwrap();
                read_until(&caller, word);
            }

            drop(caller);
            assert_eq!(upstream.read(&mut [0]).unwrap_or(0), 0);
        }
        let (mut caller, mut upstream) = connected(&server, &listener, path, &body.to_string());
        write!(upstream, "{head}{}", chunk("half!")).unwrap();
        read_until(&caller, "half!");
        drop(upstream);
        let mut rest = String::new();
        let _ = caller.read_to_string(&mut rest);
        assert!(!rest.ends_with("0\r\n\r\n"), "a stream that broke off must not look whole");
    }
}

#[test]
fn only_a_conversation_is_held_to_the_limits_of_size_and_memory() {
    let (home, upstream) = (Home::new(), MockService::start(|hit| hit.body.len().to_string()));
    let server = before(&upstream, &home, &["--max-body", "2mb", "--max-memory", "128mb"]);
    let large = "x".repeat(3 << 20);
    assert_eq!(request(&server, "POST /proxy/up/files", &[], large).body, (3 << 20).to_string());
    let (status, said) = answer(send(&server.address, "POST /proxy/up/messages", "content-length: 3000000\r\n", ""));
    assert!(status == 413 && said.contains("--max-body"), "{said}");

    let costly = format!(r#"{{"messages":[{}0]}}"#, "0,".repeat(900_000));
    let answered = request(&server, "POST /proxy/up/messages", &[], costly.clone());
    assert_eq!((answered.action(), &answered.body), ("failed", &costly.len().to_string()));

    let full = MockService::start(|_| (StatusCode::BAD_REQUEST, "prompt is too long"));
    let answered = request(&before(&full, &home, &["--max-memory", "128mb"]), "POST /proxy/up/messages", &[], costly);
    assert!(answered.status == 413 && answered.body.contains("--max-memory"), "{}", answered.body);
}

#[test]
fn each_mistake_in_the_set_up_is_named_with_its_fix() {
    let home = Home::new();
    for flag in ["openai", "a/b=http://x", "a=ftp://x", "a=http://me:word@x", "a=http://x?key=1"] {
        assert_has(&home.run(&["serve", "--proxy", flag]).stderr, &["expected NAME=URL"]);
    }
    let mut server = Server::start(&home, &["--proxy", "down=http://127.0.0.1:1/v1"]);
    home.set(
        "recap.proxies",
        json!({ "bad": { "url": "nowhere" }, "loop": { "url": format!("{}/proxy/loop", server.url()) } }),
    );
    server.running.wait_for(&["reloaded the config"]);

    let key = made_up_key();
    let cases = [
        ("down/models", 502, "no answer from http://127.0.0.1:1"),
        ("none/models", 404, "--proxy none=URL"),
        ("bad/models", 500, "recap.proxies.bad.url must be an address"),
        ("loop/models", 500, "leads back to recap"),
        ("down/../admin", 400, "leads out of"),
        ("down/%2e%2E/v1x", 400, "leads out of"),
    ];
    for (path, expected, cause) in cases {
        let (status, said) = answer(send(&server.address, &format!("GET /proxy/{path}?key={key}"), "", ""));
        assert!(status == expected && said.contains(cause) && !said.contains(&key), "{path}: {status} {said}");
    }
    assert_has(&request(&server, "POST /v1/chat/completions", &[], "").body, &["the base URL /proxy/NAME"]);
    assert_eq!(answer(send(&server.address, "GET /proxy/down/responses", "upgrade: websocket\r\n", "")).0, 426);
}
