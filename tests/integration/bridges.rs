//! Each JavaScript bridge runs under Node as `recap bridge` wrote it, and gets the events in tests/fixtures/bridges.

use std::process::Command;

use crate::support::*;

/// This provider answers with what it was given.
const ECHO: &str = "({ messages, previousSummary, focus }) => JSON.stringify({
    focus,
    previous: previousSummary?.match(/^User: .*/gm),
    said: messages.map((it) => `${it.role}: ${it.text.trim().slice(0, 32)}`),
})";
const FIRST_REQUEST: &str = "User: How many trees does the orchard have?";
/// OpenClaw's events have the same messages.
const SPAN_OF_PI: [&str; 4] = [
    "assistant: There are forty pear trees.",
    "user: Plan the watering.",
    "assistant: I will write the plan.",
    "tool: Successfully wrote to plan.txt",
];
/// The recorded image's data starts with this.
const IMAGE_DATA: &str = "iVBORw0KGgo";

struct Bridge {
    agent: &'static str,
    recording: Value,
    home: Home,
    server: Server,
}

impl Bridge {
    fn new(agent: &'static str, provider: &str, settings: Value) -> Self {
        let home = Home::new();
        home.write(".recap/plugins/mine.js", format!("export const summarize = {provider};"));
        home.compaction("provider", "mine").set(&format!("recap.agents.{agent}"), settings);
        let server = Server::start(&home, &[]);
        home.run(&["bridge", agent, "bridge", "--url", &server.url()]).ok();
        let recording = std::fs::read(repo(&format!("tests/fixtures/bridges/{agent}.json"))).unwrap();
        Self { agent, recording: serde_json::from_slice(&recording).unwrap(), home, server }
    }

    fn echoing(agent: &'static str) -> Self {
        Self::new(agent, ECHO, json!({}))
    }

    /// This returns what the agent ends up with, and the bridge's `warnings` and `requests`.
    fn compact(&self) -> Value {
        let mut node = Command::new("node");
        node.arg(repo(&format!("tests/bridges/{}.mjs", self.agent))).arg(self.home.path("bridge"));
        node.arg(self.home.write("recording.json", self.recording.to_string()));
        for name in ["RECAP_URL", "RECAP_TOKEN", "RECAP_PROVIDER", "NODE_USE_ENV_PROXY"] {
            node.env_remove(name);
        }
        Finished::from(node.output().expect("these tests need Node on PATH, which tests/run sees to")).json()
    }

    /// This also returns what [`ECHO`] was given.
    #[track_caller]
    fn compact_through_recap(&self) -> (Value, Value) {
        let outcome = self.compact();
        assert_eq!(outcome["warnings"], json!([]));
        assert_has(&self.recording.to_string(), &[IMAGE_DATA]);
        assert_lacks(&outcome["requests"].to_string(), &[IMAGE_DATA]);
        let given = serde_json::from_str(body(text(&outcome["summary"]).trim_start_matches("<summary>\n"))).unwrap();
        (outcome, given)
    }

    #[track_caller]
    fn compact_without_server(&mut self) -> Value {
        self.server.stop();
        let outcome = self.compact();
        assert_eq!(outcome["summary"], "The model wrote this.");
        assert_has(text(&outcome["warnings"][0]), &["own summarizer takes over", "Is `recap serve` running?"]);
        outcome
    }

