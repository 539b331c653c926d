//! Whole processes on transcripts of every size.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;
use crate::{median, row, time};

const KEPT_MESSAGES: usize = 200;

pub struct Measured {
    pub seconds: f64,
    mebibytes: f64,
    /// What the process itself said that it took.
    own_seconds: f64,
}

impl std::fmt::Display for Measured {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}, {:.0} MiB", time(self.seconds), self.mebibytes)
    }
}

/// Gets `copy` ready to be compacted again, and returns the seconds, the MiB and the seconds that `command` reported.
fn run_once(home: &Home, file: &Path, copy: &Path, command: &[String]) -> [f64; 3] {
    let bytes = fs::metadata(file).unwrap().len();
    // recap only appends, so a large copy is cut back. pi rewrites a file of version 1.
    if !copy.exists() || bytes < 10_000_000 {
        fs::copy(file, copy).unwrap();
    }
    let written = File::options().write(true).open(copy).unwrap();
    // Or the flush of recap's one line would pay for the whole copy.
    written.set_len(bytes).and_then(|()| written.sync_all()).unwrap();
    let mut python = Command::new("python3");
    python.arg(repo("tests/bench/measure.py")).args(command).arg(copy);
    python.env("RECAP_CONFIG", home.write(CONFIG, "{}")).env("XDG_CACHE_HOME", scratch("cache"));
    let ended = python.env("HOME", home.path("")).finish().ok();
    let figures: Vec<f64> = ended.stdout.split_whitespace().map(|figure| figure.parse().unwrap()).collect();
    [figures[0], figures[1], ended.stderr.trim().parse().unwrap_or(0.0)]
}

/// Medians over `runs`, after one that warms the caches. The commands take turns, so that all meet the same noise.
fn measure<const N: usize>(home: &Home, runs: usize, jobs: [(&Path, Vec<String>); N]) -> [Measured; N] {
    let copies = tempfile::tempdir().unwrap();
    let round = |_| {
        jobs.each_ref()
            .map(|(file, command)| run_once(home, file, &copies.path().join(file.file_name().unwrap()), command))
    };
    let rounds: Vec<_> = (0..=runs).map(round).collect();
    std::array::from_fn(|job| {
        let of = |figure: usize| median(rounds[1..].iter().map(|round| round[job][figure]));
        Measured { seconds: of(0), mebibytes: of(1), own_seconds: of(2) }
    })
}

fn ours(args: &[&str]) -> Vec<String> {
    [env!("CARGO_BIN_EXE_recap")].iter().chain(args).map(|arg| arg.to_string()).collect()
}

fn pi() -> Vec<String> {
    vec!["node".into(), repo("tests/bench/pi-plan.mjs").display().to_string(), from_runner("RECAP_PI")]
}

pub fn recap(home: &Home, file: &Path, runs: usize, args: &[&str]) -> Measured {
    let [measured] = measure(home, runs, [(file, ours(args))]);
    measured
}

fn corpus_file() -> PathBuf {
    Path::new(&from_runner("RECAP_CORPUS")).join("transcripts/before-compaction.jsonl")
}

/// As JSON.
pub fn corpus_messages() -> Vec<String> {
    let entries = fs::read_to_string(corpus_file()).unwrap();
    let messages = entries.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["message"].take());
    messages.filter(Value::is_object).map(|message| message.to_string()).collect()
}

