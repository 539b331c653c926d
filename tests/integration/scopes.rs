//! Whose settings a conversation gets, and so where its text goes.

use crate::agents::{claude, codex};
use crate::arrays::openai;
use crate::support::server::{json_answer, send};
use crate::support::*;

const HOSTED: &str = "The hosted model wrote this.";
const OTHERS: [&str; 4] = ["claude-code", "codex", "opencode", "pi"];

/// A machine whose `openclaw.json` has `compaction`, and a hosted model with a key.
fn with_openclaw(hosted: &MockModel, mut compaction: Value) -> Home {
    let home = Home::with(&turns(1..=8));
    let service = json!({ "baseUrl": format!("{}/v1", hosted.url), "apiKey": "none", "contextWindow": 100_000 });
    compaction["qualityGuard"] = json!({ "enabled": false });
    let agents = json!({ "defaults": { "model": "hosted/m", "compaction": compaction } });
    home.write(
        ".openclaw/openclaw.json",
        json!({ "models": { "providers": { "hosted": service } }, "agents": agents }).to_string(),
    );
    home
}

/// A transcript of each of the other agents that recap reads.
fn write_transcripts(home: &Home) -> [&'static str; 3] {
    let talk = Vec::from_iter(turns(1..=8).iter().map(|it| json!({ "role": it["role"], "content": text_of(it) })));
    let session = json!({ "type": "session_meta", "payload": { "id": "s" } });
    let files = ["claude.jsonl", "codex.jsonl", ".pi/agent/sessions/project/pi.jsonl"];
    let texts = [claude("", &talk), codex(&[vec![session], talk].concat()), transcript(&turns(1..=8))];
    files.iter().zip(texts).for_each(|(file, text)| _ = home.write(file, text));
    files
}

fn post_as(server: &Server, agent: &str, path: &str, body: &Value) -> (u16, Value) {
    let (body, token) = (body.to_string(), &server.token);
    let headers =
        format!("authorization: Bearer {token}\r\nx-recap-agent: {agent}\r\ncontent-length: {}\r\n", body.len());
    json_answer(send(&server.address, &format!("POST {path}"), &headers, &body))
}

fn proxied(server: &Server, path: &str, body: &Value) {
    let body = body.to_string();
    let sent =
        send(&server.address, &format!("POST /proxy/{path}"), &format!("content-length: {}\r\n", body.len()), &body);
    assert_eq!(server::answer(sent).0, 200);
}

fn long_chat() -> Value {
    json!({ "model": "m", "messages": ([openai(1..=30), vec![user("Go on.")]].concat()) })
}

