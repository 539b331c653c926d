//! `recap eval` with probes, and with a model that writes, answers and grades them.

use crate::eval::recording;
use crate::support::*;

fn probes() -> Value {
    json!([
        { "question": "What is <b>banned</b>?", "answer": "Touching migrations.", "evidence": [["never  touch `applied`"]] },
        { "question": "What is mended, and who pays?", "answer": "The totals; the bank.", "evidence": [["ledger totals"], ["the bank"]] },
    ])
}

fn home_with(set: Value) -> Home {
    let home = Home::with(&recording());
    home.write("sets/probes.json", format!("// My set.\r\n{set:#}\r\n"));
    home
}

fn kept(report: &Value) -> [f64; 3] {
    [&report["summarizers"][0], &report["baselines"][0], &report["baselines"][1]].map(|it| it["kept"].as_f64().unwrap())
}

/// Writes `probes`, finds the rule only where a summary has it, and grades by that.
fn examiner() -> MockModel {
    MockModel::start(|request| {
        let prompt = request.prompt();
        let answer = match (prompt.contains("<items>"), prompt.contains("<summary>")) {
            (true, _) => json!([f64::from(prompt.contains("No migrations.")), 0.5]),
            (_, true) => {
                json!([if prompt.contains("Never touch") { "No migrations." } else { "Unknown." }, "The totals."])
            }
            _ => probes(),
        };
        Answer::Text(format!("```json\n{answer}\n```"))
    })
}

#[test]
fn a_set_is_scored_by_its_phrases_and_the_page_shows_what_failed() {
    let home = home_with(
        json!([{ "name": "ledger", "file": "../session.jsonl", "absent": ["foxes"], "absnt": [], "probes": probes() }]),
    );
    for options in [&["--html", "page.html"][..], &["--chars", "2000", "--steps", "4"]] {
        let run = home.run(&[&["eval", "--json", "--probes", "sets/probes.json"], options].concat());
        assert_has(
            &run.stderr,
            &["extractive holds \"foxes\", which must be absent", "absnt in ledger is not a known key"],
        );
        let report = run.json();
        assert_eq!(kept(&report)[..2], [0.75, 0.0]);
        let result = &report["cases"][0]["results"][0];
        assert_eq!(result["failedProbes"][0]["question"], "What is mended, and who pays?");
        assert!(options.len() == 2 || text(&result["summary"]).len() <= 2000);
    }
    assert_has(&home.read("page.html"), &["who pays?", "The totals; the bank.", "What is &lt;b&gt;banned"]);
}

#[test]
fn a_bad_set_is_refused_with_the_cause() {
    let set = |field: &str, value: Value| {
        let mut case = json!({ "name": "ledger", "file": "../session.jsonl", "probes": probes() });
        case[field] = value;
        json!([case])
    };
    let cases = [
        (json!({}), "A probe set is a list"),
        (set("probes", json!([{ "question": "Why?" }])), "answer"),
        (set("probes", json!([])), "has no probes"),
        (set("probes", json!([{ "question": "Why?", "answer": "So." }])), "pass --judge"),
        (set("file", "gone.jsonl".into()), "gone.jsonl"),
        (set("stretch", 1.into()), "more than the 0 compactions"),
        (set("messages", 999.into()), "more than the 65 messages"),
    ];
    for (set, cause) in cases {
        assert_has(&home_with(set).run(&["eval", "--probes", "sets/probes.json"]).failed(), &[cause]);
    }
}

#[test]
fn nothing_is_sent_before_the_cost_is_accepted() {
    let (home, mock) = (Home::with(&recording()), examiner());
    let said = home.model(&mock, 100_000).run(&["eval", SESSION, "--write-probes", "mine.json", "--judge"]).failed();
    assert_has(&said, &["sends mock/m 7 requests with about", "Pass --yes"]);
    assert!(mock.requests().is_empty() && !home.path("mine.json").exists());
}

#[test]
fn the_model_writes_answers_and_grades_each_with_no_more_than_it_may_see() {
    let key = format!("sk-{}", "4f9a".repeat(6));
    let (home, mock) = (Home::with(&[recording(), vec![user(format!("Use {key}"))]].concat()), examiner());
    let write = ["eval", SESSION, "--write-probes", "mine.json", "--judge", "--yes", "--json"];
    let report = home.model(&mock, 100_000).run(&write).json();
    assert_eq!(kept(&report), [0.75, 0.25, 0.75]);
    assert_eq!(report["cases"][0]["baselines"][0]["failedProbes"][0]["given"], "Unknown.");

    let prompts: Vec<_> = mock.requests().iter().map(|request| request.prompt()).collect();
    assert_eq!(prompts.len(), 7);
    assert_lacks(&prompts.concat(), &[&key]);
    assert_lacks(&prompts[0], &["<summary>"]);
    for reading in prompts[1..].chunks(2) {
        assert_lacks(&reading[0], &["Touching migrations.", "<conversation>"]);
        assert_lacks(&reading[1], &["extractive", "no summarizer", "foxes"]);
    }

    // The phrase that the model made up is gone from the set.
    assert_eq!(kept(&home.run(&["eval", "--probes", "mine.json", "--json"]).json())[0], 1.0);
    assert_has(&home.run(&write).failed(), &["mine.json exists"]);
    assert_eq!(mock.requests().len(), 7);
}

#[test]
fn a_model_that_cannot_keep_to_the_form_is_named() {
    let (home, mock) = (Home::with(&recording()), MockModel::saying("Here are some thoughts."));
    let said = home.model(&mock, 100_000).run(&["eval", SESSION, "--write-probes", "mine.json", "--yes"]).failed();
    assert_has(&said, &["mock/m did not answer with the list", "some thoughts"]);
}
