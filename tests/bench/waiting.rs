//! How long the official clients wait for recap while a slow summarizer works, and while the server restarts.

use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, Uri};
use futures_util::{StreamExt, stream};

use crate::support::model::o200k;
use crate::support::upstream::items;
use crate::support::*;
use crate::{median, row, time};

const DIALECTS: [&str; 4] = ["chat/completions", "responses", "messages", "gemini"];
const TURNS_IN_WINDOW: usize = 200;

/// A relay that notes how long each request takes, from its last byte to the last byte of its answer.
struct Tap {
    url: String,
    seconds: Arc<Mutex<Vec<f64>>>,
    _stop: tokio::sync::oneshot::Sender<()>,
}

impl Tap {
    fn before(target: String) -> Self {
        let (seconds, client) =
            (Arc::<Mutex<Vec<f64>>>::default(), reqwest::Client::builder().no_proxy().build().unwrap());
        let noted = seconds.clone();
        let relay = async move |uri: Uri, headers: HeaderMap, body: Bytes| {
            let started = Instant::now();
            let answer = client.post(format!("{target}{uri}")).headers(headers).body(body).send().await.unwrap();
            let answer = (
                answer.status(),
                [("content-type", answer.headers()["content-type"].clone())],
                answer.bytes().await.unwrap(),
            );
            noted.lock().unwrap().push(started.elapsed().as_secs_f64());
            answer
        };
        let routes = axum::Router::new().route("/{*path}", axum::routing::post(relay));
        let (address, _stop) = service::serve(routes.layer(DefaultBodyLimit::disable()));
        Self { url: format!("http://{address}"), seconds, _stop }
    }
}

fn converse(url: &str, dialect: &str, turns: usize, seconds_per_turn: &str) {
    let mut python = official_clients(url);
    python.arg(repo("tests/peers/long_conversation.py")).args([dialect, "--seconds", seconds_per_turn]);
    let mut agent = Running::start(&mut python);
    for done in (10..=turns).step_by(10) {
        agent.send("10").wait_for(&[&format!("{done} turns")]);
    }
    agent.end().ok();
}

/// The tokens that the mock counts for the window's turns.
fn window_for(dialect: &str) -> usize {
    let upstream = Upstream::start(usize::MAX);
    converse(&upstream.service.url(""), dialect, 10, "0");
    items(&upstream.last()).iter().map(|item| o200k(&item.to_string())).sum::<usize>() * TURNS_IN_WINDOW / 10
}

/// Returns what the last request held, the refusals, and the seconds that each request spent in recap.
fn hold(dialect: &str, model: &MockModel, seconds_per_turn: &str) -> (String, usize, Vec<f64>) {
    let (home, window) = (Home::new(), window_for(dialect));
    let upstream = Upstream::start(window);
    let behind = Tap::before(upstream.service.url(""));
    home.model(model, 1_000_000).unguarded().set("recap.proxies.up", json!({ "url": behind.url, "window": window }));
    let server = Server::start(&home, &[]);
    let before = Tap::before(server.url() + "/proxy/up");
    converse(&before.url, dialect, 300, seconds_per_turn);

    // A request that was refused and sent again has several times behind recap, which all fit into its own.
    let (outer, inner) = (before.seconds.lock().unwrap().clone(), behind.seconds.lock().unwrap().clone());
    let hits = upstream.service.hits();
    let (accepted, mut tries) = (upstream.accepted(), hits.iter().zip(inner));
    let waits = outer.iter().zip(&accepted).map(|(whole, accepted)| {
        let mut at_upstream = 0.0;
        tries.find(|(hit, seconds)| {
            at_upstream += seconds;
            hit.json() == *accepted
        });
        whole - at_upstream
    });
    assert_eq!((outer.len(), accepted.len()), (600, 600));
    (upstream.last().to_string(), upstream.refusals().len(), waits.collect())
}

pub fn for_summaries() {
    let slow = MockModel::start(|_| {
        sleep(Duration::from_secs(30));
        Answer::Text("By the slow model.".into())
    });
    let silent = MockModel::start(|_| Answer::Stall);
    let cases = [("takes 30 s", &slow, "By the slow model."), ("never answers", &silent, "summary by extractive")];
    for (name, model, expected) in cases {
        let results =
            scope(|scope| DIALECTS.map(|it| scope.spawn(move || hold(it, model, "1"))).map(|it| it.join().unwrap()));
        for (dialect, (last, refusals, waits)) in DIALECTS.into_iter().zip(results) {
            assert_has(&last, &[expected]);
            let (longest, slow) =
                (waits.iter().copied().fold(0.0, f64::max), waits.iter().filter(|&&it| it > 0.1).count());
            let waited = format!("waits {}, at worst {}", time(median(waits)), time(longest));
            let rest = format!("{slow} of 600 over 100 ms, {refusals} refused and sent again");
            row([&format!("300 turns in {dialect}, with a summarizer that {name}"), &waited, &rest, ""]);
        }
    }
}

/// A service manager restarts the server while a stream has five more seconds to go.
pub fn for_a_restart() {
    let upstream = MockService::start(|hit| {
        let seconds = if hit.path == "/stream" { 5 } else { 0 };
        let end = async move { tokio::time::sleep(Duration::from_secs(seconds)).await };
        Body::from_stream(stream::iter(["first"]).chain(stream::once(end).map(|()| "last")).map(Ok::<_, String>))
    });
    let (home, flags) = (Home::new(), ["--proxy", &format!("up={}", upstream.url(""))]);
    let mut server = Server::start(&home, &flags);
    let (address, is_over) = (server.address.clone(), AtomicBool::new(false));
    let stream = server::send(&address, "GET /proxy/up/stream", "", "");
    stream.peek(&mut [0]).unwrap();
    let is_answered = || {
        let mut connection = TcpStream::connect(&address).ok()?;
        std::io::Write::write_all(&mut connection, b"GET /proxy/up/short HTTP/1.0\r\nhost: localhost\r\n\r\n").ok()?;
        std::io::read_to_string(connection).ok().filter(|answer| answer.contains("last"))
    };
    let gap = scope(|scope| {
        let prober = scope.spawn(|| {
            let (mut last, mut gap) = (Instant::now(), Duration::ZERO);
            while !is_over.load(Relaxed) {
                if is_answered().is_some() {
                    gap = gap.max(std::mem::replace(&mut last, Instant::now()).elapsed());
                }
                sleep(Duration::from_millis(5));
            }
            gap
        });
        server.stop();
        let _next = Server::start_at(&address, &home, &flags);
        sleep(Duration::from_secs(1));
        is_over.store(true, Relaxed);
        prober.join().unwrap()
    });
    assert_has(&server::answer(stream).1, &["last"]);
    row(["The longest gap between answers during a restart", &time(gap.as_secs_f64()), "", ""]);
}
