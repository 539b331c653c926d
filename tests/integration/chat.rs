//! `recap chat`, fed from a pipe.

use rustix::process::Signal;

use crate::session::{is_summary, reply, served, transcripts, triggers, turn_requests};
use crate::support::*;

pub fn start(home: &Home, args: &[&str]) -> Running {
    Running::start(&mut home.command(&[&["chat", SESSION], args].concat()))
}

pub fn chat(home: &Home, args: &[&str], lines: &[&str]) -> Finished {
    start(home, args).send(&lines.join("\n")).end()
}

/// Just past the threshold of an 8K window.
pub fn nearly_full() -> (Home, MockModel) {
    let (home, mock) = served(8192, 8192);
    home.write(SESSION, transcript(&turns(1..=15)));
    (home, mock)
}

#[test]
fn a_conversation_is_resumed_compacted_and_left_for_a_new_one() {
    let (home, mock) = served(100_000, 100_000);
    assert_has(
        &chat(&home, &[], &["@1 Hello.", "", "@2 More.\r", "/status"]).ok().stdout,
        &["re:@1", "re:@2", "🧹 Compactions: 0"],
    );
    let run = chat(
        &home,
        &[],
        &["@3 Again.", "/compact the foxes", "/status", "/new", "@4 Fresh.", "/status", "/quit", "@5"],
    )
    .ok();
    assert_has(&run.stdout, &["Compacted by builtin", "of 100,000 tokens", "🧹 Compactions: 1", "🧹 Compactions: 0"]);
    assert_has(&mock.prompts(), &["<focus>\nthe foxes"]);
    let requests = turn_requests(&mock);
    assert_eq!(Vec::from_iter(requests.iter().map(|request| request.messages().len())), [1, 3, 5, 1]);
    assert_eq!(triggers(&home), ["manual"]);
    assert_has(&run.stderr, &["To resume: recap chat", &transcripts(&home)[1]]);
}

#[test]
fn mistakes_are_explained_and_a_pipe_then_ends_in_failure() {
    assert_has(&Home::new().run(&["chat"]).failed(), &["--model"]);
    let (home, _mock) = served(8192, 8192);
    assert_has(
        &chat(&home, &[], &["/compcat the api", "/new topic", "/etc/hosts"]).failed(),
        &["no command /compcat", "/new takes nothing", "re:/etc/hosts"],
    );
}

#[test]
fn notices_are_off_until_asked_for_and_the_log_stays_out_of_the_chat() {
    let log = ["embedded run auto-compaction start", "embedded run auto-compaction complete"];
    let (home, _mock) = nearly_full();
    let silent = chat(&home, &["--log", "chat.log"], &["Go on."]).ok();
    assert_lacks(&(silent.stdout + &silent.stderr), &["🧹", "ompact"]);
    assert_has(&home.read("chat.log"), &log);

    let (home, _mock) = nearly_full();
    let verbose = chat(&home, &["--verbose"], &["Go on."]).ok();
    assert!(verbose.stdout.starts_with("🧹 Auto-compaction complete (count 1)\nre:Go"), "{}", verbose.stdout);
    assert_lacks(&verbose.stderr, &log);

    let (home, _mock) = nearly_full();
    let notified = chat(home.compaction("notifyUser", true), &["--log", "-"], &["Go on."]).ok();
    assert!(notified.stdout.starts_with("🧹 Compacting the conversation...\n🧹 Compaction complete\nre:Go"));
    assert_has(&notified.stderr, &log);
}

#[test]
fn a_failing_summarizer_is_backed_off_from_until_the_last_resort_is_needed() {
    for last_resort in [true, false] {
        let mock = MockModel::start(|request| {
            if is_summary(request) { Answer::Status(403, "closed".into()) } else { reply(request, 8192) }
        });
        let home = Home::with(&turns(1..=15));
        let run = chat(home.model(&mock, 8192).set("recap.lastResort", last_resort), &[], &["Go on."; 12]);
        assert_has(&run.stderr, &["will be tried again later", "closed"]);
        if last_resort {
            assert_eq!(run.stdout.matches("re:Go").count(), 12);
            assert!(mock.requests().iter().filter(|request| is_summary(request)).count() <= 5);
            assert_has(&run.ok().stderr, &["extractive provider summarizes as a last resort"]);
        } else {
            assert_has(&run.failed(), &["re:Go", "recap.lastResort"]);
        }
        assert_eq!(triggers(&home).len(), usize::from(last_resort));
    }
}

#[test]
fn ctrl_c_stops_a_reply_or_a_compaction_and_the_chat_goes_on() {
    let mock = MockModel::start(|request| {
        match text_of(request.messages().last().unwrap()).starts_with("@slow") || is_summary(request) {
            true => Answer::Stall,
            false => reply(request, 100_000),
        }
    });
    let home = Home::with(&turns(1..=4));
    let mut running = start(home.model(&mock, 100_000), &[]);
    running.send("@slow").wait_for(&["Half a"]);
    running.signal(Signal::INT).wait_for(&["Stopped."]);
    running.send("/compact");
    wait_until("the model is asked for a summary", || mock.requests().iter().any(is_summary));
    running.signal(Signal::INT).wait_for(&["Stopped."]);
    running.send("@after").end().ok();
    assert_eq!(openings(&home.context())[7..], ["@a4", "@slow", "@after", "re:@after"]);
}

#[test]
fn a_provider_is_swapped_in_mid_conversation() {
    let (home, _mock) = nearly_full();
    let mut running = start(home.actor(""), &["--log", "-"]);
    running.send("/compact").wait_for(&["Compacted by actor"]);
    home.install("actor", actor_build(7));
    running.wait_for(&["reloaded actor"]);
    running.send("Go on.\nGo on.\n/compact").end().ok();
    assert_has(text(&home.last_entry()["summary"]), &["build-0007"]);
}

#[test]
fn a_reply_cannot_control_the_terminal() {
    let (home, mock) = (Home::new(), MockModel::saying("Red \x1b[31m text and a bell \x07."));
    assert_lacks(&chat(home.model(&mock, 8192), &[], &["Hello."]).ok().stdout, &["\x1b", "\x07"]);
}