/// The corpus file's messages over and over with fresh ids, and perhaps a compaction that keeps the last few.
fn repeated(home: &Home, megabytes: usize, is_compacted: bool) -> PathBuf {
    let messages = corpus_messages();
    let path = home.path("large.jsonl");
    let mut file = BufWriter::new(File::create(&path).unwrap());
    writeln!(file, "{}", header(3)).unwrap();
    let (mut bytes, mut parent, mut count) = (0, "null".to_owned(), 0);
    while bytes < megabytes * 1_000_000 {
        let message = messages[count % messages.len()].replace("toolu_", &format!("t{}_", count / messages.len()));
        let line = format!(
            r#"{{"type":"message","id":"{count:08x}","parentId":{parent},"timestamp":"{TIME}","message":{message}}}"#
        );
        writeln!(file, "{line}").unwrap();
        (bytes, parent, count) = (bytes + line.len() + 1, format!("\"{count:08x}\""), count + 1);
    }
    if is_compacted {
        let fields = json!({ "type": "compaction", "summary": "Earlier work.", "firstKeptEntryId": format!("{:08x}", count - KEPT_MESSAGES), "tokensBefore": 1 });
        writeln!(file, "{}", entry("c", parent.trim_matches('"'), fields)).unwrap();
    }
    file.flush().unwrap();
    path
}

/// The header of `file`, and the lines that its compaction keeps.
fn tail_alone(home: &Home, file: &Path) -> PathBuf {
    let tail = succeed(Command::new("tail").args(["-n", &(KEPT_MESSAGES + 1).to_string()]).arg(file));
    home.write("tail.jsonl", format!("{}\n{tail}", header(3)))
}

pub fn beside_pi() {
    let home = Home::new();
    let against_pi = |work: &str, ours: &Measured, pi: &Measured| {
        let reference = format!("pi plans in {}, {:.0} MiB", time(pi.own_seconds), pi.mebibytes);
        row([work, &ours.to_string(), &reference, &format!("{:.2}× as fast", pi.own_seconds / ours.seconds)]);
    };
    let [compact, planning] = measure(&home, 21, [(&corpus_file(), ours(&["compact"])), (&corpus_file(), pi())]);
    against_pi("`compact`, a real 2.4 MB run", &compact, &planning);

    let large = &repeated(&home, 100, false);
    let [status, compact, planning] =
        measure(&home, 7, [(large, ours(&["status"])), (large, ours(&["compact"])), (large, pi())]);
    against_pi("`status`, 100 MB never compacted", &status, &planning);
    against_pi("`compact`, the same file", &compact, &planning);

    let huge = repeated(&home, 1000, true);
    let tail = tail_alone(&home, &huge);
    for command in ["context", "status", "compact"] {
        let [whole, alone] = measure(&home, 21, [(&huge, ours(&[command])), (&tail, ours(&[command]))]);
        let (work, ratio) = (format!("`{command}`, 1 GB compacted near its end"), whole.seconds / alone.seconds);
        row([&work, &whole.to_string(), &format!("its tail alone: {alone}"), &format!("{ratio:.2}× the time")]);
    }
    crate::archive::summary_alone();
}

pub fn scaling() {
    let home = Home::new();
    let one_message =
        |scale: usize| home.write("large.jsonl", transcript(&[user(filler(scale * 1_000_000)), assistant("Read.")]));
    let tiny = |scale: usize| {
        let turn = |number| [user(format!("What is item_{number}?")), assistant(format!("It is {number}."))];
        home.write("large.jsonl", transcript(&(0..scale * 5000).flat_map(turn).collect::<Vec<_>>()))
    };
    let shapes: [(&str, &dyn Fn(usize) -> PathBuf); 3] = [
        ("100 MB of real turns", &|scale| repeated(&home, 10 * scale, false)),
        ("one message of 45 MB", &one_message),
        ("100,000 tiny messages", &tiny),
    ];
    for (name, write) in shapes {
        let [tenth, whole] = [1, 10].map(|scale| recap(&home, &write(scale), 5, &["compact"]));
        growth(&format!("`compact`, {name}"), &tenth, &whole);
    }
}

pub fn growth(work: &str, tenth: &Measured, whole: &Measured) {
    let ratio = whole.seconds / tenth.seconds;
    row([work, &whole.to_string(), &format!("a tenth of it: {tenth}"), &format!("{ratio:.1}× the time")]);
}
