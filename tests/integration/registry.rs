//! Finding plugins by id.

use recap::{CompactOptions, Recap};

use crate::support::*;

#[test]
fn bad_files_are_named_and_the_others_work() {
    let home = Home::with(&turns(1..=4));
    home.actor("say Mine.");
    home.write(".recap/plugins/build.sh", "#!/bin/sh");
    home.install("empty", "");
    home.install("text", "hello");
    home.install("core", wat::parse_str("(module)").unwrap());
    home.install(
        "other",
        wat::parse_str(r#"(component (instance $i) (export "other:thing/api" (instance $i)))"#).unwrap(),
    );
    home.install(
        "newer",
        wat::parse_str(
            r#"(component (instance $i) (export "recap:compaction/compaction-provider@2.0.0" (instance $i)))"#,
        )
        .unwrap(),
    );
    home.install(
        "hollow",
        wat::parse_str(
            r#"(component (instance $i) (export "recap:compaction/compaction-provider@1.0.0" (instance $i)))"#,
        )
        .unwrap(),
    );
    home.install("extractive", guest("actor"));
    home.install("builtin", guest("actor"));

    assert_has(
        &home.run(&["plugin", "list"]).ok().stdout,
        &[
            "actor *",
            "needs llm",
            "build.sh: it is ignored",
            "empty: the file is empty",
            "text: it is not WebAssembly",
            "core: it is a core WebAssembly module",
            "other: it exports other:thing/api",
            "newer: it uses recap:compaction/compaction-provider@2.0.0",
            "hollow: its exports differ",
            "extractive: its id is reserved",
            "builtin: its id is reserved",
        ],
    );
    assert_has(&home.summary(&["--provider", "extractive", "--dry-run"]), &["## The conversation so far"]);
    let run = home.run(&["compact", SESSION, "--json"]);
    assert_eq!(run.stderr.matches("warning").count(), 0);
    assert_eq!(run.json()["summarizer"], "actor");
}

#[test]
fn one_id_in_two_folders_is_an_error_that_names_both() {
    let home = Home::with(&turns(1..=4));
    home.write("a/twin.wasm", guest("actor"));
    home.write("b/twin.wasm", guest("actor"));
    assert_has(
        &home.refusal(&["--provider", "twin", "--plugins", "a", "--plugins", "b"]),
        &["a/twin.wasm", "b/twin.wasm"],
    );
    assert_eq!(home.compact(&["--provider", "twin", "--plugins", "a", "--plugins", "./a"])["summarizer"], "twin");
}

#[test]
fn a_pin_is_enforced_and_a_mismatch_shows_both_hashes() {
    let home = Home::with(&turns(1..=4));
    let listed = home.actor("say Mine.").listed("actor");
    let digest = text(&listed["sha256"]);
    home.set("recap.plugins.actor.sha256", digest).summary(&["--dry-run"]);
    home.install("actor", actor_build(1));
    assert_has(&home.refusal(&[]), &["its sha256 is", digest]);
}

#[test]
fn a_pin_holds_for_an_id_that_looks_like_a_comment() {
    let home = Home::with(&turns(1..=4));
    home.set("recap.plugins._mine.sha256", "0".repeat(64)).install("_mine", guest("actor"));
    assert_has(&home.refusal(&["--provider", "_mine"]), &["its sha256 is"]);
}

#[tokio::test]
async fn a_library_user_registers_bytes_under_an_id() {
    let home = Home::with(&turns(1..=4));
    let recap = Recap::new(home.compaction("provider", "mine").source()).unwrap();
    assert_has(&recap.register("extractive", guest("actor")).await.unwrap_err().to_string(), &["reserved"]);
    recap.register("mine", guest("actor")).await.unwrap();
    let report = recap.compact(home.path(SESSION), &CompactOptions::default()).await.unwrap();
    assert_has(&report.summary.unwrap(), &["summary by build-0000"]);
}

#[test]
fn the_bundled_providers_are_as_new_as_their_sources() {
    let checked = std::process::Command::new(repo("scripts/build-bundled")).arg("--check").finish();
    assert_eq!(checked.code, Some(0), "{}", checked.stderr);
}
