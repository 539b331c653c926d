//! Floors under what the bundled providers keep of real conversations, and a ceiling on what that costs.

use super::{TRANSCRIPTS, path};
use crate::support::*;

#[test]
#[ignore = "needs the corpus: tests/run --all"]
fn extractive_keeps_the_facts_that_the_probes_ask_for() {
    let floors = [
        ("coding", "16000", "1", 0.95),
        ("coding", "8000", "1", 0.85),
        ("coding", "16000", "4", 0.95),
        ("chat", "8000", "1", 0.91),
        ("chat", "8000", "4", 0.90),
    ];
    for (set, chars, steps, floor) in floors {
        let args = ["eval", "--json", "--chars", chars, "--steps", steps, "--probes"];
        let report = Home::new().command(&args).arg(path(&format!("probes/{set}.json"))).finish().json();
        let kept = report["summarizers"][0]["kept"].as_f64().unwrap();
        println!("{set} in {chars} characters and {steps} steps: {kept:.3}");
        assert!(kept >= floor, "{set} in {chars} characters and {steps} steps: {kept:.3}");
        assert!(report["cases"].as_array().unwrap().iter().all(|case| case["results"][0]["unwanted"] == json!([])));
    }
}

#[test]
#[ignore = "needs the corpus: tests/run --all"]
fn a_wrapper_keeps_what_extractive_does_over_four_compactions() {
    let wrapper = r"import { providers } from 'recap';
        export async function summarize({ messages, maxChars }) {
          const section = `\n\n## Size\n${messages.length} messages were summarized this time.`;
          return (await providers.summarize('extractive', { maxChars: maxChars - section.length })) + section;
        }";
    for (set, chars) in [("coding", "16000"), ("coding", "8000"), ("chat", "8000")] {
        let home = Home::new();
        let args = ["eval", "--chars", chars, "--steps", "4", "--provider", "wrapper", "--no-worse-than", "extractive"];
        let mut eval = home.script("wrapper.js", wrapper).command(&args);
        let table = eval.arg("--probes").arg(path(&format!("probes/{set}.json"))).finish().ok().stdout;
        println!("{set} in {chars} characters:\n{table}");
        assert_has(&table, &["\nwrapper ", "\nextractive "]);
    }
}

#[test]
#[ignore = "needs the corpus: tests/run --all"]
fn extractive_passes_the_gates_that_a_fixed_line_fails() {
    let files = TRANSCRIPTS.map(|(name, _)| path(&format!("transcripts/{name}.jsonl")));
    let eval = |args: &[&str]| Home::new().actor("say x").command(args).args(&files[..4]).finish();
    eval(&["eval", "--provider", "extractive", "--min-gain", "0.1", "--min-recall", "0.7"]).ok();
    assert_has(&eval(&["eval", "--provider", "actor", "--min-gain", "0.1"]).failed(), &["with no summarizer"]);
}

#[test]
#[ignore = "needs the corpus: tests/run --all"]
fn kept_orders_a_providers_variants_as_the_probes_do() {
    let (home, mut args) = (Home::new(), vec!["eval", "--json", "--provider", "extractive"]);
    let source = std::fs::read_to_string(repo("tests/scripts/variants.js")).unwrap();
    for id in ["words", "nothing", "small", "last", "everything", "talk"] {
        home.script(&format!("{id}.js"), format!("{source}export const summarize = {id};"));
        args.extend(["--provider", id]);
    }
    let order = |command: &mut std::process::Command| {
        let mut rows = command.finish().json()["summarizers"].as_array().unwrap().clone();
        rows.sort_by(|a, b| a["kept"].as_f64().partial_cmp(&b["kept"].as_f64()).unwrap());
        Vec::from_iter(rows.iter().map(|row| row["id"].clone()))
    };
    let files = TRANSCRIPTS.map(|(name, _)| path(&format!("transcripts/{name}.jsonl")));
    let by_probes = order(home.command(&args).arg("--probes").arg(path("probes/coding.json")));
    assert_eq!(by_probes.len(), 7);
    assert_eq!(order(home.command(&args).args(&files[..3])), by_probes);
}

#[test]
#[ignore = "needs the corpus: tests/run --all"]
fn hybrid_sends_an_eighth_of_the_built_in_summarizers_tokens() {
    let sent = |provider: &str| {
        let mock = MockModel::saying("The story.");
        let home = Home::new();
        home.model(&mock, 200_000).unguarded();
        let args = ["eval", "--json", "--provider", provider, "--probes"];
        let report = home.command(&args).arg(path("probes/coding.json")).finish().json();
        assert_eq!(report["summarizers"][0]["failures"], 0);
        mock.requests().iter().map(|request| request.prompt_tokens()).sum::<usize>()
    };
    let (hybrid, builtin) = (sent("hybrid"), sent("builtin"));
    println!("hybrid {hybrid}, builtin {builtin}");
    assert!(8 * hybrid <= builtin, "hybrid {hybrid}, builtin {builtin}");
}
