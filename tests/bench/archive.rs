//! What archiving adds to a summary, and how long a search takes in a large archive.

use std::time::Instant;

use crate::files::corpus_messages;
use crate::memory::{LARGE, mebibytes};
use crate::support::server::answer;
use crate::support::*;
use crate::{median, quantile, row, time};

const FILE: &str = ".recap/archive/archive.sqlite";
const SPAN_BYTES: usize = 800_000;
const MILLION: usize = 1_000_000;
const QUERIES: [&str; 6] = [
    "AgentSession",
    "packages/coding-agent/src/main.ts",
    "What did the user say about committing the work before the next refactoring of the interactive mode?",
    "const import return export function file error test type string",
    "npm run check failed",
    "zebra",
];

fn serving(is_archiving: bool) -> (Home, Server) {
    serving_in(Home::on_sqlite(), is_archiving)
}

fn serving_in(home: Home, is_archiving: bool) -> (Home, Server) {
    let server = Server::start(home.set("recap.archive", json!({ "enabled": is_archiving, "maxSize": "20gb" })), &[]);
    (home, server)
}

/// Returns the seconds that it took.
fn timed(server: &Server, route: &str, body: &str) -> (f64, Value) {
    let started = Instant::now();
    let (status, answer) = answer(server.begin(route, body));
    let seconds = started.elapsed().as_secs_f64();
    assert_eq!(status, 200, "{answer}");
    (seconds, serde_json::from_str(&answer).unwrap())
}

/// Sends real messages with new times, so that none is stored already.
struct Talker {
    messages: Vec<Value>,
    sent: usize,
}

impl Talker {
    fn new() -> Self {
        Self {
            messages: corpus_messages().iter().map(|message| serde_json::from_str(message).unwrap()).collect(),
            sent: 0,
        }
    }

    fn next_message(&mut self) -> String {
        let place = self.sent % self.messages.len();
        self.sent += 1;
        self.messages[place]["timestamp"] = (1_700_000_000_000 + self.sent).into();
        self.messages[place].to_string()
    }

    fn span(&mut self, is_enough: impl Fn(usize, usize) -> bool) -> String {
        let (mut span, mut bytes) = (Vec::new(), 0);
        while !is_enough(span.len(), bytes) {
            span.push(self.next_message());
            bytes += span[span.len() - 1].len();
        }
        span.join(",")
    }
}

