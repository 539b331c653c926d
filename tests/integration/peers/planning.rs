//! Real pi, interactive Claude Code and opencode follow a planner.

use std::time::Duration;

use crate::support::upstream::{asks_for_summary, extends, is_recaps_prompt};
use crate::support::*;

/// The requests of pi and Claude Code for their own summaries have one of these.
const OWN_PROMPTS: [&str; 2] = ["summarization assistant", "create a detailed summary"];
const STUB_ALL: &str = "export function plan({ messages, isCacheWarm }) {
  if (!isCacheWarm) return { stubs: messages.map((_, index) => index) };
}";

/// The cache lasts an hour, until a test shortens that in the place of a long pause.
fn planning(mut client: Client, planner: &str) -> Client {
    client.home.write(".recap/plugins/stubber.js", STUB_ALL);
    client.home.write("notes.txt", format!("@top\n{}\n@bottom", filler(4000).replace(". ", ".\n")));
    client.home.compaction("provider", "extractive").set("recap.archive.enabled", true);
    client.home.set("recap.cacheSeconds", 3600);
    client.set("recap.planner", planner);
    client
}

fn pause(client: &mut Client) {
    client.set("recap.cacheSeconds", 1);
    std::thread::sleep(Duration::from_millis(1100));
}

/// Claude Code acts in the pause, and the others before the next request.
fn pause_until_it_acts(client: &mut Client, tool: &str) {
    pause(client);
    wait_until("it has acted", || tool != "Bash" || !history(client).is_empty());
}

fn history(client: &Client) -> Vec<Value> {
    client.home.run(&["history", "--json"]).json()["compactions"].as_array().unwrap().clone()
}

fn steps(client: &Client) -> Vec<Value> {
    client.model.accepted().into_iter().filter(|request| !asks_for_summary(request)).collect()
}

fn assert_no_model_summarized(client: &Client) {
    for hit in client.model.service.hits() {
        assert!(!is_recaps_prompt(&hit));
        assert_lacks(&hit.body, &OWN_PROMPTS);
    }
}

fn read_notes(client: &Client, tool: &str, count: usize) {
    for step in 0..count {
        client.model.call(tool, json!({ "command": format!("cat notes.txt # {step}"), "description": "A step" }));
    }
}

/// `say` returns once the agent has the reply to its words.
fn assert_compacts_after_a_pause(client: &mut Client, tool: &str, mut say: impl FnMut(&Client, &str)) {
    read_notes(client, tool, 6);
    say(client, "@u1 Read the notes.");
    say(client, "@u2 Go on.");
    assert_eq!(history(client).len(), 0);
    assert_lacks(&steps(client).last().unwrap().to_string(), &["⟦summary"]);

    pause_until_it_acts(client, tool);
    let before = steps(client).len();
    say(client, "@u3 And now?");
    let first = steps(client)[before].to_string();
    let (summary, tail) = first.split_once("⟦end ").expect("the first request after the pause has a summary");
    assert_has(summary, &["⟦summary by extractive⟧", "@u1"]);
    assert_has(tail, &["@bottom", "@u2", "@u3"]);
    assert!(tail.matches("@top").count() < 4, "{tail}");

    client.set("recap.cacheSeconds", 3600);
    say(client, "@u4 And then?");
    let [.., third, fourth] = &steps(client)[..] else { panic!() };
    assert!(extends(third, fourth));
    let [record] = &history(client)[..] else { panic!("{:?}", history(client)) };
    let planned = &record["planned"];
    assert_eq!(
        json!([record["trigger"], planned["planner"], planned["isCacheWarm"]]),
        json!(["planner", "cache-aware", false])
    );
    assert_no_model_summarized(client);
}

fn assert_stubs_after_a_pause(client: &mut Client, mut say: impl FnMut(&Client, &str)) {
    read_notes(client, "bash", 2);
    say(client, "@u1 Read the notes.");
    pause(client);
    let before = steps(client).len();
    say(client, "@u2 Go on.");
    client.set("recap.cacheSeconds", 3600);
    say(client, "@u3 And now?");

    let [first, second] = &steps(client)[before..] else { panic!() };
    assert!(extends(first, second), "{first}\n{second}");
    let sent = first.to_string();
    assert_eq!((sent.matches("This old tool result was cleared").count(), sent.matches("@bottom").count()), (2, 0));
    assert_has(&sent, &["@u1", "@u2", "cat notes.txt # 1"]);
    let handle = &sent[sent.find("handle recap:").unwrap() + 7..][..38];
    assert_has(&client.home.run(&["recall", handle, "bottom"]).ok().stdout, &["@bottom"]);
    assert_eq!(history(client)[0]["resultsStubbed"], 2);
}

/// Types into the terminal once Claude Code is idle.
fn on_terminal(client: &Client, flags: &str) -> impl FnMut(&Client, &str) + use<> {
    let mut claude = claude_on_terminal(client, &format!("--allowedTools Bash {flags}"));
    claude.wait_for(&["❯"]);
    move |client, words| {
        claude.type_keys(words).wait_for(&[words.split(' ').next().unwrap()]);
        claude.type_keys("\r");
        let turns_ended = || {
            let projects = std::fs::read_dir(client.home.path(".claude/projects")).into_iter().flatten();
            let files = projects.flat_map(|project| std::fs::read_dir(project.unwrap().path()).unwrap());
            let stored = String::from_iter(files.flat_map(|file| std::fs::read_to_string(file.unwrap().path())));
            stored.split_once(words).is_some_and(|(_, later)| later.contains("turn_duration"))
        };
        wait_until("the turn has ended", turns_ended);
    }
}

