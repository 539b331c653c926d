//! The archive, through the server, `recap mcp` and the command line.

mod copying;
mod faults;
mod forgetting;
mod keeping;
mod limits;
mod linking;
mod postgres;
mod searching;
mod tools;

use crate::support::*;

pub const FILE: &str = ".recap/archive/archive.sqlite";

pub fn archiving() -> (Home, Server) {
    archiving_in(Home::new())
}

pub fn archiving_in(home: Home) -> (Home, Server) {
    let server = Server::start(home.set("recap.archive.enabled", true), &[]);
    (home, server)
}

/// A turn in which a tool prints `output` among much else.
pub fn reading(output: &str) -> Vec<Value> {
    let read = tool("read", json!({ "path": "notes.txt" }), format!("{}\n{output}\n{}", filler(400), filler(400)));
    [vec![user("Read the notes.")], read, vec![assistant("I have read them.")]].concat()
}

#[track_caller]
fn answer_to(server: &Server, messages: &[Value], previous: &str) -> Value {
    let (status, answer) = server.post("/v1/summarize", &json!({ "messages": messages, "previousSummary": previous }));
    assert_eq!(status, 200, "{answer}");
    answer
}

/// The summary, which must have been archived.
#[track_caller]
pub fn summarize(server: &Server, messages: &[Value], previous: &str) -> String {
    let answer = answer_to(server, messages, previous);
    assert_eq!(answer["archive"], json!({ "handle": handle_in(text(&answer["summary"])), "problem": null }));
    text(&answer["summary"]).into()
}

#[track_caller]
fn ask(server: &Server, summary: &str, mut question: Value) -> Value {
    question["handle"] = handle_in(summary).into();
    let (status, answer) = server.post("/v1/recall", &question);
    assert_eq!(status, 200, "{answer}");
    answer
}

/// What a model would be shown.
#[track_caller]
pub fn search(server: &Server, summary: &str, query: &str) -> String {
    text(&ask(server, summary, json!({ "query": query }))["text"]).into()
}

/// All that the handle of a short conversation opens.
#[track_caller]
pub fn everything(server: &Server, summary: &str) -> String {
    text(&ask(server, summary, json!({ "entry": 1, "maxChars": 200_000 }))["text"]).into()
}

fn database(home: &Home) -> rusqlite::Connection {
    rusqlite::Connection::open(home.path(FILE)).unwrap()
}

pub fn count(home: &Home, rows: &str) -> u32 {
    let query = format!("SELECT count(*) FROM {rows}");
    match home.postgres() {
        Some(postgres) => postgres.sql(&query).parse().unwrap(),
        None => database(home).query_row(&query, [], |row| row.get(0)).unwrap(),
    }
}

/// Makes the `spans` that meet an SQL condition so many days younger.
fn shift(home: &Home, spans: &str, days: i64) {
    let update = format!("UPDATE spans SET archived = archived + {} WHERE {spans}", days * 86_400_000);
    match home.postgres() {
        Some(postgres) => drop(postgres.sql(&update)),
        None => database(home).execute_batch(&update).unwrap(),
    }
}

/// Counts the entries that the index of words has.
fn count_indexed(home: &Home) -> u32 {
    let in_postgres = "(SELECT DISTINCT conversation, unnest(numbers) FROM words) AS indexed";
    count(home, if home.postgres().is_some() { in_postgres } else { "words" })
}

/// Every file of recap's, and every row in PostgreSQL, in lower case.
pub fn stored_bytes(home: &Home) -> String {
    let files = ignore::WalkBuilder::new(home.path(".recap")).standard_filters(false).build();
    let files = files.filter_map(|file| std::fs::read(file.ok()?.path()).ok());
    let rows = home.postgres().map(Postgres::dump).unwrap_or_default();
    (rows + &String::from_utf8_lossy(&files.flatten().collect::<Vec<u8>>())).to_lowercase()
}
