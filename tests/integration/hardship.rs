//! A full disk, a read-only folder, a busy neighbour and input past the limits.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::session::transcripts;
use crate::support::*;

/// Runs recap at the end of a line of bash, such as `ulimit -f 1; exec`.
fn under(home: &Home, shell: &str, args: &[&str]) -> Finished {
    let mut bash = Command::new("bash");
    bash.args(["-c", &format!("{shell} \"$@\""), "bash", env!("CARGO_BIN_EXE_recap")])
        .args(args)
        .current_dir(home.path(""));
    bash.env("RECAP_CONFIG", home.source().file.unwrap()).env("XDG_CACHE_HOME", home.path(".cache")).finish()
}

#[test]
fn a_full_disk_leaves_the_transcript_as_it_was() {
    let home = Home::with(&turns(1..=200));
    let before = home.read(SESSION);
    // A write past this size is cut short, as on a full disk.
    let full = format!("trap '' XFSZ; ulimit -f {}; exec", before.len() / 1024 + 1);
    assert_has(&under(&home, &full, &["compact", SESSION]).failed(), &["cannot append to session.jsonl"]);
    assert_has(
        &under(&home, &full, &["compact", SESSION, "--output", "copy.jsonl"]).failed(),
        &["cannot write copy.jsonl"],
    );
    assert_eq!((home.read(SESSION), transcripts(&home).len()), (before, 1));
    assert_eq!(home.compact(&[])["compacted"], true);
}

#[test]
fn a_read_only_folder_stops_the_rotation_and_a_read_only_file_the_compaction() {
    let home = Home::with(&turns(1..=6));
    home.compaction("truncateAfterCompaction", true).source();
    let as_a_user = if rustix::process::geteuid().is_root() { "exec setpriv --bounding-set=-all" } else { "exec" };
    let chmod = |name: &str, mode| fs::set_permissions(home.path(name), Permissions::from_mode(mode)).unwrap();
    chmod("", 0o500);
    chmod(SESSION, 0o400);
    assert_has(&under(&home, as_a_user, &["compact", SESSION]).failed(), &["cannot open for writing"]);
    chmod(SESSION, 0o600);
    assert_has(
        &under(&home, as_a_user, &["compact", SESSION]).ok().stderr,
        &["stays in its file", "Permission denied"],
    );
    chmod("", 0o700);
    assert_eq!((home.context().len(), transcripts(&home).len()), (1, 1));
}

