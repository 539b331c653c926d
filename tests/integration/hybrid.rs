//! The bundled provider that has the model write the story.

use crate::support::*;

fn work() -> Vec<Value> {
    let read =
        || tool("read", json!({ "path": "src/ledger.rs" }), format!("fn post_entry() {{}} @output {}", filler(600)));
    let failure = failed_tool("bash", json!({ "command": "cargo test" }), "compiling\nerror: the ledger is off by one");
    [vec![user("Mend the ledger. Never touch migrations.")], read(), read(), read(), failure, turns(1..=5)].concat()
}

fn granted(mock: &MockModel, window: usize) -> Home {
    let home = Home::with(&work());
    home.model(mock, window).compaction("provider", "hybrid");
    home
}

#[test]
fn the_model_reads_a_slim_conversation_and_the_facts_stay_exact() {
    let mock = MockModel::start(|request| Answer::Text(format!("## Goal\nStory number {}.", request.number)));
    let home = granted(&mock, 100_000);
    home.summary(&[]);
    let prompt = mock.prompts();
    assert_has(&prompt, &["User: Mend the ledger.", "[tools] `cargo test` failed: error: the ledger is off by one"]);
    assert_lacks(&prompt, &["@output"]);

    home.say(&turns(6..=12));
    let summary = home.summary(&["--focus", "the foxes"]);
    assert_has(&mock.requests()[1].prompt(), &["Story number 0.", "<focus>\nthe foxes"]);
    assert!(body(&summary).starts_with("## Goal\nStory number 1."), "{summary}");
    assert_has(section(&summary, "In their own words"), &["User: ", "Never touch migrations."]);
    assert_has(&summary, &["post_entry", "off by one"]);
    assert_lacks(&summary, &["Story number 0."]);
}

#[test]
fn the_model_gets_one_task_whole_conclusions_and_most_of_the_budget() {
    let mock = MockModel::start(|request| {
        let prompt = request.prompt();
        let room: usize = prompt.split("Use at most ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
        Answer::Text(format!("{} @last", &filler(room)[..room - 6]))
    });
    let home = granted(&mock, 100_000);
    let conclusion = format!("@first {}@middle {}@end", filler(900), filler(900));
    home.say(&[vec![user("Why is it off?"), assistant(&conclusion)], turns(6..=40)].concat());
    let summary = home.summary(&[]);
    assert!(summary.find("@last").unwrap() > 10_000, "{summary}");
    let prompt = mock.prompts();
    assert_has(&prompt, &[&conclusion]);
    assert_eq!(prompt.to_lowercase().matches("headings").count(), 1, "{prompt}");
}

#[test]
fn a_small_window_is_folded_through_even_if_the_server_has_less() {
    let mock = crate::staging::small_server(2500);
    let home = granted(&mock, 4096);
    home.say(&turns(6..=30));
    assert_eq!(home.set("models.providers.mock.maxTokens", 500).compact(&[])["summarizer"], "hybrid");
    let answered: String =
        mock.requests().iter().filter(|it| it.overflow(2500).is_none()).map(|it| it.prompt()).collect();
    assert!((1..=30).all(|number| answered.contains(&format!("@u{number} "))));
}

#[test]
fn an_operator_can_take_its_grant_away() {
    let said = Home::with(&work()).set("recap.plugins.hybrid.allow.llm", false).refusal(&["--provider", "hybrid"]);
    assert_has(&said, &["denied", r#"recap: { plugins: { "hybrid": { allow: { llm: true } } } }"#]);
}
