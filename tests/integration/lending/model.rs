//! A lent model has the limits of any other, and is used only where the operator has not chosen one.

use super::*;

fn summarize(server: &Server) -> Exchange {
    Exchange::begin(server, "summarize", &request(&turns(1..=8)))
}

#[test]
fn the_allowances_hold() {
    let asks_on = "async () => {
      for (let calls = 0; ; calls++) {
        try { await llm.complete({ user: 'More.', maxTokens: 100 }); } catch { return `${calls} calls.`; }
      }
    }";
    for (limit, value, calls) in [("llmCalls", 3, 3), ("llmTokens", 14, 2)] {
        let home = providing(asks_on);
        let server = Server::start(home.set(&format!("recap.limits.{limit}"), value), &[]);
        let (answer, prompts) = summarize(&server).finish(&server, "Yes.");
        assert_eq!((body(text(&answer["summary"])), prompts), (&format!("{calls} calls.")[..], calls), "{limit}");
        assert_eq!(history(&home), [format!("compacted {}", calls * 103)]);
    }
}

#[test]
fn at_the_deadline_the_prompt_is_taken_back() {
    let home = providing(ASKS);
    let server = Server::start(&home, &[]);
    summarize(&server).finish(&server, "The plugin is loaded now.");
    let exchange = Exchange::begin(&server, "summarize", &with(request(&turns(1..=8)), "timeoutMs", 3000));
    let prompt = exchange.prompt(&server).unwrap();
    assert_eq!(exchange.poll(&server, &[&prompt])["finished"], json!([prompt["id"]]));
    assert_eq!(exchange.answer().0, 504);
}

/// The server has one place, so a job that stayed would hold up the next request.
#[test]
fn a_bridge_that_dies_leaves_no_job() {
    let home = providing("async () => (await llm.complete({ user: 'One.' })) + (await llm.complete({ user: 'Two.' }))");
    let server = Server::start(&home, &["--max-concurrent", "1"]);
    for route in ["summarize", "prepare"] {
        let exchange = Exchange::begin(&server, route, &request(&turns(1..=8)));
        exchange.reply(&server, &exchange.prompt(&server).unwrap(), "First. ");
        let (prompt, channel) = (exchange.prompt(&server).unwrap(), exchange.channel.clone());
        drop(exchange);
        let late = json!({ "channel": channel, "id": number(&prompt["id"]) + 1, "text": "Late." });
        wait_until("the channel is closed", || server.post("/v1/replies", &late).0 == 404);
        assert_eq!(Exchange::begin(&server, "commit", &request(&turns(1..=8))).answer().0, 404);
        assert_eq!(body(text(&summarize(&server).finish(&server, "Anew.").0["summary"])), "Anew.Anew.");
    }
    assert_eq!(history(&home), ["compacted 206", "discarded 103", "compacted 206"]);
}

#[test]
fn a_model_in_recaps_config_is_used_where_it_was_chosen() {
    let throws = "() => { throw new Error('no'); }";
    // The key that names the model, whether the provider calls one, and who writes the summary.
    let cases = [
        ("recap.agents.pi.model", true, "Configured."),
        ("recap.agents.pi.model", false, "Configured."),
        ("agents.defaults.compaction.model", true, "Configured."),
        ("agents.defaults.compaction.model", false, "Lent."),
        ("recap.agents.opencode.model", true, "Lent."),
    ];
    let mock = MockModel::saying("Configured.");
    for (key, calls_model, expected) in cases {
        let home = providing(if calls_model { ASKS } else { throws });
        home.set("models.providers.mock", json!({ "baseUrl": format!("{}/v1", mock.url), "contextWindow": 100_000 }));
        let server = Server::start(home.set("recap.plugins.mine.allow.llm", calls_model).set(key, "mock/m"), &[]);
        let exchange = Exchange::begin(&server, "summarize", &with(request(&turns(1..=8)), "agent", "pi"));
        assert_eq!(body(text(&exchange.finish(&server, "Lent.").0["summary"])), expected, "{key} {calls_model}");
    }
}

#[test]
fn the_doctor_names_the_model() {
    let home = Home::new();
    let server = Server::start(&home, &[]);
    home.run(&["bridge", "pi", "--url", &server.url()]).ok();
    let lent = "the session's own model, which pi calls on its own login";
    let said = || home.run(&["doctor", "pi"]).stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(&said(), &[&format!("If that fails, the built-in summarizer sends the text to {lent}")]);
    home.compaction("provider", "hybrid");
    assert_has(&said(), &[lent, "tries the same model", "extractive is tried in its place"]);
    assert_lacks(&said(), &["allow: { llm"]);
    home.set("recap.agents.pi.model", "openai/gpt-5-mini");
    assert_has(&said(), &["openai/gpt-5-mini"]);
    assert_lacks(&said(), &[lent]);
}

#[test]
fn a_replica_that_lacks_the_channel_ends_the_connection() {
    use std::io::Write;
    let home = Home::new();
    let server = Server::start(&home, &[]);
    for (route, expected) in [("prompts", 200), ("replies", 404)] {
        let (mut stream, body) =
            (std::net::TcpStream::connect(&server.address).unwrap(), r#"{"channel":"other","id":1}"#);
        let head = format!("host: {}\r\nauthorization: Bearer {}", server.address, server.token);
        write!(stream, "POST /v1/{route} HTTP/1.1\r\n{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
        assert_has(&std::io::read_to_string(stream).unwrap(), &[&format!("HTTP/1.1 {expected}"), "connection: close"]);
    }
}