fn codex_asks() -> Value {
    let metadata = json!({ "x-codex-turn-metadata": r#"{"request_kind":"compaction"}"# });
    json!({ "model": "m", "input": ([turns(1..=8), vec![user("Write a handoff.")]].concat()), "client_metadata": metadata })
}

#[test]
fn the_model_in_openclaws_config_gets_openclaws_conversations_and_no_others() {
    for compaction in
        [json!({}), json!({ "provider": "hybrid" }), json!({ "model": "hosted/m", "provider": "missing" })]
    {
        let (hosted, local) = (MockModel::saying(HOSTED), Upstream::start(usize::MAX));
        let home = with_openclaw(&hosted, compaction);
        let proxies = ["local", "openclaw"].map(|name| format!("--proxy={name}={}", local.service.url("/v1")));
        let server = Server::start(&home, &[&proxies[0], &proxies[1], "--window=6000"]);
        home.write(
            "mine.js",
            "import { llm } from 'recap'; export const summarize = () => llm.complete({ user: 'Hi.' });",
        );

        // With a provider that needs a model, a route may fail, as long as it does not borrow OpenClaw's.
        for provider in [None, Some("builtin"), Some("hybrid"), Some("missing")] {
            let flag = provider.map_or(Vec::new(), |id| vec!["--provider", id]);
            for file in write_transcripts(&home) {
                let run = home.run(&[&["compact", file, "--dry-run"], &flag[..]].concat());
                assert_eq!(run.code == Some(0), provider.is_none(), "{file}: {}", run.stderr);
                home.run(&[&["eval", file], &flag[..]].concat());
            }
            let mut piped = Running::start(&mut home.command(&[&["compact", "-"], &flag[..]].concat()));
            assert_eq!(piped.send(&json!(openai(1..=8)).to_string()).end().code == Some(0), provider.is_none());
            for agent in OTHERS.into_iter().chain(["", "my-bot"]) {
                let span = json!({ "messages": turns(1..=8), "provider": provider });
                let as_bridge =
                    json!({ "messages": turns(1..=8), "provider": provider, "suffix": {}, "fallback": false });
                let array = json!({ "messages": openai(1..=8), "provider": provider });
                for (path, body) in [("/v1/summarize", span), ("/v1/summarize", as_bridge), ("/v1/compact", array)] {
                    assert_eq!(post_as(&server, agent, path, &body).0 == 200, provider.is_none(), "{agent} {path}");
                }
            }
        }
        for file in write_transcripts(&home) {
            assert_has(&home.run(&["eval", file, "--write-probes", "probes.json", "--yes"]).failed(), &["no model"]);
            let mut dev =
                Running::start(&mut home.command(&["plugin", "dev", "mine.js", "--allow=llm", "--transcript", file]));
            dev.wait_for(&["no model is configured"]);
        }
        for name in ["local", "openclaw"] {
            proxied(&server, &format!("{name}/chat/completions"), &long_chat());
            assert_has(&local.last().to_string(), &["⟦summary by extractive⟧"]);
            proxied(&server, &format!("{name}/responses"), &codex_asks());
        }
        assert_eq!(hosted.requests().len(), 0);

        assert_has(&home.summary(&["--dry-run"]), &[HOSTED]);
        let answer = post_as(&server, "openclaw", "/v1/summarize", &json!({ "messages": turns(1..=8) })).1;
        assert_has(text(&answer["summary"]), &[HOSTED]);
    }
}

#[test]
fn a_transcript_in_any_of_pis_folders_is_pis() {
    let hosted = MockModel::saying(HOSTED);
    let home = with_openclaw(&hosted, json!({}));
    home.write(".pi/agent/settings.json", json!({ "sessionDir": "~/by-setting" }).to_string());
    home.write("project/.pi/settings.json", json!({ "sessionDir": "by-project" }).to_string());
    let header = json!({ "type": "session", "version": 3, "id": "1", "cwd": home.path("project") });
    let session = format!("\u{feff}{header}\r\n{}", home.read(SESSION).split_once('\n').unwrap().1);
    let cases = [
        ("project/.pi/sessions", None),
        ("project/by-project", None),
        ("by-setting", None),
        ("moved", Some("PI_CODING_AGENT_DIR")),
        ("stored", Some("PI_CODING_AGENT_SESSION_DIR")),
    ];
    for (number, (folder, variable)) in cases.into_iter().enumerate() {
        let link = format!("link{number}.jsonl");
        std::os::unix::fs::symlink(home.write(&format!("{folder}/a.jsonl"), &session), home.path(&link)).unwrap();
        let mut compact = home.command(&["compact", &link, "--dry-run", "--json"]);
        let run = compact.envs(variable.map(|name| (name, home.path(folder)))).finish();
        assert_has(&run.stderr, &["configured in recap.agents.pi"]);
        assert_eq!(run.json()["summarizer"], "extractive", "{folder}");
    }
}

#[test]
fn each_layer_of_settings_wins_over_the_one_before() {
    let (hosted, named) = (MockModel::saying(HOSTED), MockModel::saying("The named model wrote this."));
    let home = with_openclaw(&hosted, json!({ "keepRecentTokens": 500 }));
    let [of_claude, of_codex, _] = write_transcripts(&home);
    let compact =
        |file: &str, flags: &[&str]| home.run(&[&["compact", file, "--dry-run", "--json"], flags].concat()).json();
    assert!(compact(SESSION, &[])["messagesKept"] != 0 && compact(of_claude, &[])["messagesKept"] == 0);

    home.unguarded().set("models.providers.named.baseUrl", format!("{}/v1", named.url));
    home.set("recap.agents.claude-code", json!({ "model": "hosted/m", "keepRecentTokens": 500 }));
    assert_eq!(compact(of_claude, &[])["usage"]["model"], "hosted/m", "openclaw.json still defines the model");
    assert_ne!(compact(of_claude, &[])["messagesKept"], 0);
    assert_eq!(compact(of_claude, &["--model", "named/m"])["usage"]["model"], "named/m");
    assert_eq!(compact(of_codex, &[])["summarizer"], "extractive");

    home.actor("say Mine.").set("recap.agents.openclaw.provider", "extractive");
    let summarizers = [compact(SESSION, &[]), compact(of_codex, &[]), compact(SESSION, &["--provider", "actor"])];
    assert_eq!(summarizers.map(|mut report| report["summarizer"].take()), ["extractive", "actor", "actor"]);
    let refusal = home.run(&["eval", of_claude, of_codex, "--write-probes", "probes.json", "--yes"]).failed();
    assert_has(&refusal, &["claude-code and codex have different models"]);
}

#[test]
fn a_bridge_and_a_proxy_each_have_their_own_provider_model_and_archive() {
    let (home, named, upstream) =
        (Home::new(), MockModel::saying("The named model wrote this."), Upstream::start(usize::MAX));
    home.install("actor", guest("actor"));
    home.unguarded().set("models.providers.named.baseUrl", format!("{}/v1", named.url));
    home.set(
        "recap.agents",
        json!({ "pi": { "model": "named/m", "archive": true }, "codex": { "provider": "actor" } }),
    );
    let url = upstream.service.url("/v1");
    home.set(
        "recap.proxies",
        json!({ "plain": { "url": url }, "own": { "url": url, "provider": "actor", "archive": true } }),
    );
    let server = Server::start(&home, &["--window=6000"]);

    let span = json!({ "messages": turns(1..=8), "suffix": {}, "fallback": false });
    let [of_pi, of_opencode] = ["pi", "opencode"].map(|agent| post_as(&server, agent, "/v1/summarize", &span).1);
    assert_eq!((text(&of_pi["summarizer"]), text(&of_opencode["summarizer"])), ("builtin", "extractive"));
    assert!(of_opencode["archive"].is_null());
    assert_eq!(server.post("/v1/recall", &json!({ "handle": of_pi["archive"]["handle"], "query": "foxes" })).0, 200);
    for name in ["plain", "own"] {
        proxied(&server, &format!("{name}/chat/completions"), &long_chat());
    }
    proxied(&server, "plain/responses", &codex_asks());
    let history = home.run(&["history", "--json"]).json();
    let told =
        history["compactions"].as_array().unwrap()[2..].iter().map(|it| json!([it["summarizer"], it["archive"]]));
    assert_eq!(Value::from_iter(told), json!([["extractive", null], ["actor", "stored"], ["actor", null]]));
}

#[test]
fn a_setting_that_moves_from_openclaws_config_to_recaps_applies_at_once() {
    let home = Home::new();
    home.install("actor", guest("actor"));
    home.write(
        ".openclaw/openclaw.json",
        json!({ "agents": { "defaults": { "compaction": { "provider": "actor" } } } }).to_string(),
    );
    let mut server = Server::start(&home, &[]);
    home.compaction("provider", "actor");
    server.running.wait_for(&["reloaded the config"]);
    assert_eq!(server.post("/v1/summarize", &json!({ "messages": turns(1..=8) })).1["summarizer"], "actor");
}

#[test]
fn a_wrong_entry_for_an_agent_is_named() {
    let cases = [
        ("recap.agents.claude", json!({ "archive": false }), "Did you mean claude-code?"),
        ("recap.agents.pi", json!({ "keepRecentToken": 5 }), "Did you mean keepRecentTokens?"),
        ("agents.codex", json!({ "archive": false }), "Did you mean recap.agents.codex?"),
        ("recap.agents.pi.archive", json!("no"), "recap.agents.pi.archive must be true or false"),
        ("recap.agents.pi.archive", json!("${UNSET}"), "needs the environment variable UNSET"),
    ];
    for (key, value, words) in cases {
        assert_has(&Home::new().set(key, value).run(&["history"]).stderr, &[words]);
    }
}

#[test]
fn doctor_says_where_each_agents_text_goes_and_pays_only_if_asked() {
    let hosted = MockModel::saying(HOSTED);
    let home = with_openclaw(&hosted, json!({ "provider": "hybrid", "model": "hosted/m" }));
    home.set("recap.proxies.local.url", "http://127.0.0.1:1").compaction("provider", "extractive");
    let server = Server::start(&home, &[]);
    let [_, of_pi] = ["openclaw", "pi"]
        .map(|agent| home.run(&["bridge", agent, "--url", &server.url(), "--json"]).json()["dir"].take());
    home.write(".pi/agent/settings.json", json!({ "packages": [of_pi] }).to_string());
    let mut config: Value = serde_json::from_str(&home.read(".openclaw/openclaw.json")).unwrap();
    config["plugins"]["load"]["paths"] = json!(["~/.recap/bridges/openclaw"]);
    home.write(".openclaw/openclaw.json", config.to_string());

    let said = home.run(&["doctor"]).ok().stdout;
    let destination = format!("hosted/m at {}, on the key in models.providers.hosted.apiKey", hosted.url);
    assert_has(line_with(&said, "note     openclaw"), &["hybrid summarizes", &destination]);
    assert_has(line_with(&said, "note     pi"), &["extractive summarizes, and sends the text nowhere"]);
    assert_has(line_with(&said, "behind local"), &["the model of its own request"]);
    assert_lacks(&[line_with(&said, "note     pi"), line_with(&said, "note     api")].concat(), &["hosted"]);
    assert_has(&said, &["--paid tries hybrid"]);
    assert_lacks(&said, &["warning"]);
    assert_eq!(hosted.requests().len(), 0);
    assert_has(&home.run(&["doctor", "--paid"]).ok().stdout, &["may cost money", "hybrid summarized a sample"]);
    assert_ne!(hosted.requests().len(), 0);

    append(&home.path(".recap/bridges/pi/index.js"), "\n");
    assert_has(line_with(&home.run(&["doctor"]).ok().stdout, "warning  pi"), &["recap bridge pi"]);
}

#[test]
fn doctor_says_where_a_provider_has_no_model_to_call() {
    let home = Home::new();
    home.compaction("provider", "hybrid").run(&["bridge", "pi"]).ok();
    let said = home.run(&["doctor", "pi"]).stdout;
    assert_has(line_with(&said, "note     api"), &["Its calls of a model fail"]);
    assert_lacks(line_with(&said, "note     pi"), &["Its calls of a model fail"]);
}