    fn conversation(&self) -> Value {
        self.home.run(&["history", "--json"]).json()["compactions"][0]["conversation"].take()
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[test]
fn claude_code_gets_a_summary_as_its_models_answer_and_keeps_the_unread_step() {
    let mut bridge = Bridge::echoing("claude-code");
    let (outcome, given) = bridge.compact_through_recap();
    let said = [
        "assistant: There are forty pear trees.",
        "custom: <local-command-stdout>Compacted ",
        "user: Plan the watering.",
        "assistant: I will look at the map.",
        "tool: ",
        "assistant: I will check the pump.",
        "tool: Exit code 3\nThe pump is dry.",
        "user: Never water at noon.",
        "assistant: The pump needs water first.",
        "user: When is the harvest?",
        "assistant: The harvest starts in September.",
        "user: Count the crates.",
    ];
    assert_eq!(given, json!({ "previous": [FIRST_REQUEST], "said": said }));
    assert!(text(&outcome["summary"]).ends_with("⟧\n</summary>"), "{outcome}");
    assert!(list(&outcome["requests"][0]["messages"]).iter().all(|item| item["time"].is_u64()), "{outcome}");
    assert_eq!(bridge.conversation(), bridge.recording["id"]);

    let own_tail = json!(list(&bridge.recording["compacted"]["messages"])[1..]);
    assert_eq!([&outcome["kept"], &bridge.compact_without_server()["kept"]], [&own_tail; 2]);
}

#[test]
fn claude_code_keeps_each_row_that_the_summary_does_not_stand_for() {
    let bridge = Bridge::new("claude-code", ECHO, json!({ "keepRecentTokens": 150 }));
    let (outcome, given) = bridge.compact_through_recap();
    let (rows, kept) = (list(&bridge.recording["event"]["messages"]), list(&outcome["kept"]));
    assert!(rows.ends_with(kept), "{outcome}");
    assert_eq!(kept[0]["text"], "I will check the pump.");
    assert_eq!(list(&given["said"]).last().unwrap(), "tool: ", "the image was the last result");
}

#[test]
fn claude_code_sends_a_long_history_in_parts_and_a_tools_arguments_whole() {
    let turns = "({ messages, previousSummary }) => [previousSummary?.split('\\n')[0], ...messages.flatMap((it) =>
        it.toolCalls.map((call) => JSON.parse(call.arguments).content[0].path))].join(' ').trim()";
    let mut bridge = Bridge::new("claude-code", turns, json!({}));
    let output = "some words ".repeat(90_000);
    let turn = |number: usize| {
        let (id, input) =
            (number.to_string(), json!({ "content": [{ "type": "image", "path": format!("@{number}") }] }));
        let call = json!({ "tool_use_id": id, "tool": "Upload", "input": input, "text": output });
        [
            json!({ "role": "user", "text": "Upload it.", "toolUses": [] }),
            json!({ "role": "assistant", "text": "", "toolUses": [call] }),
            json!({ "role": "user", "text": "", "toolUses": [], "toolResults": [{ "tool_use_id": id, "text": output }] }),
        ]
    };
    bridge.recording["event"]["messages"] = (0..8).flat_map(turn).collect();
    bridge.recording["compacted"]["messages"] = json!([{}]);
    let outcome = bridge.compact();
    assert_has(text(&outcome["summary"]), &["\n@0 @1 @2 @3 @4 @5 @6\n"]);
    assert_eq!((list(&outcome["requests"]).len(), list(&outcome["kept"]).len()), (3, 2));
}

#[test]
fn opencode_stores_the_summary_and_its_model_reads_nothing_else() {
    let mut bridge = Bridge::echoing("opencode");
    let (outcome, given) = bridge.compact_through_recap();
    assert_eq!(given["previous"], json!([FIRST_REQUEST]));
    let (notices, said): (Vec<_>, Vec<_>) =
        list(&given["said"]).iter().map(text).partition(|it| it.starts_with("custom"));
    assert_has(&notices.concat(), &["Continue if you have next steps", "Called the Read tool", "filename: notes.txt"]);
    let expected = [
        "assistant: Nothing is left to do.",
        "user: Plan the watering.",
        "assistant: I will check the pump.",
        "tool: The pump is dry.",
        "assistant: I will count the crates.",
        "tool: Twelve crates are left.",
    ];
    assert_eq!(said, expected);
    let (frame, unread) = text(&outcome["summary"]).split_once("⟦addendum⟧").unwrap();
    assert_has(frame, &["bash (exitCode=3)"]);
    assert_has(unread, &["> Twelve crates are left."]);
    let [entry] = list(&outcome["givenToModel"]) else { panic!("{outcome}") };
    assert_eq!(entry["parts"], json!([{ "type": "text", "text": outcome["summary"] }]));
    assert_eq!(bridge.conversation(), entry["info"]["sessionID"]);

    // Here opencode keeps the last step itself.
    let last_step = bridge.recording["span"].as_array_mut().unwrap().pop().unwrap();
    bridge.recording["after"].as_array_mut().unwrap().insert(0, last_step);
    assert_lacks(text(&bridge.compact_through_recap().0["summary"]), &["⟦addendum⟧", "crates"]);
    assert_eq!(bridge.compact_without_server()["givenToModel"], bridge.recording["span"]);
}

