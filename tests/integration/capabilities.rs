//! What a plugin may ask of the host, and what it is told.

use std::sync::{Arc, Mutex};

use recap::{CompactOptions, Event, Recap};

use crate::support::*;

const KEY: &str = "a-key-that-only-the-host-knows";

fn granted(script: &str, mock: &MockModel) -> Home {
    let home = Home::with(&turns(1..=6));
    home.model(mock, 100_000).set("models.providers.mock.apiKey", KEY).unguarded();
    home.actor(script).set("recap.plugins.actor.allow.llm", true);
    home
}

#[test]
fn a_granted_guest_gets_completions_and_never_the_key() {
    let mock = MockModel::start(|request| Answer::Text(format!("I saw {:?}", request.headers["authorization"])));
    let report = granted("ask 2", &mock).compact(&[]);
    assert_eq!((text(&report["summarizer"]), number(&report["usage"]["calls"])), ("actor", 2));
    assert_has(text(&report["summary"]), &["I saw \"Bearer [redacted]\""]);
    assert_eq!(mock.requests()[0].prompt(), "Be brief.\nA question from the guest");
}

#[test]
fn calls_and_tokens_are_capped() {
    for (limit, allowance, calls) in [("llmCalls", 3, 3), ("llmTokens", 30, 2)] {
        let mock = MockModel::saying("An answer.");
        let report =
            granted("ask 9", &mock).set(&format!("recap.plugins.actor.limits.{limit}"), allowance).compact(&[]);
        assert_has(text(&report["fallback"]["message"]), &[&format!("limits.{limit}")]);
        assert_eq!(mock.prompts().matches("from the guest").count(), calls);
    }
}

#[test]
fn one_allowance_holds_for_the_provider_and_the_fallback_together() {
    for (allowance, is_enough) in [(1000, false), (20_000, true)] {
        let mock = MockModel::saying("An answer.");
        let home = granted("ask 9", &mock);
        home.set("recap.plugins.actor.limits.llmTokens", 30).set("recap.maxModelTokens", allowance);
        match is_enough {
            true => assert_eq!(home.compact(&[])["summarizer"], "builtin"),
            false => assert_has(&home.refusal(&[]), &["limits.llmTokens", "recap.maxModelTokens"]),
        }
        assert!(mock.requests().iter().map(|it| it.prompt_tokens() + it.max_tokens()).sum::<usize>() <= allowance);
    }
}

#[test]
fn waiting_for_the_model_costs_the_guest_no_time_but_nagging_does() {
    let mock = MockModel::start(
        |request| if request.number == 0 { Answer::RetryAfter(3) } else { Answer::Text("Late.".into()) },
    );
    let home = granted("ask 1", &mock);
    home.set("recap.limits.timeoutSeconds", 2);
    assert_eq!(home.compact(&["--dry-run"])["summarizer"], "actor");
    assert_eq!(home.actor("nag").compact(&[])["fallback"]["kind"], "timeout");
}

#[test]
fn hooks_see_counts_the_trigger_and_the_summary_but_not_dry_runs() {
    let home = Home::with(&turns(1..=6));
    home.actor("say Mine.").set("recap.hooks", json!(["observer"])).install("observer", guest("observer"));
    assert_lacks(&home.run(&["compact", SESSION, "--dry-run"]).ok().stderr, &["observer"]);
    let said = home.run(&["compact", SESSION]).ok().stderr;
    assert_has(
        &said,
        &[
            "[observer] Before",
            "Manual",
            "message-count: 12",
            "summary: \"⟦summary by actor⟧\\n",
            "\\nMine.",
            "summarizer: \"actor\"",
        ],
    );
}

#[test]
fn a_hook_that_fails_hangs_or_is_missing_fails_no_compaction() {
    for (id, settings, kind) in
        [("observer", "panic", "trap"), ("observer", "spin", "timeout"), ("gone", "", "unknown-provider")]
    {
        let home = Home::with(&turns(1..=6));
        home.install("observer", guest("observer"));
        let run = home
            .set("recap.hooks", json!([id]))
            .set("recap.plugins.observer.settings", settings)
            .run(&["compact", SESSION, "--json"]);
        assert_has(&run.stderr, &[&format!("the hook of \"{id}\" failed ({kind})")]);
        assert_eq!(run.json()["compacted"], true);
    }
}

#[tokio::test]
async fn library_users_subscribe_to_the_same_events() {
    let home = Home::with(&turns(1..=6));
    let (recap, seen) = (Recap::new(home.source()).unwrap(), Arc::new(Mutex::new(Vec::new())));
    recap.subscribe({
        let seen = seen.clone();
        move |event| match event {
            Event::BeforeCompaction { messages, .. } => seen.lock().unwrap().push(format!("before {messages}")),
            Event::AfterCompaction(report) => seen.lock().unwrap().push(format!("after {:?}", report.summarizer)),
            _ => {}
        }
    });
    recap.compact(home.path(SESSION), &CompactOptions::default()).await.unwrap();
    assert_eq!(*seen.lock().unwrap(), ["before 12", "after Some(\"extractive\")"]);
}

#[test]
fn a_plugin_compiled_against_each_released_wit_still_works() {
    let released: Vec<_> =
        std::fs::read_dir(repo("tests/compat")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!released.is_empty());
    for component in released.iter().map(|path| std::fs::read(path).unwrap()).chain([guest("everything")]) {
        let mock = MockModel::saying("An answer.");
        let home = granted("", &mock);
        home.install("actor", component);
        let run = home.run(&["compact", SESSION]).ok();
        assert_has(&run.stdout, &["12 messages: An answer."]);
        assert_has(&run.stderr, &["before 12 messages", "after actor"]);
    }
}

#[test]
fn a_component_keeps_state_between_compactions_and_between_parts() {
    let home = Home::with(&turns(1..=6));
    home.actor("count").install("actor", guest("courier"));
    assert_eq!(body(&home.summary(&[])), "marks: I.");
    home.set("recap.plugins.actor.limits.memory", "4mb").say(&turns(7..=60));
    assert_eq!(body(&home.summary(&[])), "marks: III.");
}

#[test]
fn a_components_batch_runs_together_within_the_one_allowance() {
    let meet = meeting_of(4);
    let mock = MockModel::start(move |request| {
        meet();
        Answer::Text(request.prompt().trim().replace('q', "a"))
    });
    let home = granted("batch 6", &mock);
    home.set("recap.limits.llmCalls", 5).install("actor", guest("courier"));
    assert_has(
        &home.summary(&["--dry-run"]),
        &[r#"[Ok("a0"), Ok("a1"), Ok("a2"), Ok("a3"), Ok("a4"), Err("#, "limits.llmCalls"],
    );
    assert_eq!(mock.requests().len(), 5);
    home.set("recap.plugins.actor.settings", "batch 2000");
    assert_has(text(&home.compact(&[])["fallback"]["message"]), &["a batch may have 1024 prompts"]);
}
