//! The HTTP grant: where requests may go, and what never comes back.

use axum::http::StatusCode;

use crate::support::*;

/// It has characters that JSON and URLs escape.
fn key() -> String {
    ["plain", "words/with", "signs+7"].join("-")
}

fn granted(service: &MockService) -> Home {
    let home = Home::with(&turns(1..=6));
    let grant = json!([{ "url": service.url("/v1"), "headers": { "authorization": "Bearer ${KEY}" } }]);
    home.set("env.KEY", key()).set("recap.plugins.actor.allow.http", grant);
    home
}

fn courier<'a>(home: &'a Home, settings: &str) -> &'a Home {
    home.install("actor", guest("courier"));
    home.compaction("provider", "actor").set("recap.plugins.actor.settings", settings)
}

fn fetching(home: &Home, code: &str) -> String {
    home.script("actor.js", format!("export async function summarize() {{ {code} }}"));
    let run = home.run(&["compact", SESSION, "--dry-run", "--verbose"]);
    run.stdout + &run.stderr
}

#[test]
fn a_component_sends_a_request_and_the_host_adds_the_key() {
    let service = MockService::start(|hit| format!("got {}", hit.body));
    let home = granted(&service);
    let summary = courier(&home, &format!("post {} /v1/a/../compact?x=1", service.address)).summary(&[]);
    assert_has(&summary, &["came back 200", "got a parcel"]);
    let hit = &service.hits()[0];
    assert_eq!(hit.path, "/v1/compact?x=1");
    assert_eq!(hit.headers["authorization"], format!("Bearer {}", key()));
}

#[test]
fn no_request_leaves_the_grant() {
    let (service, other) = (MockService::start(|_| "inside"), MockService::start(|_| "outside"));
    let (ours, theirs) = (service.address.as_str(), other.address.as_str());
    let port = ours.rsplit(':').next().unwrap();
    for (authority, path) in [
        (theirs, "/v1/x"),
        (&format!("127.0.0.10:{port}"), "/v1/x"),
        (&format!("localhost:{port}"), "/v1/x"),
        (&format!("{ours}@{theirs}"), "/v1/x"),
        (&format!("user:word@{ours}"), "/v1/x"),
        (ours, "/v10/x"),
        (ours, "/"),
        (ours, "/v1/../admin"),
        (ours, "/v1/%2e%2E/admin"),
        (ours, "/v1/..%2fadmin"),
        (ours, "/v1/%252e%252e%255cadmin"),
        (ours, "/v1/..;/admin"),
        (ours, "//v1/x"),
    ] {
        let url = format!("http://{authority}{path}");
        assert_has(&courier(&granted(&service), &format!("post {authority} {path}")).refusal(&[]), &["(denied)"]);
        assert_has(&granted(&service).script_actor("js", &format!("get {url}")).refusal(&[]), &["(denied)"]);
    }
    let home = granted(&service);
    assert_has(&fetching(&home, &format!("await fetch('https://{ours}/v1/x')")), &["(denied)"]);
    assert_has(&fetching(&home, &format!("await fetch('http://{ours}/v1/x', {{ method: 'trace' }})")), &["(denied)"]);
    assert_has(&fetching(&home, "await fetch('file:///v1/x')"), &["starts with http://"]);
    assert_has(&courier(&home, "post-to-a-long-name").refusal(&[]), &["the authority was refused"]);
    assert_eq!((service.hits().len(), other.hits().len()), (0, 0));
}

#[test]
fn a_longer_host_name_is_not_covered() {
    // The mock is the proxy, so that it would see a request to any name.
    let (proxy, home) = (MockService::start(|_| "proxied"), Home::with(&turns(1..=6)));
    home.set("recap.plugins.actor.allow.http", json!([{ "url": "http://api.example.invalid" }]));
    let get = |host: &str| {
        home.script_actor("js", &format!("get http://{host}/x"));
        home.command(&["compact", SESSION, "--dry-run"]).env("http_proxy", proxy.url("")).finish()
    };
    for host in ["api.example.invalid.evil.invalid", "evil-api.example.invalid", "sub.api.example.invalid"] {
        assert_has(&get(host).failed(), &["(denied)"]);
    }
    assert!(proxy.hits().is_empty());
    assert_has(&get("API.example.invalid:80").ok().stdout, &["proxied"]);
}

