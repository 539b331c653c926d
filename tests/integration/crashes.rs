//! The process is killed while it appends, rotates and flushes memory.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::rotation::{index_of, indexed_file};
use crate::session::{is_flush, transcripts};
use crate::support::*;

const NOTES: &str = "- The first fact.\n- The last fact.";
const INPUT: &str = "@u4\n/compact\n@u5\n/compact\n@u6\n/compact";

/// The names and sizes of all that a chat writes to.
fn state(home: &Home) -> Vec<(std::ffi::OsString, u64)> {
    let entries = ["", "memory"].into_iter().flat_map(|dir| std::fs::read_dir(home.path(dir))).flatten().flatten();
    entries.map(|entry| (entry.file_name(), entry.metadata().map_or(0, |file| file.len()))).collect()
}

/// Kills a chat just after one of its changes to the disk, and checks what is left. Returns a copy of the active file.
pub fn kill_and_check(seed: u64) -> (Home, String) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mock = MockModel::start(|request| {
        let asked = text_of(request.messages().last().unwrap());
        Answer::Text(if is_flush(request) {
            NOTES.into()
        } else {
            format!("{} {}", asked.replace('u', "a"), filler(600))
        })
    });
    let home = Home::with(&turns(1..=3));
    home.model(&mock, 100_000)
        .actor("markers")
        .compaction("truncateAfterCompaction", true)
        .compaction("recentTurnsPreserve", 0);
    home.set("agents.defaults.workspace", home.path("").to_str()).set("session.writeLock.acquireTimeoutMs", 0);
    home.write("sessions.json", index_of(&home.path(SESSION)));

    let mut chat = crate::chat::start(&home, &[]);
    let (mut seen, mut changes_left) = (state(&home), random.u32(1..=16));
    chat.send(INPUT);
    while changes_left > 0 && chat.said().matches("Compacted by").count() < 3 {
        assert!(!chat.said().contains("panicked"), "{}", chat.said());
        let now = state(&home);
        changes_left -= u32::from(std::mem::replace(&mut seen, now) != seen);
    }
    let deadline = Instant::now() + Duration::from_micros(random.u64(..1500));
    while Instant::now() < deadline {}
    let said = chat.signal(Signal::KILL).end().stdout;

    let active = transcripts(&home).pop().unwrap();
    let context = |file: &str| home.run(&["context", file, "--json"]).ok();
    assert_eq!(context(&active).stderr, "", "seed {seed}");
    let texts: Vec<_> = context(&active).json().as_array().unwrap().iter().map(text_of).collect();
    let markers: Vec<_> =
        texts.iter().flat_map(|text| text.split_whitespace()).filter(|word| word.starts_with('@')).collect();
    let all: Vec<_> = (1..=6).flat_map(|turn| [format!("@u{turn}"), format!("@a{turn}")]).collect();
    assert!(
        all[..markers.len()] == markers && markers.len() >= 6 + 2 * said.matches("Compacted by").count(),
        "seed {seed}: {markers:?}"
    );

    assert_eq!(context(&indexed_file(&home)).stdout, context(&active).stdout, "seed {seed}");
    for file in std::fs::read_dir(home.path("memory")).into_iter().flatten().map(Result::unwrap) {
        let notes = std::fs::read_to_string(file.path()).unwrap();
        assert_eq!(notes.matches("## ").count(), notes.matches(NOTES).count(), "seed {seed}");
    }
    let stored = home.read(&active);
    home.write("as-left/copy", stored);
    // An agent goes by the index, which may still name the archive.
    home.run(&["chat", &indexed_file(&home)]);
    assert_eq!(home.path(&indexed_file(&home)).file_name(), home.path(&active).file_name(), "seed {seed}");
    assert_has(&Running::start(&mut home.command(&["chat", &active])).send("@u7").end().ok().stdout, &["@a7"]);
    (home, "as-left/copy".into())
}

/// `RECAP_KILLS` asks for a longer run.
#[test]
fn a_killed_chat_leaves_a_whole_conversation_and_no_lock() {
    let kills = std::env::var("RECAP_KILLS").map_or(12, |kills| kills.parse().unwrap());
    (0..kills).for_each(|seed| drop(kill_and_check(seed)));
}
