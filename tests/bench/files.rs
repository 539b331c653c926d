//! Whole processes on transcripts of every size.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;
use crate::{median, row, time};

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

/// Medians over `runs`, each on a fresh copy of `file`, after one run that warms the caches.
fn measure(home: &Home, file: &Path, runs: usize, command: &[&str]) -> Measured {
    let once = |_| {
        fs::copy(file, home.path(SESSION)).unwrap();
        // Or the flush of recap's one line would pay for the whole copy.
        File::open(home.path(SESSION)).unwrap().sync_all().unwrap();
        let mut python = Command::new("python3");
        python.arg(repo("tests/bench/measure.py")).args(command).arg(home.path(SESSION));
        let ended =
            python.env("RECAP_CONFIG", home.write(CONFIG, "{}")).env("XDG_CACHE_HOME", scratch("cache")).finish().ok();
        let figures: Vec<f64> = ended.stdout.split_whitespace().map(|figure| figure.parse().unwrap()).collect();
        [figures[0], figures[1], ended.stderr.trim().parse().unwrap_or(0.0)]
    };
    let all: Vec<_> = (0..=runs).map(once).collect();
    let of = |figure: usize| median(all[1..].iter().map(|run| run[figure]));
    Measured { seconds: of(0), mebibytes: of(1), own_seconds: of(2) }
}

pub fn recap(home: &Home, file: &Path, runs: usize, args: &[&str]) -> Measured {
    measure(home, file, runs, &[&[env!("CARGO_BIN_EXE_recap")], args].concat())
}

fn pi(home: &Home, file: &Path, runs: usize) -> Measured {
    measure(home, file, runs, &["node", repo("tests/bench/pi-plan.mjs").to_str().unwrap(), &from_runner("RECAP_PI")])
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

/// The corpus file's messages over and over with fresh ids, and perhaps a compaction 200 messages from the end.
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
        let fields = json!({ "type": "compaction", "summary": "Earlier work.", "firstKeptEntryId": format!("{:08x}", count - 200), "tokensBefore": 1 });
        writeln!(file, "{}", entry("c", parent.trim_matches('"'), fields)).unwrap();
    }
    file.flush().unwrap();
    path
}

pub fn beside_pi() {
    let home = Home::new();
    let reference = |pi: &Measured| format!("pi {pi} ({} without start-up)", time(pi.own_seconds));
    let faster = |ours: &Measured, pi: &Measured| format!("{:.1}× faster", pi.seconds / ours.seconds);

    let (ours, theirs) = (recap(&home, &corpus_file(), 21, &["compact"]), pi(&home, &corpus_file(), 7));
    let cells = ["`compact`, a real 2.4 MB run", &ours.to_string(), &reference(&theirs), &faster(&ours, &theirs)];
    row(cells);

    let large = repeated(&home, 100, false);
    let (ours, theirs) = (recap(&home, &large, 7, &["status"]), pi(&home, &large, 3));
    let cells = ["`status`, 100 MB never compacted", &ours.to_string(), &reference(&theirs), &faster(&ours, &theirs)];
    row(cells);
    let ours = recap(&home, &large, 3, &["compact"]);
    let ratio = ours.seconds / theirs.seconds;
    let cells = ["`compact`, the same file", &ours.to_string(), "the same", &format!("{ratio:.2}× the time")];
    row(cells);

    let ours = recap(&home, &repeated(&home, 1000, true), 1, &["context"]);
    row(["`context`, 1 GB compacted near its end", &ours.to_string(), "", ""]);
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