#[test]
fn a_redirect_is_returned_and_not_followed() {
    let other = MockService::start(|_| "outside");
    let target = other.url("/v1/x");
    let service = MockService::start(move |_| (StatusCode::TEMPORARY_REDIRECT, [("location", target.clone())]));
    let home = granted(&service);
    assert_has(
        &home.script_actor("js", &format!("get {}", service.url("/v1/x"))).summary(&["--dry-run"]),
        &["came back 307"],
    );
    assert_has(&courier(&home, &format!("post {} /v1/x", service.address)).summary(&[]), &["came back 307"]);
    assert_eq!((service.hits().len(), other.hits().len()), (2, 0));
}

#[test]
fn an_echoed_key_reaches_neither_the_plugin_nor_the_summary_nor_the_log() {
    let service = MockService::start(|hit| {
        let sent = hit.headers["authorization"].to_str().unwrap().to_owned();
        let key = sent.trim_start_matches("Bearer ");
        let escapes = [("/", "/"), ("/", r"\/"), ("+", r"\u002B"), ("/", "%2F"), ("+", "&#43;")];
        let echoes = escapes.map(|(plain, escaped)| format!("<{}>", key.replace(plain, escaped)));
        (StatusCode::UNAUTHORIZED, [("x-echo", sent)], echoes.concat())
    });
    let home = granted(&service);
    // Reversed, so that only what the plugin never got is absent, whatever is masked later.
    let code = format!(
        "const answer = await fetch('{}');
         const seen = `${{answer.headers.get('X-Echo')}} ${{await answer.text()}}`;
         console.warn(seen);
         return `${{seen}} ${{[...seen].reverse().join('')}}`;",
        service.url("/v1/x")
    );
    let said = fetching(&home, &code);
    assert_has(&said, &[&format!("[redacted] {}", "<[redacted]>".repeat(5))]);
    assert_lacks(&said, &["words", "sdrow"]);
    let summary = courier(&home, &format!("post {} /v1/x", service.address)).summary(&[]);
    assert_has(&summary, &["came back 401"]);
    assert_lacks(&home.read(SESSION), &["plain-words"]);
}

#[test]
fn a_plugin_cannot_steer_a_request_or_hide_the_answer_with_headers() {
    let service = MockService::start(|_| ([("content-encoding", "gzip")], "packed"));
    let headers =
        "{ Host: 'other', range: 'bytes=0-3', 'accept-encoding': 'gzip', authorization: 'mine', 'x-own': 'kept' }";
    let said =
        fetching(&granted(&service), &format!("await fetch('{}', {{ headers: {headers} }})", service.url("/v1/x")));
    assert_has(&said, &["compressed its answer"]);
    let sent = &service.hits()[0].headers;
    assert_eq!([&sent["host"], &sent["accept-encoding"], &sent["x-own"]], [&service.address, "identity", "kept"]);
    assert_eq!(Vec::from_iter(sent.get_all("authorization")), [&format!("Bearer {}", key())]);
    assert!(!sent.contains_key("range"));
}

#[test]
fn calls_and_bytes_are_capped() {
    let service = MockService::start(|hit| "x".repeat(if hit.path.ends_with("large") { 9 << 20 } else { 1 }));
    let (home, url) = (granted(&service), service.url("/v1/"));
    home.set("recap.limits", json!({ "httpCalls": 3, "httpBytes": "1mb" }));
    assert_has(&fetching(&home, &format!("for (;;) await fetch('{url}');")), &["limits.httpCalls"]);
    let upload = format!("await fetch('{url}', {{ method: 'POST', body: 'x'.repeat(2 << 20) }})");
    assert_has(&fetching(&home, &upload), &["limits.httpBytes"]);
    assert_eq!(service.hits().len(), 3);
    assert_has(&fetching(&home, &format!("await fetch('{url}large')")), &["limits.httpBytes"]);
    assert_has(
        &fetching(home.set("recap.limits", json!({})), &format!("await fetch('{url}large')")),
        &["limit of 8 MiB"],
    );
}

