//! A span that leaves at a limit takes all of its own text with it, and nothing else.

use super::keeping::log;
use super::*;

/// A server makes its hourly pass when it starts, too.
fn hourly_pass(home: &Home, is_done: impl Fn() -> bool) {
    let _server = Server::start(home, &[]);
    wait_until("the pass is over", is_done);
}

#[test]
fn the_text_of_spans_past_a_limit_leaves_the_files_bytes() {
    let ((home, server), mut random) = (archiving_in(Home::on_sqlite()), fastrand::Rng::with_seed(1));
    let mut summaries = [String::new(), String::new(), String::new()];
    for _ in 0..4 {
        for (summary, mark) in summaries.iter_mut().zip(["heron", "walrus", "marmot"]) {
            *summary = summarize(
                &server,
                &[vec![user(format!("About the {mark}."))], log(mark, &mut random)].concat(),
                summary,
            );
        }
    }
    shift(&home, "last_entry >> 32 = 2", -91);
    summarize(&server, &reading("stoat"), "");
    assert_eq!(count(&home, "entries WHERE text LIKE '%walrus%'"), 0);
    assert_has(&stored_bytes(&home), &["walrus"]);
    hourly_pass(&home, || count(&home, "deletions") == 0);
    assert_lacks(&stored_bytes(&home), &["walrus"]);

    shift(&home, "last_entry >> 32 = 1", -1);
    hourly_pass(home.set("recap.archive.maxSize", "1mb"), || {
        count(&home, "spans") < 6 && count(&home, "deletions") == 0
    });
    assert_lacks(&stored_bytes(&home), &["heron"]);
}

#[test]
fn a_span_from_a_clock_that_was_behind_costs_only_itself() {
    let (home, server) = archiving();
    let third = ["walrus", "heron", "marmot"]
        .iter()
        .fold(String::new(), |summary, mark| summarize(&server, &reading(mark), &summary));
    shift(&home, "id = 2", -20_000);
    let all = everything(&server, &summarize(&server, &reading("stoat"), &third));
    assert_has(&all, &["walrus", "marmot", "stoat"]);
    assert_lacks(&all, &["heron"]);
    assert_has(&search(&server, &third, "walrus marmot"), &["> walrus", "> marmot"]);
}

#[test]
fn a_write_under_a_clock_that_is_ahead_deletes_nothing_and_its_span_expires_in_time() {
    let (home, server) = archiving();
    let first = summarize(&server, &reading("walrus"), "");
    // For the length of one write, the clock is a year ahead of all that is stored.
    shift(&home, "true", -365);
    let second = summarize(&server, &reading("heron"), &first);
    shift(&home, "true", 365);
    assert_has(&everything(&server, &second), &["walrus", "heron"]);
    let ahead = format!("spans WHERE archived > {}", jiff::Timestamp::now().as_millisecond() + 3_600_000);
    hourly_pass(&home, || count(&home, &ahead) == 0);
    assert_eq!(count(&home, "spans"), 2);
}

#[test]
fn a_repeat_renews_its_own_branch_alone() {
    let (home, server) = archiving();
    let first = summarize(&server, &reading("walrus"), "");
    let branch = |mark: &str| summarize(&server, &[vec![user(mark)], reading(mark)].concat(), &first);
    let (_, idle) = (branch("heron"), branch("marmot"));
    shift(&home, "true", -60);
    let repeated = branch("heron");
    shift(&home, "true", -60);
    summarize(&server, &reading("stoat"), "");
    assert_has(&search(&server, &repeated, "heron"), &["> heron"]);
    assert_eq!(server.post("/v1/recall", &json!({ "handle": handle_in(&idle), "query": "marmot" })).0, 404);
}
