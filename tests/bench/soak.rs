//! Good requests at full load, on a quiet server and then beside everything that could disturb them.

use std::io::Write;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use crate::memory::{LARGE, mebibytes, real_turns, tiny_messages};
use crate::support::server::{answer, json_answer, send};
use crate::support::*;
use crate::{quantile, row, time};

const REQUESTS: usize = 200_000;
const QUIET_REQUESTS: usize = 50_000;
const CALLERS: usize = 64;
const SLOW_UPLOADS: usize = 16;
const ROUTE: &str = "POST /v1/summarize";
/// Each must fail for the right reason.
const HOSTILE: [(&str, &str); 5] =
    [("spin", "timeout"), ("sleep", "timeout"), ("panic", "trap"), ("recurse", "trap"), ("allocate", "memory")];

struct Soak {
    server: Server,
    is_over: AtomicBool,
    retries: AtomicUsize,
}

pub fn run() {
    let home = Home::new();
    home.actor("markers").install("slow", slow_to_compile(0, ENDLESS));
    for (script, kind) in HOSTILE {
        home.install(script, guest("actor"));
        let limits = json!({ "timeoutSeconds": if kind == "timeout" { 1 } else { 30 } });
        home.set(&format!("recap.plugins.{script}"), json!({ "settings": script, "limits": limits }));
    }
    let soak = Soak { server: Server::start(&home, &[]), is_over: false.into(), retries: 0.into() };
    soak.good_requests(1000);
    let quiet = soak.good_requests(QUIET_REQUESTS);

    let (plugins, bodies) = (home.path(".recap/plugins"), [real_turns(LARGE), tiny_messages(LARGE)]);
    let started = Instant::now();
    let (disturbed, counts) = scope(|scope| {
        let soak = &soak;
        let hostile = HOSTILE.map(|(script, kind)| scope.spawn(move || soak.repeat(500, |_| soak.fail(script, kind))));
        let uploads = [(); SLOW_UPLOADS].map(|()| scope.spawn(|| soak.repeat(0, |_| soak.upload_slowly())));
        let large = scope.spawn(|| soak.repeat(1000, |round| soak.send_large(&bodies, round)));
        let compiles = scope.spawn(|| {
            soak.repeat(0, |round| {
                std::fs::write(plugins.join("slow.wasm"), slow_to_compile(round, ENDLESS)).unwrap();
                soak.fail("slow", "timeout");
            })
        });
        scope.spawn(|| {
            soak.repeat(1000, |round| std::fs::write(plugins.join("actor.wasm"), actor_build(round % 3)).unwrap())
        });
        let disturbed = soak.good_requests(REQUESTS);
        soak.is_over.store(true, Relaxed);
        let sum =
            |threads: Vec<std::thread::ScopedJoinHandle<usize>>| threads.into_iter().map(|it| it.join().unwrap()).sum();
        (disturbed, [hostile.into(), vec![compiles], uploads.into(), vec![large]].map::<_, usize>(sum))
    });

    let [hostile, compiles, uploads, large] = counts;
    let reloads = soak.server.running.said().matches("reloaded actor").count();
    let outcome =
        format!("all right in {}, {} retried", time(started.elapsed().as_secs_f64()), soak.retries.load(Relaxed));
    let beside = format!(
        "beside {hostile} hostile calls, {compiles} endless compiles, {uploads} slow uploads, {large} bodies of 31 MB and {reloads} reloads"
    );
    row(["200,000 good requests, 64 at a time", &outcome, &beside, ""]);
    let (quiet, disturbed) = (quantile(quiet, 0.99), quantile(disturbed, 0.99));
    row([
        "Their p99",
        &time(disturbed),
        &format!("on a quiet server {}", time(quiet)),
        &format!("{:.1}× the time", disturbed / quiet),
    ]);
    let peak = mebibytes(soak.server.running.pid(), "VmHWM");
    row(["The server's peak meanwhile", &format!("{peak:.0} MiB"), "its budget: 1024 MiB", ""]);
}

impl Soak {
    /// The seconds that each took, retries included.
    fn good_requests(&self, count: usize) -> Vec<f64> {
        let taken = AtomicUsize::new(0);
        let caller = || {
            let numbers = std::iter::repeat_with(|| taken.fetch_add(1, Relaxed)).take_while(|number| *number < count);
            numbers.map(|number| self.good_request(number)).collect::<Vec<_>>()
        };
        scope(|scope| [(); CALLERS].map(|()| scope.spawn(caller)).map(|caller| caller.join().unwrap()).concat())
    }

    fn good_request(&self, number: usize) -> f64 {
        let messages: Vec<_> = (0..3).flat_map(|_| turns(number..=number)).collect();
        let (request, started) = (json!({ "messages": messages, "fallback": false }).to_string(), Instant::now());
        let (status, answer) = self.post(&request);
        assert_eq!(status, 200, "{answer}");
        assert_eq!(body(text(&answer["summary"])), format!("seen:{}", format!(" @u{number} @a{number}").repeat(3)));
        started.elapsed().as_secs_f64()
    }

    /// Retries as `Retry-After` asks.
    fn post(&self, request: &str) -> (u16, Value) {
        for _ in 0..10 {
            match json_answer(self.server.begin(ROUTE, request)) {
                (503, _) => self.retries.fetch_add(1, Relaxed),
                answer => return answer,
            };
            sleep(Duration::from_secs(1));
        }
        panic!("ten retries did not cure a 503");
    }

    /// Returns how often it did.
    fn repeat(&self, pause_ms: u64, disturb: impl Fn(usize)) -> usize {
        let rounds = (0..).take_while(|_| !self.is_over.load(Relaxed));
        rounds.map(disturb).inspect(|()| sleep(Duration::from_millis(pause_ms))).count()
    }

    fn fail(&self, provider: &str, kind: &str) {
        let request = json!({ "messages": turns(1..=3), "provider": provider, "fallback": false, "timeoutMs": 10_000 });
        let (status, answer) = self.post(&request.to_string());
        assert_eq!((status, text(&answer["error"]["fallback"]["kind"])), (422, kind), "{answer}");
    }

    fn upload_slowly(&self) {
        let headers = format!("authorization: Bearer {}\r\ncontent-length: {LARGE}\r\n", self.server.token);
        let mut stream = send(&self.server.address, ROUTE, &headers, "");
        while !self.is_over.load(Relaxed) && stream.write_all(&[b' '; 4096]).is_ok() {
            sleep(Duration::from_millis(250));
        }
    }

    fn send_large(&self, [real, tiny]: &[String; 2], round: usize) {
        if round.is_multiple_of(2) {
            let (status, answer) = self.post(real);
            assert_eq!((status, &answer["summarizer"]), (200, &json!("actor")), "{answer}");
        } else {
            assert_eq!(answer(self.server.begin(ROUTE, tiny)).0, 413);
        }
    }
}
