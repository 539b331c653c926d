//! `recap eval`.

use crate::support::*;

const MARKUP: &str = "<script>alert(1)</script><img src=x>";

/// A run that meets ten names early on, and uses them at its end.
pub fn recording() -> Vec<Value> {
    let names = (0..10).map(|number| format!("postEntry{number}()")).collect::<Vec<_>>().join("\n");
    let start = vec![user(format!("Mend the ledger totals {MARKUP}. Never touch applied migrations."))];
    let edit = |text: &str| tool("edit", json!({ "path": "src/ledger.rs", "newText": text }), "ok");
    [start, edit(&names), turns(1..=30), edit(&names)].concat()
}

fn scores(home: &Home, args: &[&str]) -> Vec<Value> {
    home.run(&[&["eval", "--json"], args].concat()).json()["summarizers"].as_array().unwrap().clone()
}

#[test]
fn summarizers_are_told_apart_by_what_they_keep() {
    let home = Home::with(&recording());
    let before = home.read(SESSION);
    let [good, empty] =
        &scores(home.actor("say Nothing."), &[SESSION, "--provider", "extractive", "--provider", "actor"])[..]
    else {
        panic!()
    };
    let measures = |score: &Value| ["recall", "rules", "files", "drift"].map(|name| score[name].as_f64().unwrap());
    assert_eq!((measures(good), measures(empty)), ([1.0, 1.0, 1.0, 0.0], [1.0, 0.0, 1.0, 0.0]));
    assert!(good["requests"].as_f64() > empty["requests"].as_f64() && good["chars"].as_f64() > empty["chars"].as_f64());

    home.compaction("identifierPolicy", "off");
    let result = &home.run(&["eval", SESSION, "--json", "--provider", "actor"]).json()["cases"][0]["results"][0];
    assert_eq!((result["recall"].as_f64().unwrap() < 0.1, &result["missed"][0]), (true, &json!("postEntry0")));
    assert_eq!(home.read(SESSION), before);
}

#[test]
fn a_provider_that_forgets_its_previous_summary_drifts() {
    let (home, mock) = (
        Home::with(&recording()),
        MockModel::start(|request| {
            Answer::Text(
                if request.prompt().contains("[User] Mend") { "Never touch applied migrations." } else { "Foxes." }
                    .into(),
            )
        }),
    );
    let score = &scores(home.model(&mock, 100_000).unguarded(), &[SESSION, "--provider", "builtin"])[0];
    assert!(score["drift"].as_f64().unwrap() > 0.0 && number(&score["modelTokens"]) == 5 * 18, "{score}");
}

#[test]
fn no_model_is_called_unless_its_summarizer_is_named() {
    let (home, mock) = (Home::with(&recording()), MockModel::saying("A story."));
    home.model(&mock, 100_000).compaction("provider", "hybrid");
    assert_has(&home.run(&["eval", SESSION]).ok().stderr, &["only with --provider hybrid"]);
    assert_eq!(scores(home.actor("panic"), &[SESSION, "--provider", "actor"])[0]["failures"], 1);
    assert!(mock.requests().is_empty());
    assert_has(
        &Home::with(&recording()).run(&["eval", SESSION, "--provider", "builtin"]).ok().stderr,
        &["no model is configured"],
    );
}

#[test]
fn the_threshold_sets_the_exit_code() {
    let home = Home::with(&recording());
    let run = |provider| home.run(&["eval", SESSION, "--provider", provider, "--min-recall", "0.8"]);
    assert_has(&run("extractive").ok().stdout, &["Recall", "extractive", "(no summarizer)", "(plain dialogue)"]);
    home.actor("say Nothing.").compaction("identifierPolicy", "off");
    assert_has(&run("actor").failed(), &["under 0.8"]);
    home.write(SESSION, transcript(&turns(1..=30)));
    assert_has(&run("extractive").failed(), &["cannot be checked"]);
    home.write(SESSION, transcript(&turns(1..=1)));
    assert_has(&run("extractive").failed(), &["too short"]);
}