#[test]
fn waiting_costs_the_compaction_time_and_only_running_costs_the_plugin_any() {
    let service = MockService::start(|hit| {
        std::thread::sleep(std::time::Duration::from_secs(if hit.path.ends_with("late") { 3 } else { 600 }));
        "at last"
    });
    let (home, url) = (granted(&service), service.url("/v1/"));
    home.set("recap.limits.timeoutSeconds", 2);
    assert_has(&fetching(&home, &format!("return (await fetch('{url}late')).text();")), &["at last"]);
    let spin = format!("fetch('{url}'); await new Promise((wake) => setTimeout(wake, 100)); for (;;);");
    assert_has(&fetching(&home, &spin), &["time limit of 2s"]);
    let impatient = format!("await fetch('{url}', {{ signal: AbortSignal.timeout(50) }})");
    assert_has(&fetching(&home, &impatient), &["TimeoutError: no answer in 50 ms"]);
    home.compaction("timeoutSeconds", 4);
    assert_has(&fetching(&home, &format!("await fetch('{url}')")), &["ran out of its 4s"]);
}

#[test]
fn a_grant_that_is_unclear_or_lacks_its_key_sends_nothing() {
    let service = MockService::start(|_| "inside");
    let home = granted(&service);
    home.script_actor("js", &format!("get {}", service.url("/v1/x"))).set("env", json!({}));
    assert_has(&home.refusal(&[]), &["KEY", "not set"]);
    for url in
        ["api.example.invalid", "https://*.example.invalid/", "https://me:word@example.invalid/", &service.url("/?k=1")]
    {
        let said = home.set("recap.plugins.actor.allow.http", json!([{ "url": url }])).refusal(&[]);
        assert_has(&said, &["recap.plugins.actor.allow.http[0].url must be an address"]);
    }
    assert!(service.hits().is_empty());
}

#[test]
fn the_example_calls_a_hosted_compaction_api() {
    let service = MockService::start(|hit| {
        let mut request: Value = serde_json::from_str(&hit.body).unwrap();
        for message in request["messages"].as_array_mut().unwrap() {
            message["content"] = text(&message["content"]).split(" the quick").next().into();
        }
        axum::Json(json!({ "messages": request["messages"] }))
    });
    let (home, example) = (Home::with(&turns(1..=6)), repo("examples/providers/morph.js"));
    let said = home.run(&["plugin", "install", example.to_str().unwrap()]).ok().stdout;
    assert_has(
        &said,
        &[r#"{ url: "https://api.morphllm.com/v1/", headers: { authorization: "Bearer ${YOUR_KEY}" } }"#],
    );
    let grant = json!([{ "url": service.url("/v1/"), "headers": { "authorization": format!("Bearer {}", key()) } }]);
    home.set("recap.plugins.morph", json!({ "allow": { "http": grant }, "settings": { "url": service.url("/v1/") } }));
    home.compaction("provider", "morph").summary(&["--focus", "foxes"]);
    home.say(&turns(7..=9));
    assert_has(body(&home.summary(&[])), &["User: @u1 Tell me more about foxes.\nAgent: @a1\n", "Agent: @a9"]);
    let hit = &service.hits()[0];
    assert_eq!(
        (hit.path.as_str(), text(&serde_json::from_str::<Value>(&hit.body).unwrap()["query"])),
        ("/v1/compact", "foxes")
    );
}

#[test]
fn a_key_is_redacted_from_the_answers_under_every_grant() {
    let service = MockService::start(|_| format!("last saw <{}>", key()));
    let keyed = json!({ "url": service.url("/v1/"), "headers": { "x-api-key": key() } });
    let home = granted(&service);
    home.set("recap.plugins.actor.allow.http", json!([keyed, { "url": service.url("/public/") }]));
    assert_has(&home.script_actor("js", &format!("get {}", service.url("/public/x"))).summary(&[]), &["<[redacted]>"]);
    assert!(!service.hits()[0].headers.contains_key("x-api-key"));
}

#[test]
fn an_answer_counts_against_the_servers_memory() {
    let service = MockService::start(|hit| " ".repeat(hit.path.rsplit('/').next().unwrap().parse().unwrap()));
    for (bytes, is_refused) in [(2_000_000, false), (13_000_000, true)] {
        let home = granted(&service);
        courier(&home, &format!("post {} /v1/{bytes}", service.address));
        let request = json!({ "messages": turns(1..=6), "fallback": false });
        let (_, said) = Server::start(&home, &["--max-memory", "128mb"]).post("/v1/summarize", &request);
        assert_eq!(said.to_string().contains("the server has no room for a body of"), is_refused, "{said}");
    }
}
