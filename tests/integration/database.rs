//! OpenClaw's SQLite store is read, never written.

use crate::support::*;

pub const DATABASE: &str = "agent dir/openclaw #1.sqlite";

/// Returns the connection of a gateway that is still running. Every third entry is compressed.
pub fn store(home: &Home, messages: &[Value]) -> rusqlite::Connection {
    let gateway = rusqlite::Connection::open(home.write(DATABASE, "")).unwrap();
    let schema = "PRAGMA journal_mode = WAL;
        CREATE TABLE session_nodes (session_key TEXT, current_session_id TEXT);
        CREATE TABLE transcript_events (session_id TEXT, seq INTEGER, event_json TEXT, event_zstd BLOB);
        INSERT INTO session_nodes VALUES ('agent:main:main', 's1'), ('agent:main:other', 's2');";
    gateway.execute_batch(schema).unwrap();
    for (seq, entry) in [vec![header(4)], chain(messages, 1, Value::Null)].concat().iter().enumerate().rev() {
        let packed = (seq % 3 == 2).then(|| zstd::encode_all(entry.to_string().as_bytes(), 1).unwrap());
        let row = (seq as i64, packed.is_none().then(|| format!("{entry:#}")), packed);
        gateway.execute("INSERT INTO transcript_events VALUES ('s1', ?1, ?2, ?3)", row).unwrap();
    }
    gateway
}

#[test]
fn it_is_read_while_the_gateway_runs_and_after() {
    let home = Home::new();
    let gateway = store(&home, &turns(1..=6));
    let run = |args: &[&str]| home.run(&[args, &[DATABASE, "--session", "agent:main:main", "--json"]].concat()).json();
    assert_eq!(run(&["context"]), Value::from(turns(1..=6)));
    drop(gateway);

    let before = std::fs::read(home.path(DATABASE)).unwrap();
    assert_eq!(run(&["status"])["messages"], 12);
    assert_eq!(run(&["compact", "--dry-run"])["compacted"], true);
    run(&["compact", "--output", SESSION]);
    assert_eq!(home.context().len(), 1);
    assert_eq!(std::fs::read(home.path(DATABASE)).unwrap(), before);
    assert_eq!(std::fs::read_dir(home.path("agent dir")).unwrap().count(), 1);
}

#[test]
fn the_keys_are_listed_and_writing_is_explained() {
    let home = Home::new();
    let _gateway = store(&home, &turns(1..=6));
    for key in [&[][..], &["--session", "typo"]] {
        assert_has(
            &home.run(&[&["status", DATABASE], key].concat()).failed(),
            &["--session KEY", "agent:main:main\n  agent:main:other"],
        );
    }
    assert_has(&home.run(&["compact", DATABASE, "--session", "agent:main:main"]).failed(), &["recap bridge openclaw"]);
}

#[test]
fn a_schema_from_before_compression_is_read() {
    let (home, messages) = (Home::new(), [user("Hello.")]);
    store(&home, &messages).execute_batch("ALTER TABLE transcript_events DROP COLUMN event_zstd").unwrap();
    assert_eq!(home.run(&["context", DATABASE, "--session", "agent:main:main", "--json"]).json(), json!(messages));
}

#[test]
fn a_restored_checkpoint_is_said_to_be_no_part_of_it() {
    let home = Home::new();
    let compaction =
        json!({ "type": "compaction", "summary": "Foxes.", "firstKeptEntryId": "e3", "tokensBefore": 900 });
    let _gateway = store(&home, &[turns(1..=2), vec![compaction]].concat());
    let run = home.run(&["checkpoint", "restore", DATABASE, "1", "--session", "agent:main:main", "--output", SESSION]);
    assert_has(&run.ok().stderr, &["the gateway will not use"]);
    assert_eq!(home.context(), turns(1..=2));
}
