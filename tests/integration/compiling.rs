//! Compiling and loading are a plugin's own cost.

use recap::{CompactOptions, Recap};

use crate::support::server::json_answer;
use crate::support::*;

fn span(provider: &str) -> Value {
    json!({ "messages": turns(1..=300), "provider": provider })
}

#[test]
fn a_slow_compile_delays_neither_another_provider_nor_its_own_fallback() {
    let (home, mock) = (Home::new(), MockModel::saying("The model's summary."));
    home.model(&mock, 1_000_000).unguarded().actor("say Mine.").install("slow", slow_to_compile(0, ENDLESS));
    let mut server = Server::start(&home, &["--verbose"]);
    let _waiting = server.begin("POST /v1/summarize", &span("slow").to_string());
    server.running.wait_for(&["loading slow"]);

    let mut hurried = span("slow");
    hurried["timeoutMs"] = 30_000.into();
    let (_, answer) = server.post("/v1/summarize", &hurried);
    assert_eq!(
        (&answer["summarizer"], &answer["fallback"]["kind"]),
        (&json!("builtin"), &json!("timeout")),
        "{answer}"
    );
    // Asked last, when the compile is well under way.
    assert_eq!(server.post("/v1/summarize", &span("actor")).1["summarizer"], "actor");
}

#[test]
fn a_newer_save_cancels_the_compile_of_the_one_before() {
    let home = Home::new();
    let mut server = Server::start(home.actor(""), &["--verbose"]);
    let summary =
        |server: &Server| server.post("/v1/summarize", &json!({ "messages": turns(1..=3) })).1["summary"].take();
    assert_has(text(&summary(&server)), &["build-0000"]);
    for save in 1..=10 {
        home.install("actor", slow_to_compile(save, ENDLESS));
        server.running.wait_for(&["compiling actor"]);
    }
    assert_has(text(&summary(&server)), &["build-0000"]);
    home.install("actor", actor_build(11));
    server.running.wait_for(&["reloaded actor"]);
    assert_has(text(&summary(&server)), &["build-0011"]);
}

#[test]
fn compiling_has_a_limit_of_time() {
    let home = Home::with(&turns(1..=3));
    home.actor("").set("recap.limits.compileSeconds", 1).install("actor", slow_to_compile(0, ENDLESS));
    assert_has(&home.refusal(&[]), &["compiling it took over 1s", "limits.compileSeconds"]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux enforces the limit")]
fn compiling_has_a_limit_of_memory() {
    let home = Home::with(&turns(1..=3));
    home.actor("")
        .set("recap.plugins.actor.limits.compileMemory", "32mb")
        .install("actor", slow_to_compile(0, ENDLESS));
    assert_has(&home.refusal(&[]), &["memory limit of 32.00 MiB", "limits.compileMemory"]);
    home.summary(&["--provider", "extractive"]);
}

#[tokio::test]
async fn a_program_that_embeds_recap_compiles_within_the_limit_too() {
    let home = Home::with(&turns(1..=3));
    home.actor("").set("recap.plugins.actor.limits.compileSeconds", 0.01).install("actor", slow_to_compile(0, 2));
    let (recap, mut options) = (Recap::new(home.source()).unwrap(), CompactOptions::default());
    assert_has(&recap.compact(home.path(SESSION), &options).await.unwrap_err().to_string(), &["compileSeconds"]);
    options.provider = Some("extractive".into());
    assert!(recap.compact(home.path(SESSION), &options).await.unwrap().compacted);
}

#[test]
fn callers_of_a_provider_that_hangs_in_info_share_one_wait() {
    let home = Home::new();
    home.set("recap.limits.timeoutSeconds", 5).install("hung", actor_named("spin"));
    let server = Server::start(&home, &[]);
    // One after the other, the last would wait for 100 s and run into its own timeout.
    let request = json!({ "messages": turns(1..=3), "provider": "hung", "fallback": false, "timeoutMs": 60_000 });
    let callers: Vec<_> = (0..20).map(|_| server.begin("POST /v1/summarize", &request.to_string())).collect();
    for caller in callers {
        assert_has(text(&json_answer(caller).1["error"]["message"]), &["its time limit of 5s"]);
    }
}

#[test]
fn damaged_machine_code_is_compiled_again() {
    let home = Home::with(&turns(1..=3));
    home.actor("say Mine.");
    let compact =
        || home.command(&["compact", SESSION, "--dry-run"]).env("XDG_CACHE_HOME", home.path("cache")).finish();
    compact().ok();
    let file = std::fs::read_dir(home.path("cache/recap/machine-code")).unwrap().next().unwrap().unwrap().path();
    let damages: [fn(&mut Vec<u8>); 4] =
        [|code| code[0] ^= 1, |code| code[20_000] ^= 8, |code| code.truncate(9000), |code| code.push(0)];
    for damage in damages {
        let mut code = std::fs::read(&file).unwrap();
        damage(&mut code);
        std::fs::write(&file, code).unwrap();
        let run = compact().ok();
        assert_has(&(run.stdout + &run.stderr), &["Mine.", "is damaged, so its plugin is compiled again"]);
    }
    assert_lacks(&compact().ok().stderr, &["damaged"]);
}
