//! A broken archive costs the handle, and never the compaction.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::*;

/// Returns the summary.
#[track_caller]
fn assert_compacts_and_says(home: &Home, server: &mut Server, request: Value, words: &str) -> String {
    let (status, answer) = server.post("/v1/summarize", &request);
    assert_eq!(status, 200, "{answer}");
    assert_has(text(&answer["archive"]["problem"]), &[words]);
    assert_has(body(text(&answer["summary"])), &["Read the notes."]);
    server.running.wait_for(&[words]);
    assert_eq!(home.run(&["history", "--json"]).json()["totals"]["archiveFailures"], 1);
    text(&answer["summary"]).into()
}

/// Keeps writers out until the result is dropped.
fn lock(home: &Home) -> Box<dyn std::any::Any> {
    let Some(postgres) = home.postgres() else {
        let holder = database(home);
        holder.execute_batch("BEGIN EXCLUSIVE").unwrap();
        return Box::new(holder);
    };
    let mut holder = postgres.session();
    holder.send("BEGIN; LOCK entries IN EXCLUSIVE MODE; SELECT 'held';").wait_for(&["held"]);
    Box::new(holder)
}

#[test]
fn a_locked_archive_leaves_a_gap_that_the_summary_fills() {
    let (home, mut server) = archiving();
    let first = summarize(&server, &reading("walrus"), "");
    let holder = lock(&home);
    let messages = [reading("heron"), vec![user("Remember the marmot.")]].concat();
    let request = json!({ "messages": messages, "previousSummary": first });
    let second = assert_compacts_and_says(&home, &mut server, request, "locked");
    assert_has(&second, &[&format!("⟦recall {}, in part⟧ The last messages were not archived", handle_in(&first))]);
    drop(holder);
    assert_has(&everything(&server, &summarize(&server, &reading("stoat"), &second)), &["walrus", "marmot", "stoat"]);
}

#[test]
fn a_span_that_is_larger_than_the_archive_takes_nothing_out_of_it() {
    let home = Home::new();
    let mut server = Server::start(home.set("recap.archive", json!({ "enabled": true, "maxSize": "1mb" })), &[]);
    let other = summarize(&server, &reading("walrus"), "");
    let request = json!({ "messages": reading(&filler(400_000)) });
    let summary = assert_compacts_and_says(&home, &mut server, request, "the archive is full");
    assert_has(&summary, &["could not be archived"]);
    assert_has(&search(&server, &other, "walrus"), &["> walrus"]);
}

#[test]
fn a_full_disk_leaves_the_archive_as_it_was() {
    let (home, server) = archiving_in(Home::on_sqlite());
    let other = summarize(&server, &reading("walrus"), "");
    let mut messages = crate::arrays::openai(1..=2);
    messages[2]["content"] = filler(200_000).into();
    home.write("array.json", json!(messages).to_string());
    // The limit counts blocks of 512 bytes or more, and an ignored signal makes the write fail instead.
    let mut limited = std::process::Command::new("sh");
    limited.args([
        "-c",
        "trap '' XFSZ; ulimit -f 600; exec \"$0\" compact - --json <array.json",
        env!("CARGO_BIN_EXE_recap"),
    ]);
    limited.current_dir(home.path("")).env_clear().env("HOME", home.path("")).env("XDG_CACHE_HOME", scratch("cache"));
    let report = limited.finish().json();
    assert_eq!(report["compacted"], true);
    assert_has(text(&report["archive"]["problem"]), &["Check that its disk has room"]);
    assert_has(&search(&server, &other, "walrus"), &["> walrus"]);
}

#[test]
fn a_file_that_is_damaged_foreign_or_newer_is_left_alone() {
    let sql = |statement: &'static str| move |home: &Home| database(home).execute_batch(statement).unwrap();
    let overwrite = |from: usize| {
        move |home: &Home| {
            let mut bytes = std::fs::read(home.path(FILE)).unwrap();
            bytes[from..].fill(0x55);
            home.write(FILE, bytes);
        }
    };
    let faults = [
        (&overwrite(0) as &dyn Fn(&Home), "move it away"),
        (&overwrite(3 * 16384), "move it away"),
        (&sql("PRAGMA user_version = 99"), "a later recap"),
        (&sql("PRAGMA application_id = 0"), "another program's database"),
    ];
    for (spoil, words) in faults {
        let (home, mut server) = archiving_in(Home::on_sqlite());
        let first = summarize(&server, &reading("walrus"), "");
        spoil(&home);
        let before = std::fs::read(home.path(FILE)).unwrap();
        assert_compacts_and_says(
            &home,
            &mut server,
            json!({ "messages": reading("heron"), "previousSummary": first }),
            words,
        );
        assert_has(&home.run(&["recall", &handle_in(&first), "walrus"]).failed(), &[words]);
        assert_has(&home.run(&["doctor", "--url", &server.url()]).ok().stdout, &[words]);
        assert!(std::fs::read(home.path(FILE)).unwrap() == before);
    }
}

