//! How long a compaction holds each real agent up, when the agent's own model takes 20 s for `hybrid`'s summary.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::support::upstream::is_recaps_prompt;
use crate::support::*;
use crate::{median, row, time};

const SUMMARY_TIME: Duration = Duration::from_secs(20);
/// Each step of a run prints a file of this size.
const STEP_TOKENS: usize = 5000;
const RUNS: usize = 3;

/// The seconds of the step with the compaction, and of a usual step.
type Gaps = [f64; 2];

fn slow(model: &Upstream) {
    model.summarize_with(|_| {
        sleep(SUMMARY_TIME);
        "## Goal\nBy the slow model.".into()
    });
}

/// Plans a run that works its way to `threshold`, and spends `pause` seconds on one step when it is near.
fn plan(mut client: Client, tool: &str, threshold: usize, pause: u64) -> Client {
    client.home.write("notes.txt", filler(STEP_TOKENS).replace(". ", ".\n"));
    client.set("agents.defaults.compaction.provider", "hybrid");
    slow(&client.model);
    let step = |command: &str, tokens| {
        client.model.call_and_report(tool, json!({ "command": command, "description": "A step" }), tokens);
    };
    let near = threshold * 9 / 10;
    (1..=threshold * 8 / 10 / STEP_TOKENS)
        .for_each(|done| step(&format!("cat notes.txt # {done}"), done * STEP_TOKENS));
    step("echo near", near);
    step(&format!("sleep {pause}"), near);
    step("echo full", threshold + 1000);
    client
}

/// A compaction's step runs from the request that filled the context to the first with the summary.
fn gaps(model: &Upstream) -> Gaps {
    let is_of_a_step = |hit: &Hit| !is_recaps_prompt(hit) && !upstream::asks_for_summary(&hit.json());
    let is_compacted = |hit: &Hit| hit.body.contains("By the slow model.") && is_of_a_step(hit);
    wait_up_to(6 * SUMMARY_TIME, "it has compacted", || {
        sleep(Duration::from_secs(2));
        model.service.last_hit().is_some_and(|hit| is_compacted(&hit))
    });
    let steps = Vec::from_iter(model.service.hits().into_iter().filter(is_of_a_step));
    let first = steps.iter().position(is_compacted).unwrap();
    let gap = |step: usize| (steps[step].time - steps[step - 1].time).as_secs_f64();
    [gap(first), median((first - 6..first - 1).map(gap))]
}

fn pi(pause: u64) -> Gaps {
    let client = plan(Client::without_bridge(), "bash", 128_000 - 16_384, pause);
    let mut pi = Pi::start_keeping(&client, 20_000);
    pi.0.send(r#"{"type":"prompt","message":"Read the notes."}"#);
    gaps(&client.model)
}

fn claude_code(pause: u64, start: fn(&Client) -> Running) -> Gaps {
    let client = plan(Client::set_up("claude-code"), "Bash", 167_000, pause);
    let _claude = start(&client);
    gaps(&client.model)
}

fn on_terminal(client: &Client) -> Running {
    claude_on_terminal(client, "'Read the notes.' --allowedTools Bash")
}

fn headless(client: &Client) -> Running {
    let mut claude = Claude::start(client, &[]);
    claude.type_in("Read the notes.");
    claude.0
}

fn opencode(pause: u64) -> Gaps {
    let client = plan(Client::set_up("opencode"), "bash", 46_000, pause);
    client.configure_opencode(json!({}));
    client.run("opencode", &["run", "--title", "test", "Read the notes."]);
    gaps(&client.model)
}

/// Its compaction is asked for, which takes the same path through the bridge as an automatic one.
fn openclaw() -> f64 {
    let (home, model) = (Home::new(), Upstream::start(usize::MAX).taking_any_order());
    let server = Server::start(&home, &[]);
    slow(&model);
    let mut gateway = Gateway::start_with(&home, "2026.9.6", &model.service.url(""), Some((&server, "hybrid")), |_| {});
    (0..6).for_each(|_| gateway.say(&filler(STEP_TOKENS)));
    let started = Instant::now();
    gateway.compact_now();
    let took = started.elapsed().as_secs_f64();
    assert!(model.service.hits().iter().any(is_recaps_prompt));
    took
}

pub fn run() {
    let enough = SUMMARY_TIME.as_secs() + 5;
    let cases: [(&str, usize, &dyn Fn() -> Gaps); 6] = [
        ("pi", RUNS, &|| pi(enough)),
        ("pi, near its threshold for only 5 s", 1, &|| pi(5)),
        ("interactive Claude Code", RUNS, &|| claude_code(enough, on_terminal)),
        ("interactive Claude Code, near its threshold for only 5 s", 1, &|| claude_code(5, on_terminal)),
        ("`claude -p`, in the middle of a turn", 1, &|| claude_code(enough, headless)),
        ("opencode", 1, &|| opencode(enough)),
    ];
    for (agent, runs, measure) in cases {
        let (held, usual): (Vec<_>, Vec<_>) = (0..runs).map(|_| measure().into()).unzip();
        let worst = held.iter().copied().fold(0.0, f64::max);
        let held = format!("{}, at worst {} of {runs}", time(median(held)), time(worst));
        row([&format!("A step with a compaction in {agent}"), &held, &format!("{} without", time(median(usual))), ""]);
    }
    row(["A compaction in OpenClaw", &time(openclaw()), "", ""]);
}
