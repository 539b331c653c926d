//! What the file holds, for how long, and for whom.

use std::os::unix::fs::PermissionsExt;

use super::*;

/// About 100 kB in which every line has `mark` and words of its own.
pub fn log(mark: &str, random: &mut fastrand::Rng) -> Vec<Value> {
    let mut line = || {
        format!(
            "{mark} {}\n",
            String::from_iter(
                (0..random.usize(5..200)).map(|_| random.choice(['a', 'b', 'c', 'd', 'e', ' ']).unwrap())
            )
        )
    };
    Vec::from_iter((0..90).flat_map(|step| tool("exec", json!({}), String::from_iter((0..step % 20).map(|_| line())))))
}

#[test]
fn it_has_no_credential_or_hidden_message() {
    let (home, server) = archiving();
    let (key, password) = (format!("ghp_{}", "a1B2c3D4e5F6".repeat(3)), ["hunter", "2swordfish"].concat());
    let thinking =
        json!({ "role": "assistant", "content": [{ "type": "thinking", "thinking": format!("Use {key}") }] });
    let hidden =
        json!({ "role": "bashExecution", "command": "cat diary", "output": "walrus", "excludeFromContext": true });
    let call =
        tool("exec", json!({ "command": format!("export DB_PASSWORD={password}") }), format!("{}{key}", filler(265)));
    let messages = [vec![user(format!("My token is {key}")), thinking, hidden], call].concat();
    let summary = summarize(&server, &messages, &format!("They gave {key}."));
    assert_eq!(everything(&server, &summary).matches("[redacted]").count(), 5);
    assert_has(&stored_bytes(&home), &["my token is"]);
    assert_lacks(&stored_bytes(&home), &["a1b2c3d4", &password, "walrus"]);
    assert_has(&search(&server, &summary, &key), &["No entry has"]);
    assert_lacks(&server.running.said(), &[&handle_in(&summary)]);
}

#[test]
fn the_file_is_its_owners_alone() {
    let (home, server) = archiving_in(Home::on_sqlite());
    let summary = summarize(&server, &reading("walrus"), "");
    let mode = || home.path(FILE).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(), 0o600);
    std::fs::set_permissions(home.path(FILE), PermissionsExt::from_mode(0o644)).unwrap();
    summarize(&server, &reading("heron"), &summary);
    assert_eq!(mode(), 0o600);
}

#[test]
fn a_forgotten_conversation_leaves_no_bytes_and_the_others_stay() {
    let ((home, server), mut random) = (archiving(), fastrand::Rng::with_seed(1));
    let mut summaries = [String::new(), String::new(), String::new()];
    let mut first = None;
    for _ in 0..3 {
        for (summary, mark) in summaries.iter_mut().zip(["heron", "walrus", "marmot"]) {
            *summary = summarize(
                &server,
                &[vec![user(format!("About the {mark}."))], log(mark, &mut random)].concat(),
                summary,
            );
        }
        first.get_or_insert(summaries[1].clone());
    }
    let branch = summarize(&server, &reading("walrus on a branch"), first.as_ref().unwrap());
    assert_has(line_with(&home.run(&["archive", "list"]).ok().stdout, &handle_in(&branch)), &["About the walrus."]);

    assert_has(&home.run(&["archive", "forget", &handle_in(&summaries[1])]).ok().stdout, &["of 4 spans"]);
    assert_lacks(&stored_bytes(&home), &["walrus"]);
    assert_has(&home.run(&["recall", &handle_in(&branch), "walrus"]).failed(), &["was forgotten"]);
    assert_has(&home.run(&["archive", "forget", &handle_in(&branch)]).failed(), &["nothing for this handle"]);
    assert_has(
        &(search(&server, &summaries[0], "heron") + &search(&server, &summaries[2], "marmot")),
        &["> heron", "> marmot"],
    );
    assert_eq!((count(&home, "conversations"), count_indexed(&home)), (2, count(&home, "entries")));
}

#[test]
fn the_oldest_spans_give_way_to_the_limit_of_size() {
    let (home, mut random) = (Home::new(), fastrand::Rng::with_seed(2));
    let server = Server::start(home.set("recap.archive", json!({ "enabled": true, "maxSize": "1mb" })), &[]);
    let other = summarize(&server, &reading("heron"), "");
    let mut summary = String::new();
    for number in 0..25 {
        summary = summarize(&server, &log(&format!("mark{number}x"), &mut random), &summary);
        let bytes = match home.postgres() {
            Some(postgres) => postgres.sql("SELECT sum(octet_length(text)) FROM entries").parse().unwrap(),
            None => home.path(FILE).metadata().unwrap().len(),
        };
        assert!(bytes <= 1 << 20, "{bytes}");
    }
    assert_has(&search(&server, &summary, "mark23x"), &["> mark23x", "has passed the archive's limits"]);
    assert_lacks(&search(&server, &summary, "mark0x"), &["mark0x"]);
    assert_eq!(server.post("/v1/recall", &json!({ "handle": handle_in(&other), "query": "heron" })).0, 404);
}

