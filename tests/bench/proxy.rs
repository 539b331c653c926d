//! What the proxy adds to a request of 800 kB, beside LiteLLM and CliffCompaction before the same upstream.

use std::process::Command;
use std::time::{Duration, Instant};

use axum::body::Bytes;

use crate::files::corpus_messages;
use crate::support::*;
use crate::{median, row, time};

const BYTES: usize = 800_000;
const ROUNDS: usize = 10;
const REQUESTS_PER_ROUND: usize = 20;

struct Way {
    name: &'static str,
    url: String,
    pid: Option<u32>,
    /// Each request is a conversation that has not come before, in every message.
    is_new: bool,
    seconds: Vec<f64>,
    cpu_seconds: f64,
}

pub fn beside_peers() {
    let message = json!({ "role": "assistant", "content": "Done." });
    let choices = json!([{ "index": 0, "message": message, "finish_reason": "stop" }]);
    let usage = json!({ "prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2 });
    let answer = json!({ "id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": choices, "usage": usage });
    let upstream = axum::Router::new().fallback(async move |_: Bytes| axum::Json(answer));
    let (upstream, _stop) = service::serve(upstream);
    let (upstream, home) = (format!("http://{upstream}/v1"), Home::new());
    home.set("recap.proxies.wide", json!({ "url": upstream, "window": 1_000_000 }));
    // Both planners see the whole conversation and change nothing, which is the dearest case.
    home.set("recap.plugins.cache-aware.settings.minTokens", 1_000_000)
        .write(".recap/plugins/idle.js", "export function plan() {}");
    for (proxy, planner) in [("component", "cache-aware"), ("script", "idle")] {
        home.set(
            &format!("recap.proxies.{proxy}"),
            json!({ "url": upstream, "window": 1_000_000, "planner": planner }),
        );
    }
    let server = Server::start(home.set("recap.proxies.narrow", json!({ "url": upstream, "window": 128_000 })), &[]);
    let shared = Home::on_postgres();
    shared.set("recap.proxies.narrow", json!({ "url": upstream, "window": 128_000, "provider": "extractive" }));
    let replica = Server::start(&shared, &[]);
    let key = format!("sk-{}", "bench".repeat(4));
    let (litellm, litellm_url) = start_litellm(&home, &upstream, &key);

    let [(wide_cliff, wide_url), (narrow_cliff, narrow_url)] =
        [1_000_000, 108_000].map(|it| start_cliff(&home, &upstream, it));

    let way = |name, url: String, pid, is_new| Way { name, url, pid, is_new, seconds: Vec::new(), cpu_seconds: 0.0 };
    let ours =
        |name, proxy, is_new| way(name, format!("{}/proxy/{proxy}", server.url()), Some(server.running.pid()), is_new);
    let mut ways = [
        way("direct", upstream, None, false),
        way("LiteLLM", litellm_url, Some(litellm.pid()), false),
        way("under the limit", wide_url, Some(wide_cliff.pid()), false),
        way("sent with its fold", narrow_url, Some(narrow_cliff.pid()), false),
        ours("under the limit", "wide", false),
        ours("under the limit and never seen before", "wide", true),
        ours("sent with its fold", "narrow", false),
        way(
            "sent with its fold, on PostgreSQL",
            format!("{}/proxy/narrow", replica.url()),
            Some(replica.running.pid()),
            false,
        ),
        ours("under the limit, with `cache-aware`", "component", false),
        ours("under the limit, with a JavaScript planner", "script", false),
    ];
    let (history, client) = (history(), reqwest::Client::builder().no_proxy().build().unwrap());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let mut count = 0;
    // In turns, so that all meet the same noise. The first round warms up, and makes the fold.
    for round in 0..=ROUNDS {
        for way in &mut ways {
            let cpu_before = way.pid.map_or(0.0, cpu_seconds);
            for _ in 0..REQUESTS_PER_ROUND {
                count += 1;
                let history = history.replace("@@", &format!("{:04}", if way.is_new { count } else { 0 }));
                let body =
                    format!(r#"{{"model":"m","messages":[{history},{{"role":"user","content":"Question {count}"}}]}}"#);
                let request = client.post(format!("{}/chat/completions", way.url)).bearer_auth(&key);
                let request = request.header("content-type", "application/json").body(body);
                let started = Instant::now();
                let (action, said) = runtime.block_on(async {
                    let response = request.send().await.unwrap();
                    (response.headers().get("x-recap-action").cloned(), response.text().await.unwrap())
                });
                way.seconds.extend((round > 0).then(|| started.elapsed().as_secs_f64()));
                assert!(said.contains("Done.") && action.is_some() == way.url.ends_with("narrow"), "{said}");
            }
            way.cpu_seconds += if round > 0 { way.pid.map_or(0.0, cpu_seconds) - cpu_before } else { 0.0 };
        }
    }
    let [direct, litellm, wide_cliff, narrow_cliff, ours @ ..] = &ways;
    let cost = |way: &Way| {
        let added = median(way.seconds.clone()) - median(direct.seconds.clone());
        format!("adds {}, {} of CPU", time(added), time(way.cpu_seconds / way.seconds.len() as f64))
    };
    for way in [wide_cliff, narrow_cliff] {
        row([&format!("CliffCompaction, 800 kB {}", way.name), "", &cost(way), ""]);
    }
    for way in ours {
        let ratio = format!("1/{:.0} of the CPU", litellm.cpu_seconds / way.cpu_seconds);
        row([&format!("The proxy, 800 kB {}", way.name), &cost(way), &format!("LiteLLM {}", cost(litellm)), &ratio]);
    }
}

/// Many callers at once, each with a long conversation of its own that has to be folded.
pub fn crowded() {
    const CALLERS: usize = 64;
    let (upstream, _stop) = service::serve(axum::Router::new().fallback(async |_: Bytes| "ok"));
    let (home, proxy) = (Home::new(), format!("up=http://{upstream}"));
    let server = Server::start(&home, &["--proxy", &proxy, "--window", "128000", "--max-memory", "256mb"]);
    let body = format!(r#"{{"messages":[{},{{"role":"user","content":"Go on."}}]}}"#, vec![history(); 5].join(","));
    let refusals = |caller: usize| {
        let headers = format!("x-api-key: {caller}\r\ncontent-length: {}\r\n", body.len());
        let attempt =
            || server::answer(server::send(&server.address, "POST /proxy/up/chat/completions", &headers, &body));
        // The upstream takes no body as large as an unfolded one.
        let mut refusals = 0;
        while let refusal @ (201.., _) = attempt() {
            assert_eq!(refusal.0, 503, "{}", refusal.1);
            refusals += 1;
            std::thread::sleep(Duration::from_millis(fastrand::u64(1000..2000)));
        }
        refusals
    };
    let refused: usize = std::thread::scope(|scope| {
        let callers: Vec<_> = (0..CALLERS).map(|caller| scope.spawn(move || refusals(caller))).collect();
        callers.into_iter().map(|caller| caller.join().unwrap()).sum()
    });
    let peak = format!("{:.0} MiB of a budget of 256", crate::memory::mebibytes(server.running.pid(), "VmHWM"));
    row([
        &format!("The proxy's peak, {CALLERS} conversations of 4 MB at once"),
        &peak,
        &format!("{refused} times 503"),
        "",
    ]);
}

/// A real run as Chat Completions messages, each of which has `@@` in it.
fn history() -> String {
    let mut messages = Vec::new();
    let mut bytes = 0;
    for stored in corpus_messages() {
        let stored: Value = serde_json::from_str(&stored).unwrap();
        let content = format!("@@ {}", text_of(&stored).replace("@@", "@"));
        let call = |block: &Value| json!({ "id": block["id"], "type": "function", "function": { "name": block["name"], "arguments": block["arguments"].to_string() } });
        let blocks = stored["content"].as_array().into_iter().flatten();
        let calls: Vec<_> = blocks.filter(|block| block["type"] == "toolCall").map(call).collect();
        let message = match text(&stored["role"]) {
            "toolResult" => json!({ "role": "tool", "tool_call_id": stored["toolCallId"], "content": content }),
            _ if bytes >= BYTES => break,
            "assistant" if !calls.is_empty() => json!({ "role": "assistant", "content": content, "tool_calls": calls }),
            "assistant" => json!({ "role": "assistant", "content": content }),
            _ => json!({ "role": "user", "content": content }),
        };
        messages.push(message.to_string());
        bytes += messages[messages.len() - 1].len();
    }
    assert!((BYTES..BYTES + BYTES / 20).contains(&bytes), "{bytes}");
    messages.join(",")
}

fn start_litellm(home: &Home, upstream: &str, key: &str) -> (Running, String) {
    let model = json!({ "model_name": "m", "litellm_params": { "model": "openai/m", "api_base": upstream, "api_key": "none" } });
    let config = home.write("litellm.yaml", json!({ "model_list": [model] }).to_string());
    let port = free_port();
    let mut command = Command::new(format!("{}/litellm/bin/litellm", from_runner("RECAP_PEERS")));
    command.arg("--config").arg(config).args(["--host", "127.0.0.1", "--port", &port]);
    command.env_clear().env("HOME", home.path("")).env("LITELLM_MASTER_KEY", key);
    // It would fetch each of these.
    for table in ["MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "BLOG_POSTS", "POLICY_TEMPLATES", "AUTOROUTER_PRESETS"] {
        command.env(format!("LITELLM_LOCAL_{table}"), "True");
    }
    let mut running = Running::start(&mut command);
    running.wait_for(&["Uvicorn running"]);
    (running, format!("http://127.0.0.1:{port}/v1"))
}

/// `threshold` is the size in tokens from which it folds.
fn start_cliff(home: &Home, upstream: &str, threshold: usize) -> (Running, String) {
    let (origin, port) = (upstream.trim_end_matches("/v1"), free_port());
    let mut command = Command::new(format!("{}/cliff/bin/cliff", from_runner("RECAP_PEERS")));
    command.args(["serve", "--host", "127.0.0.1", "--port", &port, "--threshold", &threshold.to_string()]);
    // Each upstream would default to the real service.
    command.args(["--anthropic-upstream", origin, "--openai-upstream", origin]).env_clear().env("HOME", home.path(""));
    let running = Running::start(&mut command);
    wait_until("it listens", || std::net::TcpStream::connect(format!("127.0.0.1:{port}")).is_ok());
    (running, format!("http://127.0.0.1:{port}/v1"))
}

fn free_port() -> String {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string()
}

/// The time that the threads of a process have run, in user and kernel mode.
fn cpu_seconds(pid: u32) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
    fields.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}
