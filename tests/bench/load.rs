//! The server under load, with misbehaving providers and reloads going on.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::support::*;
use crate::{quantile, row, time};

const REQUESTS: usize = 10_000;
const CALLERS: usize = 64;
/// Two requests in a hundred go to one of these, which must fail for the right reason.
const MISBEHAVING: [(&str, &str); 4] =
    [("spin", "timeout"), ("panic", "trap"), ("allocate", "memory"), ("sleep", "timeout")];

pub fn run() {
    let home = Home::new();
    home.actor("markers");
    for (script, kind) in MISBEHAVING {
        home.install(script, guest("actor"));
        let limits = json!({ "timeoutSeconds": if kind == "timeout" { 1 } else { 30 }, "memory": "32mb" });
        home.set(&format!("recap.plugins.{script}"), json!({ "settings": script, "limits": limits }));
    }
    let server = Server::start(&home, &[]);
    server.get("/v1/providers");
    let (taken, right) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let is_running = || taken.load(Relaxed) < REQUESTS;
    let (plugin, builds) = (home.path(".recap/plugins/actor.wasm"), [1, 2, 3].map(actor_build));
    let (started, mut health, mut memory) = (Instant::now(), Vec::new(), Vec::new());
    std::thread::scope(|scope| {
        for _ in 0..CALLERS {
            scope.spawn(|| {
                while let number @ ..REQUESTS = taken.fetch_add(1, Relaxed) {
                    right.fetch_add(usize::from(is_answered_rightly(&server, number)), Relaxed);
                }
            });
        }
        scope.spawn(|| {
            for build in builds.iter().cycle().take_while(|_| is_running()) {
                std::fs::write(&plugin, build).unwrap();
                std::thread::sleep(Duration::from_millis(250));
            }
        });
        while is_running() {
            let asked = Instant::now();
            server.get("/healthz");
            health.push(asked.elapsed().as_secs_f64());
            memory.push(resident_mebibytes(server.running.pid()));
            std::thread::sleep(Duration::from_millis(10));
        }
    });

    let reloads = server.running.said().matches("reloaded actor").count();
    let answered =
        format!("{} right in {}, with {reloads} reloads", right.load(Relaxed), time(started.elapsed().as_secs_f64()));
    row(["10,000 requests, 64 at a time", &answered, "", ""]);
    let slow = quantile(health, 0.99);
    row(["`/healthz` meanwhile", &format!("{} at p99", time(slow)), "", ""]);
    let [early, late] =
        [1, 3].map(|quarter| quantile(memory.chunks(memory.len() / 4).nth(quarter).unwrap().to_vec(), 0.5));
    let cells = [
        "The server's memory, last quarter",
        &format!("{late:.0} MiB"),
        &format!("second quarter: {early:.0} MiB"),
        &format!("{:.2}×", late / early),
    ];
    row(cells);
}

fn is_answered_rightly(server: &Server, number: usize) -> bool {
    let misbehaving = number.is_multiple_of(50).then(|| MISBEHAVING[number / 50 % MISBEHAVING.len()]);
    let provider = misbehaving.map_or("actor", |(script, _)| script);
    let messages: Vec<_> = (0..3).flat_map(|_| turns(number..=number)).collect();
    let (status, answer) =
        server.post("/v1/summarize", &json!({ "messages": messages, "provider": provider, "fallback": false }));
    match misbehaving {
        Some((_, kind)) => status == 422 && answer["error"]["fallback"]["kind"] == kind,
        None => {
            status == 200
                && body(text(&answer["summary"])) == format!("seen:{}", format!(" @u{number} @a{number}").repeat(3))
        }
    }
}

fn resident_mebibytes(pid: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.split("VmRSS:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<f64>().unwrap() / 1024.0
}
