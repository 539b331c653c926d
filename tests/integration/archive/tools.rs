//! Recall through `recap mcp` and the command line, and what `recap bridge` says of it.

use super::*;

struct Session {
    process: Running,
    requests: usize,
}

impl Session {
    fn open(command: &mut std::process::Command) -> Self {
        let mut session = Self { process: Running::start(command), requests: 0 };
        let client = json!({ "name": "test", "version": "1" });
        let opened = session
            .ask("initialize", json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }));
        assert_eq!(opened["result"]["serverInfo"]["name"], "recap");
        session.process.send(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#);
        session
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.requests += 1;
        self.process
            .send(&json!({ "jsonrpc": "2.0", "id": self.requests, "method": method, "params": params }).to_string());
        serde_json::from_str(&self.process.wait_for(&["}\n"])).unwrap()
    }

    /// Whether the call failed, and its text.
    fn recall(&mut self, arguments: Value) -> (bool, String) {
        let result = &self.ask("tools/call", json!({ "name": "recap_recall", "arguments": arguments }))["result"];
        (result["isError"] == true, text(&result["content"][0]["text"]).into())
    }
}

#[test]
fn mcp_and_the_command_line_answer_as_the_server_does_and_need_none() {
    let (home, mut server) = archiving();
    let summary = summarize(&server, &reading("walrus \x1b[2J"), "");
    let (handle, served) = (handle_in(&summary), ask(&server, &summary, json!({ "query": "walrus" })));
    server.stop();

    assert_eq!(home.run(&["recall", &handle, "walrus", "--json"]).json(), served);
    assert_has(&home.run(&["recall", &handle, "walrus"]).ok().stdout, &["> walrus \n"]);
    assert_has(&home.run(&["recall", &handle, "--entry", "2"]).ok().stdout, &["> → read {\"path\":\"notes.txt\"}"]);

    let mut session = Session::open(&mut home.command(&["mcp"]));
    let tool = &session.ask("tools/list", json!({}))["result"]["tools"][0];
    assert!(tool["inputSchema"]["required"] == json!(["handle"]) && tool["annotations"]["readOnlyHint"] == true);
    assert_eq!(session.recall(json!({ "handle": handle, "query": "walrus" })), (false, text(&served["text"]).into()));
    let (has_failed, said) = session.recall(json!({ "handle": "walrus", "entry": 1 }));
    assert!(has_failed && said.contains("32 hex digits"), "{said}");
    assert!(session.ask("tools/call", json!({ "name": "other" }))["error"].is_object());
    home.set("recap.archive.enabled", false);
    assert_has(&session.recall(json!({ "handle": handle, "entry": 1 })).1, &["the archive is off"]);
    session.process.end().ok();
    assert_has(&home.run(&["mcp"]).failed(), &["Add `recap mcp` to your agent's MCP servers"]);
}

#[test]
fn mcp_and_the_command_line_ask_a_server_from_a_machine_without_an_archive() {
    let ((_home, mut server), laptop) = (archiving(), Home::new());
    let (summary, url) = (summarize(&server, &reading("walrus \x1b[2J"), ""), server.url());
    let (handle, served) = (handle_in(&summary), ask(&server, &summary, json!({ "query": "walrus" })));
    let recall = |arguments: &[&str]| laptop.run(&[&["recall", "--url", &url], arguments].concat());
    assert_has(&recall(&[&handle, "walrus"]).failed(), &["needs a token. Set RECAP_TOKEN"]);
    laptop.write(".recap/token", "wrong");
    assert_has(&recall(&[&handle, "walrus"]).failed(), &["the token is missing or wrong"]);
    laptop.write(".recap/token", &server.token);
    assert_eq!(recall(&[&handle, "walrus", "--json"]).json(), served);
    assert_has(&recall(&[&handle, "walrus"]).ok().stdout, &["> walrus \n"]);
    assert_has(&recall(&["session.jsonl", "walrus"]).failed(), &["a server reads no files"]);

    let mut session = Session::open(&mut laptop.command(&["mcp", "--url", &url]));
    assert_eq!(session.recall(json!({ "handle": handle, "query": "walrus" })), (false, text(&served["text"]).into()));
    assert_has(&session.recall(json!({ "handle": handle, "entry": 999 })).1, &["has no entry 999"]);
    server.stop();
    assert_has(&session.recall(json!({ "handle": handle, "entry": 1 })).1, &["got no answer from", "Check --url"]);
}

#[test]
fn every_bridge_offers_the_archive_and_says_what_it_keeps() {
    for agent in ["openclaw", "pi", "claude-code", "codex", "opencode"] {
        let home = Home::new();
        let said = home.run(&["bridge", agent]).ok().stdout;
        assert_has(&said, &["The archive is off", "not encrypted", "archive.sqlite", "90 days"]);
        assert!(said.contains("recap_recall") || said.contains("mcp"), "{said}");
        let offer = line_with(&said, "archive: {").split(" into").next().unwrap();
        home.write(CONFIG, offer);
        assert_has(&home.run(&["bridge", agent]).ok().stdout, &["The archive is on"]);
    }
    let remote = Home::new().run(&["bridge", "codex", "--url", "https://recap.example"]).ok().stdout;
    assert_has(&remote, &[" mcp --url https://recap.example/"]);
}