#[test]
fn pi_gets_a_compaction_with_its_own_cut_and_the_earlier_files() {
    let mut bridge = Bridge::echoing("pi");
    let (outcome, given) = bridge.compact_through_recap();
    assert_eq!(given, json!({ "focus": "the watering", "previous": [FIRST_REQUEST], "said": SPAN_OF_PI }));
    assert_eq!(outcome["details"], json!({ "readFiles": ["notes.txt"], "modifiedFiles": ["plan.txt"] }));
    for field in ["firstKeptEntryId", "tokensBefore"] {
        assert_eq!(outcome[field], bridge.recording["event"]["preparation"][field]);
    }
    assert!(list(&outcome["requests"][0]["messages"]).iter().all(|message| message["id"].is_string()), "{outcome}");
    assert_eq!(bridge.conversation(), bridge.recording["id"]);
    bridge.compact_without_server();
}

#[test]
fn openclaw_gets_a_summary_for_the_session_that_it_announced() {
    let mut bridge = Bridge::echoing("openclaw");
    let (_, given) = bridge.compact_through_recap();
    assert_eq!(given, json!({ "focus": "the watering", "previous": [FIRST_REQUEST], "said": SPAN_OF_PI }));
    assert_eq!(bridge.conversation(), bridge.recording["context"]["sessionId"]);
    bridge.compact_without_server();
}

#[test]
fn the_start_of_a_split_turn_is_quoted_unless_the_agent_does_that_itself() {
    let cases = [
        ("claude-code", Some("Count the crates.")),
        ("opencode", Some("Plan the watering.")),
        ("pi", Some("Plan the watering. [image]")),
        ("openclaw", None),
    ];
    for (agent, request) in cases {
        let outcome = Bridge::new(agent, "() => 'Pears.'", json!({})).compact();
        let quoted = text(&outcome["summary"]).split_once("(split turn):**");
        assert_eq!(body(text(&outcome["summary"]).trim_start_matches("<summary>\n")), "Pears.");
        assert_eq!(
            quoted.and_then(|(_, turn)| turn.lines().find_map(|it| it.strip_prefix("- User: "))),
            request,
            "{outcome}"
        );
    }
}

/// A server from before `messageForm` ignores that field, and reads every item in pi's form.
#[test]
fn a_request_that_is_read_in_another_form_is_refused() {
    for (agent, other) in [("claude-code", "opencode"), ("opencode", "claude-code")] {
        let bridge = Bridge::echoing(agent);
        let mut request = bridge.compact()["requests"][0].take();
        for (form, status) in [(json!(agent), 200), (Value::Null, 400), (json!(other), 400), (json!("codex"), 400)] {
            request["messageForm"] = form;
            assert_eq!(bridge.server.post("/v1/summarize", &request).0, status, "{}", request["messageForm"]);
        }
    }
}

const AGENTS: [&str; 4] = ["claude-code", "opencode", "pi", "openclaw"];
const LENT_SUMMARY: &str = "The lent model wrote this.";

fn lending(agent: &'static str, allow_llm: bool) -> Bridge {
    let asks = "async () => (await import('recap')).llm.complete({ user: 'From the plugin.', maxTokens: 4090 })";
    let mut bridge = Bridge::new(agent, asks, json!({}));
    bridge.server.stop();
    bridge.home.unguarded().set("recap.plugins.mine.allow.llm", allow_llm);
    bridge.server = Server::start_at(&bridge.server.address, &bridge.home, &[]);
    bridge
}