#[test]
#[ignore = "needs pi: tests/run --all"]
fn pi_compacts_once_after_a_pause_and_not_without() {
    let mut client = planning(Client::without_bridge(), "cache-aware");
    let mut pi = Pi::start_keeping(&client, 20_000);
    assert_compacts_after_a_pause(&mut client, "bash", |_, words| drop(pi.say(words)));
}

#[test]
#[ignore = "needs Claude Code: tests/run --all"]
fn interactive_claude_code_compacts_once_after_a_pause_and_not_without() {
    let mut client = planning(Client::set_up("claude-code"), "cache-aware");
    let say = on_terminal(&client, "");
    assert_compacts_after_a_pause(&mut client, "Bash", say);
}

#[test]
#[ignore = "needs pi: tests/run --all"]
fn pi_compacts_in_the_middle_of_a_long_run() {
    let client = planning(Client::without_bridge(), "cache-aware");
    read_notes(&client, "bash", 20);
    Pi::start_keeping(&client, 20_000).say("@u1 Read the notes.");
    let (steps, records) = (steps(&client), history(&client));
    assert_eq!(steps.len(), 21);
    assert!(
        !records.is_empty() && records.iter().all(|record| record["planned"]["isCacheWarm"] == true),
        "{records:?}"
    );
    assert_eq!(steps.windows(2).filter(|pair| !extends(&pair[0], &pair[1])).count(), records.len());
    assert_has(&steps[20].to_string(), &["⟦summary by extractive⟧", "@u1", "cat notes.txt # 19"]);
}

#[test]
#[ignore = "needs pi: tests/run --all"]
fn pi_keeps_its_stubs_when_it_is_resumed() {
    let mut client = planning(Client::without_bridge(), "stubber");
    assert_stubs_after_a_pause(&mut client, |client, words| drop(Pi::start(client).say(words)));
}

#[test]
#[ignore = "needs Claude Code: tests/run --all"]
fn claude_code_keeps_a_half_typed_prompt_through_a_planned_compaction() {
    let mut client = planning(Client::set_up("claude-code"), "cache-aware");
    read_notes(&client, "Bash", 6);
    let mut claude = claude_on_terminal(&client, "'Read the notes.' --allowedTools Bash");
    wait_until("it has read them", || steps(&client).len() == 7);
    claude.type_keys("@draft").wait_for(&["@draft"]);
    pause(&mut client);
    claude.wait_for(&["Compacted"]);
    claude.type_keys(" ends here").wait_for(&["here"]);
    claude.type_keys("\r");
    wait_until("it is sent", || steps(&client).len() == 8);
    assert_has(&steps(&client)[7].to_string(), &["⟦summary by extractive⟧", "@draft ends here"]);
}

#[test]
#[ignore = "needs opencode: tests/run --all"]
fn opencode_makes_stubs() {
    let mut client = planning(Client::set_up("opencode"), "stubber");
    client.configure_opencode(json!({}));
    client.run("opencode", &["run", "--title", "test", "Hello."]);
    let opencode = Opencode::serve(&client);
    assert_stubs_after_a_pause(&mut client, |_, words| {
        let message = json!({ "parts": [{ "type": "text", "text": words }] });
        assert_eq!(server::answer(opencode.post("message", &message)).0, 200);
    });
}

/// A model's summary would hold the user up for a compaction that nothing forces.
fn assert_leaves_out_a_failed_compaction(client: &mut Client, tool: &str, mut say: impl FnMut(&Client, &str)) {
    read_notes(client, tool, 6);
    say(client, "@u1 Read the notes.");
    client.home.write(".recap/plugins/broken.js", "export function summarize() { throw new Error('Broken.'); }");
    client.home.compaction("provider", "broken");
    pause_until_it_acts(client, tool);
    say(client, "@u2 Go on.");
    assert_no_model_summarized(client);
    let next = steps(client).pop().unwrap();
    assert_eq!((next.to_string().matches("@top").count(), history(client)[0]["outcome"].as_str()), (6, Some("failed")));
}

#[test]
#[ignore = "needs pi: tests/run --all"]
fn pi_leaves_out_a_planned_compaction_whose_provider_fails() {
    let mut client = planning(Client::without_bridge(), "cache-aware");
    let mut pi = Pi::start(&client);
    assert_leaves_out_a_failed_compaction(&mut client, "bash", |_, words| drop(pi.say(words)));
}

#[test]
#[ignore = "needs Claude Code: tests/run --all"]
fn claude_code_leaves_out_a_planned_compaction_whose_provider_fails() {
    let mut client = planning(Client::set_up("claude-code"), "cache-aware");
    let say = on_terminal(&client, "");
    assert_leaves_out_a_failed_compaction(&mut client, "Bash", say);
}

#[test]
#[ignore = "needs Claude Code: tests/run --all"]
fn claude_code_compacts_a_session_that_is_resumed_after_a_pause() {
    let mut client = planning(Client::set_up("claude-code"), "cache-aware");
    read_notes(&client, "Bash", 6);
    on_terminal(&client, "")(&client, "@u1 Read the notes.");
    pause(&mut client);
    let mut say = on_terminal(&client, "--continue");
    wait_until("it has compacted", || !history(&client).is_empty());
    say(&client, "@u2 Go on.");
    assert_has(&steps(&client)[7].to_string(), &["⟦summary by extractive⟧", "@u2"]);
}
