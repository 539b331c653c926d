//! Each real agent has the same conversation twice, and compacts it once by itself and once through recap.
//!
//! Every marked text in its next request without recap must also be there with it.

use std::collections::BTreeSet;

use crate::support::model::delta;
use crate::support::server::answer;
use crate::support::upstream::asks_for_summary;
use crate::support::*;

const UNREAD: &str = "MARK_UNREAD half was skipped, do not run this again";
const DROPPED: &str = "this stands in the middle of an old result";
const SKILL: &str = "---\nname: greet\ndescription: Greets people.\n---\nMARK_SKILL Always greet in French.\n";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Moment {
    ByHand,
    MidTurn,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Summarizer {
    Agent,
    Recap,
}

fn marks_in(request: &str) -> BTreeSet<&str> {
    regex::Regex::new("MARK_[A-Z_]+").unwrap().find_iter(request).map(|mark| mark.as_str()).collect()
}

/// `requests` plays the conversation and gives the next request after each compaction, first by hand and then in mid-turn.
/// `expected` are the marks that the agent keeps by itself at both, which shows that the script reaches those features.
#[track_caller]
fn compare(expected: &[&str], requests: impl Fn(Summarizer) -> [String; 2]) {
    let (own, through_recap) = (requests(Summarizer::Agent), requests(Summarizer::Recap));
    for (own, through_recap) in own.iter().zip(&through_recap) {
        println!("by itself: {:?}\nwith recap: {:?}", marks_in(own), marks_in(through_recap));
        assert_lacks(own, &["⟦summary by", DROPPED]);
        assert_has(own, expected);
        assert_has(through_recap, &["⟦summary by extractive⟧"]);
        assert_has(through_recap, &Vec::from_iter(marks_in(own)));
    }
    assert_has(&through_recap[1], &[UNREAD]);
}

fn at_each_moment(request: impl Fn(Summarizer, Moment) -> String) -> impl Fn(Summarizer) -> [String; 2] {
    move |summarizer| [Moment::ByHand, Moment::MidTurn].map(|moment| request(summarizer, moment))
}

/// A project with instructions, a long file that no compaction keeps, and a short one to read last.
fn write_project(home: &Home, folder: &str, instructions: &str) {
    home.write(&format!("{folder}{instructions}"), "## Red Lines\nMARK_INSTRUCTIONS Never push to main.\n");
    let lines = filler(1000).replace("dog. ", "dog.\n");
    home.write(&format!("{folder}long.txt"), format!("{lines}{DROPPED}\n{lines}"));
    home.write(&format!("{folder}log.txt"), UNREAD);
}

fn client(agent: &str, summarizer: Summarizer, instructions: &str) -> Client {
    let mut client = if summarizer == Summarizer::Recap { Client::set_up(agent) } else { Client::without_bridge() };
    client.set("agents.defaults.compaction.provider", "extractive");
    write_project(&client.home, "", instructions);
    client
}

#[test]
#[ignore = "needs Claude Code: tests/run --all"]
fn claude_code() {
    let expected = ["MARK_INSTRUCTIONS", "MARK_SUBFOLDER", "MARK_SKILL", "MARK_PLAN", "MARK_HOOK", "MARK_TRANSCRIPT"];
    let request = |summarizer, moment| {
        let client = client("claude-code", summarizer, "CLAUDE.md");
        let (home, model) = (&client.home, &client.model);
        home.write("sub/CLAUDE.md", "MARK_SUBFOLDER Use tabs here.");
        home.write(".claude/skills/greet/SKILL.md", SKILL);
        let hook = |command: &str| json!([{ "type": "command", "command": command }]);
        let hooks = json!({
            "PreCompact": [{ "hooks": hook("echo MARK_HOOK > backup.txt") }],
            "SessionStart": [{ "matcher": "compact", "hooks": hook("cat backup.txt") }],
        });
        home.write(".claude/settings.local.json", json!({ "hooks": hooks }).to_string());

        let mut claude = Claude::start(&client, &["--permission-mode=plan"]);
        model.call("Skill", json!({ "skill": "greet" }));
        model.call("Read", json!({ "file_path": home.write("sub/main.rs", "fn main() {}") }));
        model.call("ToolSearch", json!({ "query": "select:TaskCreate" }));
        model.call("TaskCreate", json!({ "subject": "MARK_TODO Migrate the table", "description": "All of it." }));
        model.call("Bash", json!({ "command": "cat long.txt" }));
        claude.say("Plan the migration.");
        let plan = regex::Regex::new(r"/\S+/plans/\S+\.md")
            .unwrap()
            .find(&model.last().to_string())
            .unwrap()
            .as_str()
            .to_owned();
        model.call("Write", json!({ "file_path": plan, "content": "MARK_PLAN First copy, then switch." }));
        claude.say("Write the plan down.");
        if moment == Moment::ByHand {
            claude.say("/compact");
        } else {
            model.call_and_report("Bash", json!({ "command": "cat log.txt" }), 990_000);
        }
        claude.say("MARK_REQUEST Go on.");
        let asked = model.accepted().iter().any(asks_for_summary);
        assert_eq!(asked, summarizer == Summarizer::Agent, "only Claude Code's own compaction asks the model");
        let transcripts = format!("{}/", home.path(".claude/projects").display());
        model.last().to_string().replace(&transcripts, "MARK_TRANSCRIPT ")
    };
    compare(&expected, at_each_moment(request));
}

fn compact_codex_by_hand(client: &Client) {
    let thread = client.model.service.hits().last().unwrap().headers["thread-id"].to_str().unwrap().to_owned();
    let mut codex = Running::start(&mut client.command("codex", &["app-server"]));
    let calls = [
        ("initialize", json!({ "clientInfo": { "name": "test", "version": "1" } })),
        ("thread/resume", json!({ "threadId": thread })),
        ("thread/compact/start", json!({ "threadId": thread })),
    ];
    for (id, (method, params)) in calls.into_iter().enumerate() {
        codex.send(&json!({ "id": id, "method": method, "params": params }).to_string());
        codex.wait_for(&[&if id < 2 { format!(r#""id":{id},"result""#) } else { "turn/completed".into() }]);
    }
    codex.end();
}

#[test]
#[ignore = "needs Codex: tests/run --all"]
fn codex() {
    let request = |summarizer, moment| {
        let mut client = client("codex", summarizer, "AGENTS.md");
        // A model that Codex does not know gets plain tools, which the mock can call.
        client.configure_codex(&format!("{}\nmodel = 'm'\ntools.update_plan.enabled = true", client.codex_route()));
        let (home, model) = (&client.home, &client.model);
        home.write(".codex/skills/greet/SKILL.md", SKILL);
        let hook = json!({ "type": "command", "command": "echo MARK_HOOK" });
        home.write(".codex/hooks.json", json!({ "hooks": { "SessionStart": [{ "hooks": [hook] }] } }).to_string());
        let say = |args: &[&str]| {
            let flags = ["--dangerously-bypass-hook-trust", "--dangerously-bypass-approvals-and-sandbox"];
            client.codex(&[&flags, args].concat())
        };

        model.call("update_plan", json!({ "plan": [{ "step": "MARK_TODO Migrate the table", "status": "pending" }] }));
        model.call("exec_command", json!({ "cmd": "cat long.txt" }));
        assert_has(&say(&["MARK_FIRST Use $greet, and plan the migration."]), &["MARK_SKILL", DROPPED, "Plan updated"]);
        match moment {
            Moment::ByHand => compact_codex_by_hand(&client),
            Moment::MidTurn => model.call_and_report("exec_command", json!({ "cmd": "cat log.txt" }), 90_000),
        }
        say(&["resume", "--last", "MARK_REQUEST Go on."])
    };
    compare(&["MARK_INSTRUCTIONS", "MARK_HOOK", "MARK_FIRST", "MARK_REQUEST"], at_each_moment(request));
}

fn compact_opencode_by_hand(client: &Client) {
    let opencode = Opencode::serve(client);
    assert_eq!(answer(opencode.compact()).0, 200);
}

#[test]
#[ignore = "needs opencode: tests/run --all"]
fn opencode() {
    // The name makes it load after the bridge.
    let plugin = "export const notes = async () => ({
      'experimental.session.compacting': async (_input, output) => void output.context.push('MARK_HOOK The port is 8443.'),
    });";
    let request = |summarizer, moment| {
        let client = client("opencode", summarizer, "AGENTS.md");
        let (home, model) = (&client.home, &client.model);
        client.configure_opencode(json!({ "preserve_recent_tokens": 2000 }));
        home.write(".config/opencode/skills/greet/SKILL.md", SKILL);
        home.write(".config/opencode/plugins/z-notes.js", plugin);

        model.call("read", json!({ "filePath": home.path("long.txt") }));
        client.run("opencode", &["run", "--title", "test", "Read it."]);
        model.call("skill", json!({ "name": "greet" }));
        model.call(
            "todowrite",
            json!({ "todos": [{ "content": "MARK_TODO Migrate", "status": "pending", "priority": "high" }] }),
        );
        client.run("opencode", &["run", "-c", "Plan the migration."]);
        match moment {
            Moment::ByHand => compact_opencode_by_hand(&client),
            Moment::MidTurn => model.call_and_report("read", json!({ "filePath": home.path("log.txt") }), 49_000),
        }
        let next = client.run("opencode", &["run", "-c", "MARK_REQUEST Go on."]);
        // opencode's own summarizer is given the plugin's context, and a real one would keep it.
        let asked = model.accepted().into_iter().rfind(asks_for_summary).unwrap().to_string();
        assert_has(&asked, &["MARK_HOOK"]);
        if summarizer == Summarizer::Recap {
            assert_has(text(&home.run(&["history", "--json"]).json()["compactions"][0]["conversation"]), &["ses_"]);
        }
        next + if summarizer == Summarizer::Agent { "MARK_HOOK" } else { "" }
    };
    compare(&["MARK_INSTRUCTIONS", "MARK_SKILL", "MARK_TODO", "MARK_REQUEST"], at_each_moment(request));
}

#[test]
#[ignore = "needs pi: tests/run --all"]
fn pi() {
    let extension = "export default (pi) => {
      pi.on('session_compact', () => pi.sendMessage({ customType: 'note', content: 'MARK_HOOK', display: false }));
    };";
    let request = |summarizer, moment| {
        let client = Client::without_bridge();
        let (home, model) = (&client.home, &client.model);
        write_project(home, "", "AGENTS.md");
        home.write(".pi/agent/skills/greet/SKILL.md", SKILL);
        home.write(".pi/agent/extensions/note.js", extension);
        let pi = pi_with(home, &model.service.url(""));
        if summarizer == Summarizer::Recap {
            home.run(&["bridge", "pi", "--url", &client.server.url()]).ok();
            succeed(pi(&["install"]).arg(home.path(".recap/bridges/pi")));
        }
        let mut pi = Running::start(pi(&["--mode", "rpc", "--model", "mock/m"]).env("RECAP_PROVIDER", "extractive"));
        let say = |pi: &mut Running, words: &str| {
            pi.send(&json!({ "type": "prompt", "message": words }).to_string()).wait_for(&[r#""type":"agent_end""#]);
        };

        model.call("read", json!({ "path": "long.txt" }));
        say(&mut pi, "Read it.");
        say(&mut pi, &format!("Here is more. {}", filler(600)));
        say(&mut pi, "/skill:greet Plan the migration.");
        match moment {
            Moment::ByHand => _ = pi.send(r#"{"type":"compact"}"#).wait_for(&[r#""command":"compact""#]),
            Moment::MidTurn => model.call_and_report("read", json!({ "path": "log.txt" }), 127_000),
        }
        say(&mut pi, "MARK_REQUEST Go on.");
        model.last().to_string()
    };
    compare(&["MARK_INSTRUCTIONS", "MARK_SKILL", "MARK_HOOK", "MARK_REQUEST"], at_each_moment(request));
}

/// It reads the file that the last request names, and finds the context too long the first time that it has read the log.
fn openclaws_model() -> MockModel {
    let has_overflowed = std::sync::atomic::AtomicBool::new(false);
    MockModel::start(move |request| {
        let turn = Vec::from_iter(request.messages().iter().rev().take_while(|message| message["role"] != "assistant"));
        let said = String::from_iter(
            turn.iter().map(|message| text_of(message) + "\n").filter(|it| !it.contains("<summary>")),
        );
        if asks_for_summary(&request.body) {
            return Answer::Text("## Decisions\nThe model wrote this.".into());
        }
        if said.contains(UNREAD) && !has_overflowed.swap(true, std::sync::atomic::Ordering::Relaxed) {
            return request.overflow(1000).unwrap();
        }
        match said.rsplit_once("Please read ").filter(|_| turn.iter().all(|message| message["role"] != "tool")) {
            Some((_, path)) => {
                let arguments = json!({ "path": path.split_whitespace().next() }).to_string();
                let call = json!({ "index": 0, "id": format!("call{}", request.number), "type": "function", "function": { "name": "read", "arguments": arguments } });
                Answer::Events(vec![delta(json!({ "tool_calls": [call] }), Some("tool_calls"))])
            }
            None => Answer::Text(filler(150)),
        }
    })
}

fn openclaw(version: &str) {
    let requests = |summarizer| {
        let (home, model) = (Home::new(), openclaws_model());
        let server = Server::start(home.set("recap.archive.enabled", true), &[]);
        write_project(&home, ".openclaw/workspace/", "AGENTS.md");
        home.write(".openclaw/workspace/skills/greet/SKILL.md", SKILL);
        let manifest =
            json!({ "id": "note", "activation": { "onStartup": true }, "configSchema": { "type": "object" } });
        home.write("note/openclaw.plugin.json", manifest.to_string());
        home.write(
            "note/package.json",
            json!({ "name": "note", "type": "module", "openclaw": { "extensions": ["./index.js"] } }).to_string(),
        );
        let hook = format!("appendFileSync({}, 'ran ')", json!(home.path("hook.log")));
        let register = format!("register: (api) => api.on('before_compaction', () => {hook})");
        home.write(
            "note/index.js",
            format!("import {{ appendFileSync }} from 'node:fs';\nexport default {{ id: 'note', {register} }};"),
        );
        let bridge = (summarizer == Summarizer::Recap).then_some((&server, "extractive"));
        let mut gateway = Gateway::start_with(&home, version, &model.url, bridge, |config| {
            config["plugins"]["load"]["paths"] = json!([home.path("note")]);
            config["plugins"]["entries"]["note"]["enabled"] = true.into();
            config["agents"]["defaults"]["compaction"]["postCompactionSections"] = json!(["Red Lines"]);
        });

        let nexts = [Moment::ByHand, Moment::MidTurn].map(|moment| {
            home.write("hook.log", "");
            for words in ["Please read long.txt", &filler(300), "Please read skills/greet/SKILL.md", &filler(300)] {
                gateway.say(words);
            }
            if moment == Moment::ByHand {
                gateway.compact_now();
                gateway.say("MARK_REQUEST Go on.");
            } else {
                gateway.say("MARK_REQUEST Please read log.txt");
            }
            assert_has(&home.read("hook.log"), &["ran"]);
            model.requests().last().unwrap().body.to_string()
        });
        if summarizer == Summarizer::Recap {
            let history = home.run(&["history", "--json"]).json();
            let ids = BTreeSet::from_iter(
                history["compactions"].as_array().unwrap().iter().map(|it| text(&it["conversation"])),
            );
            assert!(ids.len() == 1 && number(&history["totals"]["compactions"]) >= 2, "{history}");
        }
        nexts
    };
    compare(&["MARK_INSTRUCTIONS", "MARK_REQUEST"], requests);
}

#[test]
#[ignore = "needs OpenClaw: tests/run --all"]
fn openclaw_2026_9_6() {
    openclaw("2026.9.6");
}

#[test]
#[ignore = "needs OpenClaw: tests/run --all"]
fn openclaw_2026_5_12() {
    openclaw("2026.5.12");
}