fn summarize(server: &Server, span: &str, previous: &mut Value) -> f64 {
    let body = format!(r#"{{"previousSummary":{},"messages":[{span}]}}"#, previous["summary"]);
    let seconds;
    (seconds, *previous) = timed(server, "POST /v1/summarize", &body);
    assert!(previous["archive"]["problem"].is_null(), "{}", previous["archive"]);
    seconds
}

/// Each span is new, and comes with the summary of the one before.
pub fn summary_alone() {
    let (_home, server) = serving(false);
    let (mut talker, mut previous) = (Talker::new(), Value::Null);
    let spans: Vec<_> = (0..110).map(|_| talker.span(|_, bytes| bytes >= SPAN_BYTES)).collect();
    let seconds = Vec::from_iter(spans.iter().map(|span| summarize(&server, span, &mut previous))).split_off(10);
    let figure = format!("{}, {} at p90", time(median(seconds.clone())), time(quantile(seconds, 0.9)));
    row(["`/v1/summarize` of 800 kB with `extractive`", &figure, "", ""]);
}

fn added(talker: &mut Talker, archiving: &Server, size: &str) {
    let (_home, plain) = serving(false);
    let (mut previous, mut times) = ([Value::Null, Value::Null], Vec::new());
    for _ in 0..61 {
        let span = talker.span(|_, bytes| bytes >= SPAN_BYTES);
        times.push([summarize(&plain, &span, &mut previous[0]), summarize(archiving, &span, &mut previous[1])]);
    }
    let added = Vec::from_iter(times[1..].iter().map(|[without, with]| with - without));
    let figure = format!("{} more, {} at p90", time(median(added.clone())), time(quantile(added, 0.9)));
    let without = format!("without the archive {}", time(median(times[1..].iter().map(|[without, _]| *without))));
    row([&format!("Archiving a span of 800 kB into {size}"), &figure, &without, ""]);
}

fn searched(server: &Server, handles: &[Value], among: &str) {
    let mut seconds = Vec::new();
    for handle in handles.iter().cycle().take(20) {
        for query in QUERIES {
            let (taken, answer) =
                timed(server, "POST /v1/recall", &json!({ "handle": handle, "query": query }).to_string());
            assert_eq!(answer["matches"][0].is_null(), query == "zebra", "{query}");
            seconds.push(taken);
        }
    }
    let figure = format!("{}, at worst {}", time(median(seconds.clone())), time(quantile(seconds, 1.0)));
    row([&format!("A search among a million messages, {among}"), &figure, "", ""]);
}

fn peak(talker: &mut Talker, is_archiving: bool) -> String {
    let (_home, server) = serving(is_archiving);
    summarize(&server, &talker.span(|_, bytes| bytes >= LARGE), &mut Value::Null);
    format!("{:.0} MiB", mebibytes(server.running.pid(), "VmHWM"))
}

pub fn run() {
    let mut talker = Talker::new();
    let (_home, server) = serving(true);
    added(&mut talker, &server, "a new archive");
    let home = Home::new();
    let full = Server::start(home.set("recap.archive", json!({ "enabled": true, "maxSize": "100mb" })), &[]);
    for _ in 0..250 {
        summarize(&full, &talker.span(|_, bytes| bytes >= SPAN_BYTES), &mut Value::Null);
    }
    added(&mut talker, &full, "one at its limit of 100 MB");
    let [with, without] = [true, false].map(|is_archiving| peak(&mut talker, is_archiving));
    row(["The server's peak while it archives 31 MB", &with, &format!("without the archive {without}"), ""]);
    with_a_million(&mut talker, Home::on_sqlite);
}

pub fn in_postgres() {
    let (mut talker, (home, server)) = (Talker::new(), serving_in(Home::on_postgres(), true));
    added(&mut talker, &server, "a new database");
    let replicas = [server, Server::start(&home, &[]), Server::start(&home, &[])];
    let spans =
        replicas.each_ref().map(|_| Vec::from_iter((0..40).map(|_| talker.span(|_, bytes| bytes >= SPAN_BYTES))));
    let started = Instant::now();
    std::thread::scope(|scope| {
        for (replica, spans) in replicas.iter().zip(&spans) {
            scope.spawn(|| spans.iter().for_each(|span| _ = summarize(replica, span, &mut Value::Null)));
        }
    });
    let rate = spans.concat().len() as f64 / started.elapsed().as_secs_f64();
    row(["Three replicas summarize and archive spans of 800 kB", &format!("{rate:.0} a second"), "", ""]);
    drop((replicas, home));
    with_a_million(&mut talker, Home::on_postgres);
}

fn with_a_million(talker: &mut Talker, new_home: fn() -> Home) {
    for (conversations, among) in [(200, "in 200 conversations"), (1, "all in one conversation")] {
        const SPAN: usize = 2500;
        let ((home, server), mut latest) = (serving_in(new_home(), true), vec![Value::Null; conversations]);
        for number in 0..MILLION / SPAN {
            summarize(&server, &talker.span(|count, _| count == SPAN), &mut latest[number % conversations]);
        }
        searched(&server, &Vec::from_iter(latest.iter().map(|answer| answer["archive"]["handle"].clone())), among);
        if conversations == 1 {
            continue;
        }
        let bytes = match home.postgres() {
            Some(postgres) => postgres.sql("SELECT pg_database_size('team')").parse().unwrap(),
            None => home.path(FILE).metadata().unwrap().len(),
        };
        let text_bytes = home.postgres().map(|postgres| postgres.sql("SELECT round(bytes / 1e9, 1) FROM usage"));
        let of_text = text_bytes.map_or(String::new(), |gigabytes| format!(", of which {gigabytes} GB are text"));
        added(talker, &server, &format!("those {:.1} GB{of_text}", bytes as f64 / 1e9));
        command("The operator's search of them all", &home, &["archive", "search", QUERIES[4]]);
        command("Forgetting one of them", &home, &["archive", "forget", text(&latest[0]["archive"]["handle"])]);
        if home.postgres().is_none() {
            let target = Home::on_postgres();
            target.set("recap.archive.maxSize", "20gb");
            command("Copying the rest to PostgreSQL", &target, &["archive", "copy", home.path(FILE).to_str().unwrap()]);
        }
    }
}

fn command(work: &str, home: &Home, arguments: &[&str]) {
    let started = Instant::now();
    home.run(arguments).ok();
    row([work, &time(started.elapsed().as_secs_f64()), "", ""]);
}