#[test]
fn old_spans_leave_at_the_next_write_or_when_a_server_starts() {
    let (home, server) = archiving();
    let first = summarize(&server, &reading("walrus"), "");
    let second = summarize(&server, &reading("heron"), &first);
    shift(&home, "id = 1", -91);
    assert_has(&home.run(&["recall", &handle_in(&second), "walrus"]).ok().stdout, &["> walrus"]);
    let third = summarize(&server, &reading("marmot"), &second);
    assert_has(&search(&server, &third, "walrus heron"), &["> heron"]);
    assert_lacks(&stored_bytes(&home), &["walrus"]);

    shift(&home, "true", -91);
    let mut off = Server::start(home.set("recap.archive.enabled", false), &[]);
    answer_to(&off, &turns(1..=3), "");
    off.stop();
    assert_eq!(count(&home, "spans"), 2);
    let _on = Server::start(home.set("recap.archive.enabled", true), &[]);
    wait_until("the archive is empty", || count(&home, "conversations") == 0);
    assert_lacks(&stored_bytes(&home), &["heron", "marmot"]);
}

#[test]
fn what_is_sent_again_is_as_young_as_its_new_span() {
    let (home, server) = archiving();
    let first = summarize(&server, &reading("walrus"), "");
    summarize(&server, &[reading("heron"), reading("stoat")].concat(), &first);
    let age = || shift(&home, "true", -60);
    age();
    let branch = summarize(&server, &[reading("heron"), reading("marmot")].concat(), &first);
    age();
    assert_has(&search(&server, &summarize(&server, &reading("otter"), &branch), "heron"), &["> heron", "has passed"]);
}

#[test]
fn a_shorter_cut_that_expires_by_itself_leaves_the_rest_of_its_span_searchable() {
    for (expired, kept, gone) in [(1, "walrus", "heron"), (2, "heron", "walrus")] {
        let (home, server) = archiving();
        let start = [turns(1..=4), reading("walrus shared")].concat();
        let whole = summarize(&server, &[start.clone(), vec![user("Then a heron shared.")]].concat(), "");
        let shorter = summarize(&server, &start, "");
        shift(&home, &format!("id = {expired}"), -91);
        summarize(&server, &[user("Another conversation.")], "");
        let found = search(&server, if expired == 1 { &shorter } else { &whole }, "shared");
        assert!(found.contains(kept) && !found.contains(gone), "{found}");
        assert_eq!(count_indexed(&home), count(&home, "entries"));
    }
}

#[test]
fn text_with_a_nul_comes_back_as_it_was() {
    let (_home, server) = archiving();
    let summary = summarize(&server, &[user("The walrus\0 says \u{1}0 and \u{1}1.")], "");
    assert_eq!(
        ask(&server, &summary, json!({ "query": "walrus" }))["matches"][0]["text"],
        "The walrus\0 says \u{1}0 and \u{1}1."
    );
}

#[test]
fn conversations_that_only_open_alike_are_forgotten_apart() {
    let (home, server) = archiving();
    let talk = |words: &[&str]| summarize(&server, &Vec::from_iter(words.iter().map(user)), "");
    let [short, ada, bob] = [talk(&["Hi."]), talk(&["Hi.", "I am Ada."]), talk(&["Hi.", "I am Bob."])];
    for forgotten in [short, ada] {
        home.run(&["archive", "forget", &handle_in(&forgotten)]).ok();
    }
    assert_has(&everything(&server, &bob), &["> Hi.", "> I am Bob."]);
}

#[test]
fn an_archive_of_each_version_opens_whole_and_goes_on() {
    let (home, server) = archiving_in(Home::on_sqlite());
    summarize(&server, &reading("heron"), "");
    let current: u32 = database(&home).pragma_query_value(None, "user_version", |row| row.get(0)).unwrap();
    for version in 1..=current {
        let stored =
            |ending: &str| std::fs::read(repo(&format!("tests/fixtures/archives/{version}.{ending}"))).unwrap();
        // A server opens the file as it starts, so the file must be whole by then.
        let home = Home::on_sqlite();
        home.set("recap.archive", json!({ "enabled": true, "maxAgeDays": 36_500 })).write(FILE, stored("sqlite"));
        let server = Server::start(&home, &[]);
        let summary = summarize(&server, &reading("marmot"), &String::from_utf8(stored("txt")).unwrap());
        for query in ["retried", "ledger writer", "billing/webhooks.py", "连接池", "9fceb02", "marmot"] {
            assert_has(&search(&server, &summary, query), &["← match"]);
        }
        assert_has(
            &everything(&server, &summary),
            &["User, origin person, 2026-01-01T00:00:00Z\n> Never retry a refund."],
        );
    }
}

#[test]
fn a_wrong_setting_is_named() {
    let cases = [
        ("path", json!("here.sqlite"), "starts with / or ~"),
        ("maxSize", json!(500), "1mb"),
        ("url", json!("mysql://localhost/team"), "postgres://USER"),
        ("maxAgeDays", json!(0), "from 0.01"),
    ];
    for (key, value, fix) in cases {
        let key = format!("recap.archive.{key}");
        assert_has(&Home::new().set(&key, value).run(&["archive", "list"]).failed(), &[&key, fix]);
    }
    let home = Home::new();
    home.write(CONFIG, "{ recap: { archive: { maxAgeDays: Infinity } } }");
    assert_has(&home.run(&["bridge", "pi"]).ok().stderr, &["maxAgeDays must be a number from 0.01 to 36500"]);
}