#[test]
fn new_files_are_no_more_readable_than_their_transcript() {
    let home = Home::with(&turns(1..=6));
    fs::set_permissions(home.path(SESSION), Permissions::from_mode(0o600)).unwrap();
    home.compaction("truncateAfterCompaction", true).summary(&["--output", "copy.jsonl"]);
    home.summary(&[]);
    home.run(&["checkpoint", "restore", SESSION, "1"]).ok();
    let mode = |name: &String| fs::metadata(home.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(Vec::from_iter(transcripts(&home).iter().map(mode)), [0o600; 4]);
}

#[test]
#[ignore = "needs root: tests/run --all"]
fn a_rotation_by_root_leaves_the_conversation_to_its_owner() {
    let home = Home::with(&turns(1..=6));
    home.compaction("truncateAfterCompaction", true).write("sessions.json", r#"{"main":{"sessionId":"test"}}"#);
    let access = |name: &str| fs::metadata(home.path(name)).map(|it| (it.uid(), it.gid(), it.mode() & 0o777)).unwrap();
    for name in [SESSION, "sessions.json"] {
        fs::set_permissions(home.path(name), Permissions::from_mode(0o660)).unwrap();
        chown(home.path(name), Some(4242), Some(4242)).unwrap();
    }
    home.summary(&[]);
    assert_has(&home.read("sessions.json"), &[&transcripts(&home)[1]]);
    assert_eq!([access(&transcripts(&home)[1]), access("sessions.json")], [(4242, 4242, 0o660); 2]);
}

#[test]
fn another_process_that_appends_throughout_loses_no_message() {
    for rotates in [false, true] {
        let (home, is_done) = (Home::with(&turns(1..=6)), AtomicBool::new(false));
        let path = home.actor("markers").compaction("truncateAfterCompaction", rotates).path(SESSION);
        let write_until_done = || {
            for id in 13.. {
                // One more message follows the last compaction.
                let is_last = is_done.load(Ordering::Relaxed);
                append(&path, &lines(&chain(&[user(format!("@m{id}"))], id, format!("e{}", id - 1).into())));
                if is_last {
                    return id;
                }
                std::thread::sleep(std::time::Duration::from_micros(300));
            }
            unreachable!()
        };
        let (runs, last_id) = std::thread::scope(|scope| {
            let agent = scope.spawn(write_until_done);
            let runs = [(); 4].map(|()| home.run(&["compact", SESSION]));
            is_done.store(true, Ordering::Relaxed);
            (runs, agent.join().unwrap())
        });
        for run in runs {
            let gave_way = ["another process", "was rotated"].iter().any(|cause| run.stderr.contains(cause));
            assert!(run.code == Some(0) || run.code == Some(1) && gave_way, "{}", run.stderr);
        }
        assert_has(&home.read(SESSION), &[r#""type":"compaction""#]);
        // A writer that stalls in the middle of a line can still cause an empty one, which every reader skips.
        let is_damaged = |line: &&str| !line.is_empty() && serde_json::from_str::<Value>(line).is_err();
        assert_eq!(home.read(SESSION).lines().find(is_damaged), None);
        let seen: String = home.context().iter().map(|message| text_of(message) + " ").collect();
        assert!(seen.contains("@u1 ") && (13..=last_id).all(|id| seen.contains(&format!("@m{id} "))));
    }
}

#[test]
fn input_past_a_limit_is_refused_within_a_memory_cap() {
    let home = Home::new();
    let sparse = |name: &str, start: &str, bytes: u64| {
        File::options().write(true).open(home.write(name, start)).unwrap().set_len(bytes).unwrap()
    };
    sparse("long.jsonl", &lines(&[header(3)]), 2 << 30);
    sparse("huge.jsonl", &lines(&[header(3)]), 9 << 30);
    sparse("huge.json", "{", 2 << 30);
    sparse("huge.wasm", "\0asm", 2 << 30);
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    home.write("deep.jsonl", transcript(&[calls(&[("c", "read", "DEEP".into())])]).replace("\"DEEP\"", &deep));
    home.write("deep.json", format!("{{ recap: {deep} }}"));
    (0..12)
        .for_each(|depth| drop(home.write(&format!("{depth}.json"), format!("{{ $include: '{}.json' }}", depth + 1))));
    let refusals: [(&[&str], &str); 7] = [
        (&["status", "long.jsonl"], "line 2 is over the limit of 64 MiB"),
        (&["status", "huge.jsonl"], "limit of 8 GiB"),
        (&["context", "deep.jsonl", "--json"], "nests over 128"),
        (&["plugin", "list", "--config", "huge.json"], "limit of 4 MiB"),
        (&["plugin", "list", "--config", "deep.json"], "limit of 64 levels"),
        (&["plugin", "list", "--config", "0.json"], "limit of 10 includes"),
        (&["plugin", "check", "huge.wasm"], "limit of 128 MiB"),
    ];
    for (args, limit) in refusals {
        assert_has(
            &under(&home, "ulimit -d 800000; RAYON_NUM_THREADS=2 TOKIO_WORKER_THREADS=2 exec", args).failed(),
            &[limit],
        );
    }
}

#[test]
fn a_line_with_a_large_image_is_within_the_limits() {
    let image = json!({ "role": "user", "content": [{ "type": "image", "mimeType": "image/png", "data": "A".repeat(20 << 20) }] });
    assert_eq!(Home::with(&[vec![image], turns(1..=4)].concat()).compact(&[])["messagesSummarized"], 9);
}
