//! `recap report` on a history of 1 GB.

use std::path::Path;
use std::process::Command;

use crate::support::*;
use crate::{row, time};

const BYTES: usize = 1_000_000_000;

/// The corpus's runs of Claude Code, Codex and pi, copied over and over. Nearly all are long and were compacted.
pub fn run() {
    let (home, corpus) = (Home::new(), from_runner("RECAP_CORPUS"));
    let files =
        ["long", "agents", "transcripts"].map(|folder| std::fs::read_dir(Path::new(&corpus).join(folder)).unwrap());
    let runs = Vec::from_iter(files.into_iter().flatten().map(|file| std::fs::read(file.unwrap().path()).unwrap()));
    let (mut bytes, mut count) = (0, 0);
    while bytes < BYTES {
        let run = &runs[count % runs.len()];
        home.write(&format!("history/{count}.jsonl"), run);
        (bytes, count) = (bytes + run.len(), count + 1);
    }
    let mut python = Command::new("python3");
    python.arg(repo("tests/bench/measure.py")).arg(env!("CARGO_BIN_EXE_recap")).args([
        "report",
        "history",
        "--html",
        "page.html",
    ]);
    let ended = python.current_dir(home.path("")).env("HOME", home.path("")).env_remove("XDG_CACHE_HOME").finish().ok();
    let figures = Vec::from_iter(ended.stdout.split_whitespace().map(|figure| figure.parse::<f64>().unwrap()));
    assert_has(&home.read("page.html"), &[&format!("Read {count} conversations")]);
    let work = format!("`report --html`, 1 GB in {count} conversations");
    row([&work, &format!("{}, {:.0} MiB", time(figures[0]), figures[1]), "", ""]);
}
