//! The memory flush, and what the workspace adds to later turns.

use crate::chat::chat;
use crate::session::{is_flush, is_summary, reply, triggers, turn_requests};
use crate::support::*;

fn flushing(turn_count: usize, answer: Answer) -> (Home, MockModel) {
    let mock = MockModel::start(move |request| if is_flush(request) { answer.clone() } else { reply(request, 8192) });
    let home = Home::with(&turns(1..=turn_count));
    home.model(&mock, 8192).unguarded();
    (home, mock)
}

fn notes(home: &Home) -> Vec<(String, String)> {
    let files = std::fs::read_dir(home.path(".recap/workspace/memory")).into_iter().flatten().map(Result::unwrap);
    files.map(|file| (file.file_name().into_string().unwrap(), std::fs::read_to_string(file.path()).unwrap())).collect()
}

fn order(mock: &MockModel) -> String {
    let letter = |request| {
        if is_flush(request) {
            'F'
        } else if is_summary(request) {
            'S'
        } else {
            't'
        }
    };
    mock.requests().iter().map(letter).collect()
}

#[test]
fn notes_are_saved_silently_before_a_compaction_and_reach_a_new_conversation() {
    let (home, mock) = flushing(4, Answer::Text("- Likes foxes; key sk-ant-0123456789abcdefgh\nNO_REPLY".into()));
    let today = || format!("{}.md", jiff::Timestamp::now().in_tz("Pacific/Kiritimati").unwrap().date());
    let started = today();
    let run =
        chat(home.set("agents.defaults.userTimezone", "Pacific/Kiritimati"), &[], &["/compact", "/new", "Hello."]).ok();
    assert_eq!(order(&mock), "FSt");
    let [(name, saved)] = &notes(&home)[..] else { panic!() };
    assert!([started, today()].contains(name) && saved.ends_with("- Likes foxes; key [redacted]\n"), "{name}: {saved}");
    assert_has(&turn_requests(&mock)[0].prompt(), &["<memory>", "Likes foxes"]);
    assert_lacks(&(run.stdout + &home.read(SESSION)), &["Likes foxes"]);
}

#[test]
fn it_runs_once_a_cycle_even_across_restarts_and_appends() {
    let (home, mock) = flushing(12, Answer::Text("- A fact.".into()));
    home.compaction("memoryFlush.softThresholdTokens", 2000).compaction("provider", "extractive");
    chat(&home, &[], &["One."]).ok();
    chat(&home, &[], &["Two.", "/compact", "Three.", "Four.", "/compact"]).ok();
    assert_eq!(order(&mock), "FttttF");
    assert_eq!(notes(&home).iter().map(|(_, saved)| saved.matches("- A fact.").count()).sum::<usize>(), 2);
}

#[test]
fn no_reply_writes_nothing_and_a_failure_blocks_nothing() {
    for (answer, warns) in
        [(Answer::Text(" **NO_REPLY**.\n".into()), false), (Answer::Status(400, "refused".into()), true)]
    {
        let (home, _mock) = flushing(15, answer);
        let run = chat(&home, &[], &["Go on."]).ok();
        assert_eq!(run.stderr.contains("the memory flush failed"), warns);
        assert_eq!((notes(&home), triggers(&home)), (vec![], vec!["threshold".into()]));
    }
}

#[test]
fn its_model_is_exact_and_its_prompts_are_the_operators() {
    let (home, mock) = flushing(4, Answer::Status(401, "no".into()));
    home.set("agents.defaults.model", json!({ "primary": "mock/m", "fallbacks": ["mock/spare"] }));
    home.compaction("memoryFlush", json!({ "model": "mock/scribe", "prompt": "My task.", "systemPrompt": "My role." }));
    chat(&home, &[], &["/compact"]).ok();
    let requests = mock.requests();
    assert_eq!(Vec::from_iter(requests.iter().map(|request| request.model())), ["scribe", "m"]);
    assert!(requests[0].prompt().starts_with("My role.") && requests[0].prompt().ends_with("My task."));
}

#[test]
fn a_large_file_forces_it_and_enabled_switches_it_off() {
    for (settings, expected) in
        [(json!({ "forceFlushTranscriptBytes": "4kb" }), "FttS"), (json!({ "enabled": false }), "ttS")]
    {
        let (home, mock) = flushing(4, Answer::Text("- A fact.".into()));
        chat(home.compaction("memoryFlush", settings), &[], &["One.", "Two.", "/compact"]).ok();
        assert_eq!(order(&mock), expected);
    }
}

#[test]
fn the_chosen_sections_of_agents_md_reach_every_turn() {
    let agents = "# Agent\r\n## red lines\r\nNo deploys.\r\n```\r\n## Style\r\n```\r\n### Fridays\r\nNone at all.\r\n## Style\r\nBe brief.\r\n";
    let cases = [(Value::Null, [true, true, false]), (json!(["Style"]), [false, false, true]), (json!([]), [false; 3])];
    for (sections, expected) in cases {
        let (home, mock) = flushing(15, Answer::Text("NO_REPLY".into()));
        home.compaction("postCompactionSections", sections).write(".recap/workspace/AGENTS.md", agents);
        chat(&home, &[], &["Go on.", "/new", "Hello."]).ok();
        let has = |request: &model::Request| {
            ["No deploys.", "None at all.", "Be brief."].map(|rule| request.prompt().contains(rule))
        };
        assert_eq!(Vec::from_iter(turn_requests(&mock).iter().map(has)), [expected; 2]);
    }
}

#[test]
fn a_manual_compaction_that_gains_nothing_does_not_use_up_the_flush() {
    let (home, mock) = flushing(0, Answer::Text("NO_REPLY".into()));
    let short = [user("Hi."), assistant("Hello.")];
    home.compaction("provider", "extractive").write(SESSION, transcript(&short));
    assert_has(&chat(&home, &[], &["/compact", "/compact"]).ok().stdout, &["Nothing to gain"]);
    home.say(&turns(1..=15));
    chat(&home, &[], &["Go on."]).ok();
    assert_eq!(order(&mock), "FFt");
}