#[test]
fn a_provider_that_says_nothing_passes_on_recall_but_gains_nothing() {
    let home = Home::with(&recording());
    home.actor("say x");
    let run = |provider, gate, minimum| home.run(&["eval", SESSION, "--json", "--provider", provider, gate, minimum]);
    let report = run("actor", "--min-recall", "0.9").json();
    let [actor, host, dialogue] = [&report["summarizers"][0], &report["baselines"][0], &report["baselines"][1]];
    assert_eq!([&host["id"], &dialogue["id"]], ["(no summarizer)", "(plain dialogue)"]);
    assert_eq!([&actor["kept"], &actor["recall"]], [&host["kept"], &host["recall"]]);
    assert!(dialogue["rules"] == 1.0 && dialogue["recall"] == 0.0 && host["rules"] == 0.0, "{report}");
    assert_has(&run("actor", "--min-gain", "0.01").failed(), &["gains 0.000 over what recap keeps with no summarizer"]);
    assert_eq!(run("actor", "--min-gain", "0").code, Some(2));
    run("extractive", "--min-gain", "0.02").ok();
}

#[test]
fn the_page_shows_a_databases_markup_as_text_and_overwrites_no_transcript() {
    let home = Home::with(&recording());
    let _gateway = crate::database::store(&home, &recording());
    home.run(&["eval", crate::database::DATABASE, "--session", "agent:main:main", "--html", "page.html"]).ok();
    assert_has(&home.read("page.html"), &["&lt;script&gt;alert(1)", "<mark>postEntry3</mark>", "<circle"]);
    assert_lacks(&home.read("page.html"), &["<script", "<img"]);
    assert_has(&home.run(&["eval", SESSION, "--html", SESSION]).failed(), &["no earlier page"]);
}

#[test]
fn a_provider_that_keeps_openings_behind_a_ban_gains_nothing() {
    let home = Home::new();
    let opening = r#"({ text }) => `Do NOT: ${text.split(/\s+/).slice(0, 12).join(" ")}`"#;
    let script = format!(r#"export const summarize = ({{ messages }}) => messages.map({opening}).join("\n");"#);
    home.write(".recap/plugins/openings.js", script);
    let sample = repo("examples/longer-session.jsonl");
    let eval = |id| home.run(&["eval", sample.to_str().unwrap(), "--provider", id, "--min-gain", "0.1"]);
    assert_has(&eval("openings").failed(), &["under 0.1"]);
    eval("extractive").ok();
}

#[test]
fn a_folder_is_searched_and_the_agents_own_summary_is_a_baseline_at_its_own_place() {
    let summary = "Never touch applied migrations. It is in postEntry3.";
    let compaction = json!({ "type": "compaction", "summary": summary, "firstKeptEntryId": "e20", "tokensBefore": 9 });
    let (home, recorded) = (Home::new(), recording());
    home.write("runs/deep/own.jsonl", transcript(&[&recorded[..23], &[compaction], &recorded[23..]].concat()));
    home.write("runs/broken.jsonl", "not a transcript");
    home.write("runs/notes.txt", "not one either");
    let run = home.run(&["eval", "runs", "--json"]);
    assert_has(&run.stderr, &["skipped", "broken.jsonl"]);
    assert_lacks(&run.stderr, &["notes.txt"]);
    let report = run.json();
    let ([case], own) = (&report["cases"].as_array().unwrap()[..], &report["baselines"][2]) else { panic!("{report}") };
    assert_eq!(
        (text(&own["id"]), &own["rules"], text(&case["baselines"][2]["summary"])),
        ("(OpenClaw's own)", &json!(1.0), summary)
    );
    assert_has(text(&case["results"][0]["summary"]), &["@a8"]);
    assert_lacks(text(&case["results"][0]["summary"]), &["@u9"]);

    home.write("runs/plain.jsonl", transcript(&recorded));
    let table = home.run(&["eval", "runs"]).ok().stdout;
    let (all, own) = table.split_once("At the 1 place where OpenClaw compacted:").unwrap();
    assert!(!all.contains("OpenClaw's own") && own.contains("OpenClaw's own"), "{table}");
    assert_has(&home.run(&["eval", "runs", "rnus"]).failed(), &["no file or folder rnus"]);
}
