//! A host that keeps running: a long conversation, and a plugin that is replaced.

use std::time::{Duration, Instant};

use recap::{CompactOptions, Recap};

use crate::support::model::delta;
use crate::support::*;
use crate::{median, quantile, row, time};

/// The mock answers at once, so nearly all of a turn's time is the host's. Compactions are included.
#[tokio::main]
pub async fn turns() {
    let mock = MockModel::start(|_| Answer::Events(vec![delta(json!({ "content": filler(150) }), Some("stop"))]));
    let home = Home::new();
    home.model(&mock, 8192)
        .compaction("provider", "extractive")
        .set("agents.defaults.workspace", home.path("workspace").to_str());
    let mut session = Recap::new(home.source()).unwrap().session(home.path(SESSION)).await.unwrap();
    let mut seconds = Vec::new();
    for number in 0..10_050 {
        let started = Instant::now();
        session.send(&format!("Tell me about item {number}."), |_| {}).await.unwrap();
        seconds.push(started.elapsed().as_secs_f64());
        mock.forget();
    }
    let around = |turn: usize| seconds[turn - 50..turn + 50].iter().sum::<f64>() / 100.0;
    let (early, late) = (around(100), around(10_000));
    let cells = [
        "Turn 10,000 of a conversation",
        &time(late),
        &format!("turn 100: {}", time(early)),
        &format!("{:.2}× the time", late / early),
    ];
    row(cells);
}

/// From writing a build that was never compiled to its first summary.
#[tokio::main]
pub async fn reload() {
    let home = Home::with(&crate::support::turns(1..=3));
    let recap = Recap::watching(home.actor("").source()).unwrap();
    let mut options = CompactOptions::default();
    options.dry_run = true;
    let summary = async || recap.compact(home.path(SESSION), &options).await.unwrap().summary.unwrap();
    summary().await;
    let mut seconds = Vec::new();
    for number in 1..=15 {
        // A label that no earlier run had keeps the compile cache out of it.
        let mut build = actor_build(number);
        let at = memchr::memmem::find(&build, b"Acts as told").unwrap();
        build[at..at + 12].fill_with(|| fastrand::alphabetic() as u8);
        let started = Instant::now();
        home.install("actor", build);
        while !summary().await.contains(&format!("build-{number:04}")) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        seconds.push(started.elapsed().as_secs_f64());
    }
    let slowest = quantile(seconds.clone(), 1.0);
    row([
        "A replaced Rust component serves",
        &format!("{}, at worst {}", time(median(seconds)), time(slowest)),
        "",
        "",
    ]);
}