#[test]
fn a_plugin_reaches_the_lent_model_only_with_the_grant() {
    for (agent, allow_llm) in AGENTS.into_iter().flat_map(|agent| [(agent, true), (agent, false)]) {
        let bridge = lending(agent, allow_llm);
        let outcome = bridge.compact();
        let author = if allow_llm { "mine" } else { "builtin" };
        assert_has(text(&outcome["summary"]), &[&format!("⟦summary by {author}⟧\n{LENT_SUMMARY}\n")]);
        let [call] = list(&outcome["modelCalls"]) else { panic!("{outcome}") };
        assert_eq!(call.to_string().contains("From the plugin."), allow_llm, "{agent}");
        assert_eq!(bridge.home.run(&["history", "--json"]).json()["compactions"][0]["modelTokens"], 4321, "{agent}");
    }
}

#[test]
fn a_lent_reply_that_is_not_whole_leaves_the_compaction_to_the_agent() {
    let usage = json!({ "input_tokens": 1, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0, "output_tokens": 99_999 });
    let cases = [
        ("claude-code", json!({ "usage": usage }), "cut short"),
        ("claude-code", json!({ "isAnswered": false, "error": "billing_error", "status": 402 }), "billing_error"),
        ("pi", json!({ "stopReason": "length" }), "cut short"),
        ("pi", json!({ "stopReason": "error", "errorMessage": "401 the login has expired" }), "has expired"),
        ("opencode", json!({ "finish": "length" }), "cut short"),
        ("opencode", json!({ "finish": "content-filter" }), "content-filter"),
        ("openclaw", json!({ "stopReason": "error" }), r#"ended in "error""#),
        ("openclaw", json!({ "stopReason": null, "usage": { "outputTokens": 99_999 } }), "cut short"),
    ];
    for (agent, completion, reason) in cases {
        let mut bridge = lending(agent, true);
        bridge.recording["completion"] = completion;
        let outcome = bridge.compact();
        assert_eq!(outcome["summary"], "The model wrote this.", "{agent}");
        assert_has(text(&outcome["warnings"][0]), &["own summarizer takes over", reason]);
    }
}

/// Without their names, OpenClaw would send the text to its default agent's model, on that agent's login.
#[test]
fn openclaw_is_told_the_sessions_agent_and_model_unless_it_has_no_others() {
    let aliased = json!({ "model": { "primary": "quick" }, "models": { "mock/m": { "alias": "quick" } } });
    let hosted = json!({ "model": "hosted/m" });
    let cases = [
        (json!({ "defaults": aliased, "list": [{ "id": "main" }] }), Some([None, None])),
        (json!({ "defaults": hosted, "entries": { "main": { "model": "mock/m" } } }), Some([None, None])),
        (json!({ "defaults": hosted }), Some([None, Some("mock/m")])),
        (json!({ "list": [{ "id": "work", "model": "hosted/m" }, { "id": "main" }] }), Some([Some("main"), None])),
        (json!({ "entries": { "work": {}, "main": hosted } }), Some([Some("main"), Some("mock/m")])),
        (json!({ "entries": { "work": {}, "home": {} } }), None),
        (json!({ "defaults": { "compaction": { "model": "cheap/m" } } }), None),
    ];
    let mut bridge = lending("openclaw", true);
    for (agents, named) in cases {
        bridge.recording["agents"] = agents.clone();
        let outcome = bridge.compact();
        let call = list(&outcome["modelCalls"]).first();
        assert_eq!(call.map(|call| ["agentId", "model"].map(|field| call[field].as_str())), named, "{agents}");
        assert_eq!(text(&outcome["summary"]).contains(LENT_SUMMARY), named == Some([None, None]), "{agents}");
        let hints =
            ["allowAgentIdOverride", "allowModelOverride"].map(|it| outcome["warnings"].to_string().contains(it));
        assert_eq!(hints, named.unwrap_or_default().map(|name| name.is_some()), "{agents}");
    }
}

#[test]
fn openclaw_lends_no_model_or_login_that_the_session_has_left() {
    let cases = [
        ("entry", json!({ "providerOverride": "local", "modelOverride": "private" }), "switched away from mock/m"),
        ("entry", json!({ "authProfileOverrideSource": "user" }), "a login of its own"),
        ("lastReply", json!({ "provider": "local" }), "switched away from local/m"),
        ("context", json!({}), "did not show which model"),
    ];
    for (field, value, reason) in cases {
        let mut bridge = lending("openclaw", true);
        bridge.recording[field] = value;
        let outcome = bridge.compact();
        assert_eq!((&outcome["modelCalls"], text(&outcome["summary"])), (&json!([]), "The model wrote this."));
        assert_has(text(&outcome["warnings"][0]), &[reason]);
    }
}

#[test]
fn a_model_whose_replies_show_no_ending_is_paid_only_once() {
    let mut bridge = lending("openclaw", true);
    bridge.recording["completion"] = json!({ "stopReason": null, "usage": {} });
    let outcome = bridge.compact();
    assert_eq!((list(&outcome["modelCalls"]).len(), text(&outcome["summary"])), (1, "The model wrote this."));
}

#[test]
fn a_poll_or_a_reply_that_is_lost_is_sent_again() {
    let mut bridge = lending("pi", true);
    bridge.recording["lost"] = json!(["prompts", "prompts", "replies"]);
    assert_has(text(&bridge.compact()["summary"]), &[&format!("⟦summary by mine⟧\n{LENT_SUMMARY}")]);
}

#[test]
fn an_interrupted_opencode_stops_its_model() {
    let mut bridge = lending("opencode", true);
    bridge.recording["interrupts"] = true.into();
    let outcome = bridge.compact();
    assert_eq!((&outcome["stopped"], &outcome["warnings"]), (&json!(["child"]), &json!([])));
}

#[test]
fn opencode_lends_the_model_that_its_user_chose_for_summaries() {
    let mut bridge = lending("opencode", true);
    assert_eq!(bridge.compact()["modelCalls"][0]["model"], json!({ "providerID": "mock", "modelID": "m" }));
    bridge.recording["config"] = json!({ "agent": { "compaction": { "model": "router/maker/cheap" } } });
    assert_eq!(bridge.compact()["modelCalls"][0]["model"], json!({ "providerID": "router", "modelID": "maker/cheap" }));
}

#[test]
fn a_span_that_pi_prepares_has_the_files_of_its_scripts() {
    let calls = [("read", "a.rs"), ("edit", "b.rs"), ("bash", "c.rs")]
        .map(|(name, path)| json!({ "name": name, "arguments": { "path": path } }));
    let messages =
        json!([{ "role": "toolResult", "nestedCalls": { "calls": calls } }, { "role": "user", "content": "Go on." }]);
    let script = "const { earlyPreparation, spanOf } = await import(process.argv[1]);
        const context = [{ sourceEntry: { type: 'message' }, messages: JSON.parse(process.argv[2]) }];
        console.log(JSON.stringify(spanOf(earlyPreparation(context, 1), []).suffix));";
    let (home, mut node) = (Home::new(), Command::new("node"));
    home.run(&["bridge", "pi", "bridge"]).ok();
    node.args(["--input-type=module", "-e", script]).arg(home.path("bridge/pi-span.js")).arg(messages.to_string());
    let suffix = Finished::from(node.output().unwrap()).json();
    assert_eq!([&suffix["readFiles"], &suffix["modifiedFiles"]], [&json!(["a.rs"]), &json!(["b.rs"])]);
}

#[test]
fn an_answer_whose_summary_is_no_text_is_refused() {
    let other = MockService::start(|_| r#"{ "summary": null }"#);
    for agent in AGENTS {
        let bridge = Bridge::echoing(agent);
        bridge.home.run(&["bridge", agent, "bridge", "--url", &other.url("")]).ok();
        let outcome = bridge.compact();
        assert_eq!(outcome["summary"], "The model wrote this.", "{agent}");
        assert_has(text(&outcome["warnings"][0]), &["status 200 and no summary"]);
    }
}
