//! `recap doctor` names each problem with its fix.

use crate::support::*;

fn doctor(home: &Home, server: &Server) -> std::process::Command {
    home.command(&["doctor", "--url", &server.url()])
}

#[test]
fn a_sound_set_up_passes_with_notes() {
    let (home, mock) = (Home::new(), MockModel::saying("unused"));
    let mut server = Server::start(&home, &[]);
    home.model(&mock, 9000).compaction("provider", "extractive").compaction("memoryFlush.enabled", true);
    let said = doctor(&home, &server).finish().ok().stdout;
    assert_has(
        &said,
        &[
            "extractive summarized a sample",
            "9,000 tokens",
            "takes the token",
            "live conversations",
            "compaction.memoryFlush",
        ],
    );
    assert_lacks(&said, &["warning"]);
    assert!(mock.requests().is_empty());

    server.running.signal(rustix::process::Signal::TERM).end().ok();
    assert_has(&doctor(&home, &server).finish().ok().stdout, &["run `recap serve`"]);
}

#[test]
fn each_problem_comes_with_its_fix() {
    let home = Home::new();
    let server = Server::start(&home, &[]);
    home.actor("ask 1").compaction("keepRecentToken", 5).set("recap.hooks", json!(["gone"])).install("junk", "text");
    let said = doctor(&home, &server).env("RECAP_TOKEN", "another").finish().failed();
    assert_has(
        &said,
        &[
            "Did you mean keepRecentTokens?",
            "junk: it is not WebAssembly",
            "gone is in recap.hooks",
            "allow: { llm: true }",
        ],
    );
    assert_has(&said, &["no model to fall back on", "refuses the token", "2 problems"]);

    home.compaction("model", "openai/gpt-5-mini");
    assert_has(&doctor(&home, &server).finish().failed(), &["Set OPENAI_API_KEY"]);
    home.write(CONFIG, "{ torn");
    assert_has(&doctor(&home, &server).finish().failed(), &["not valid JSON5", "takes the token"]);
}