#[test]
fn a_deleted_archive_starts_again() {
    let (home, mut server) = archiving_in(Home::on_sqlite());
    let first = summarize(&server, &reading("walrus"), "");
    std::fs::remove_file(home.path(FILE)).unwrap();
    assert_eq!(server.post("/v1/recall", &json!({ "handle": handle_in(&first), "query": "walrus" })).0, 404);
    let request = json!({ "messages": reading("heron"), "previousSummary": first });
    let second = assert_compacts_and_says(&home, &mut server, request, "no longer has the earlier part");
    assert_has(&everything(&server, &second), &["Earlier summary", "heron"]);
}

#[test]
fn two_servers_share_one_archive() {
    let (home, one) = archiving();
    let servers = [one, Server::start(&home, &[])];
    std::thread::scope(|scope| {
        for talker in 0..6 {
            let servers = &servers;
            scope.spawn(move || {
                let mut summary = String::new();
                for step in 0..6 {
                    summary =
                        summarize(&servers[(talker + step) % 2], &reading(&format!("walrus{talker}s{step}")), &summary);
                    let all = everything(&servers[(talker + step + 1) % 2], &summary);
                    assert_eq!(all.matches(&format!("walrus{talker}s")).count(), step + 1);
                    assert_eq!(all.matches("walrus").count(), step + 1);
                }
            });
        }
    });
    assert_eq!(home.run(&["history", "--json"]).json()["totals"]["compactions"], 36);
}

/// Kills a server once it has begun to write a span. Returns how often that was before the write had ended.
fn kill_while_archiving(kills: u64) -> usize {
    const STEPS: u32 = 40;
    let (home, server) = archiving_in(Home::on_sqlite());
    let span = |number| Vec::from_iter((0..STEPS).map(|step| user(format!("mark{number}x {step} {}", filler(200)))));
    let (mut summary, mut interrupted) = (summarize(&server, &span(kills), ""), 0);
    let journal = home.path(&format!("{FILE}-journal"));
    for number in 0..kills {
        let mut victim = Server::start(&home, &[]);
        let call = victim
            .begin("POST /v1/summarize", &json!({ "messages": span(number), "previousSummary": summary }).to_string());
        call.set_nonblocking(true).unwrap();
        while !journal.exists() && call.peek(&mut [0]).is_err() {}
        let deadline = Instant::now() + Duration::from_micros(fastrand::Rng::with_seed(number).u64(..6000));
        while Instant::now() < deadline {}
        victim.running.signal(Signal::KILL).end();
        interrupted += usize::from(journal.exists());

        assert_has(&search(&server, &summary, &format!("mark{kills}x")), &["← match"]);
        let check: String = database(&home).query_row("PRAGMA integrity_check", [], |row| row.get(0)).unwrap();
        let stored = count(&home, &format!("entries WHERE text LIKE 'mark{number}x%'"));
        assert!(check == "ok" && [0, STEPS].contains(&stored), "kill {number}: {check}, {stored} entries");
        summary = summarize(&server, &span(number), &summary);
        assert_has(&search(&server, &summary, &format!("mark{number}x")), &["← match"]);
        assert_eq!([count(&home, "entries"), count(&home, "words")], [STEPS * (number as u32 + 2); 2]);
    }
    interrupted
}

#[test]
fn a_kill_stores_all_of_a_span_or_nothing() {
    kill_while_archiving(5);
}

#[test]
#[ignore = "takes minutes: tests/run --all"]
fn two_hundred_kills_leave_the_archive_whole() {
    let interrupted = kill_while_archiving(200);
    println!("{interrupted} kills were inside a write");
    assert!(interrupted > 0);
}
