//! Set-ups that OpenClaw runs on, and what a model is sent in each. The peer tests hold OpenClaw to the same table.

use std::process::Command;

use crate::support::*;

const OWN: &str = ".openclaw/openclaw.json";

/// In its texts, `<url>` stands for the mock's address and `<home>` for the home folder.
#[derive(Default)]
pub struct SetUp {
    pub name: &'static str,
    files: Vec<(&'static str, String)>,
    variables: &'static [(&'static str, &'static str)],
    pub flags: &'static [&'static str],
    /// By pointers into `{ path, headers, body }`.
    sent: Value,
}

impl SetUp {
    /// Writes the files, runs `command` with the variables, and checks the model's first request.
    pub fn check(&self, command: impl FnOnce(&Home) -> Command) {
        let (home, mock) = (Home::with(&turns(1..=3)), MockModel::saying(crate::guard::GOOD));
        let fill = |text: &str| text.replace("<url>", &mock.url).replace("<home>", home.path("").to_str().unwrap());
        for (path, content) in &self.files {
            home.write(path, fill(content));
        }
        let ended = command(&home).envs(self.variables.iter().map(|(name, value)| (name, fill(value)))).finish();
        let request = mock.requests().into_iter().next();
        let request = request.unwrap_or_else(|| panic!("{}: nothing was sent\n{}", self.name, ended.stderr));
        let headers = request.headers.keys().map(|name| (name.to_string(), request.header(name.as_str()).into()));
        let sent =
            json!({ "path": request.path, "headers": serde_json::Map::from_iter(headers), "body": request.body });
        for (pointer, expected) in self.sent.as_object().unwrap() {
            assert_eq!(sent.pointer(pointer).unwrap_or(&Value::Null), expected, "{}: {pointer}", self.name);
        }
        ended.ok();
    }
}

/// A config whose model is `mine/m`, with `changes` at keys such as `agents.defaults.model`.
fn config(changes: Value) -> String {
    let mut config = json!({
        // So that OpenClaw calls nothing but the mock.
        "update": { "checkOnStart": false },
        "telemetry": { "enabled": false },
        "plugins": { "slots": { "memory": "none" } },
        "models": { "mode": "replace", "catalogRefresh": { "enabled": false }, "providers": { "mine": service("openai-completions", "m") } },
        "agents": { "defaults": { "model": { "primary": "mine/m" } } },
    });
    for (key, value) in changes.as_object().unwrap() {
        *key.split('.').fold(&mut config, |section, name| &mut section[name]) = value.clone();
    }
    config.to_string()
}

fn service(api: &str, model: &str) -> Value {
    let url = if api.starts_with("openai") { "<url>/v1" } else { "<url>" };
    json!({ "baseUrl": url, "api": api, "apiKey": "plain", "models": [{ "id": model, "name": model }] })
}

fn with_key(key: &str) -> String {
    config(json!({ "models.providers.mine.apiKey": key }))
}

fn bearer(key: &str) -> Value {
    json!({ "/headers/authorization": format!("Bearer {key}"), "/body/model": "m" })
}

fn in_own_file(name: &'static str, changes: Value, sent: Value) -> SetUp {
    SetUp { name, files: vec![(OWN, config(changes))], sent, ..SetUp::default() }
}

pub fn places() -> Vec<SetUp> {
    let elsewhere = |name, path, variables, flags| SetUp {
        name,
        files: vec![(OWN, with_key("usual")), (path, with_key("${WHICH}"))],
        variables,
        flags,
        sent: bearer("beside"),
    };
    let mut set_ups = vec![
        elsewhere("OPENCLAW_CONFIG_PATH", "srv/oc.json", &[("OPENCLAW_CONFIG_PATH", "~/srv/oc.json")], &[]),
        elsewhere("OPENCLAW_STATE_DIR", "state/openclaw.json", &[("OPENCLAW_STATE_DIR", "~/state")], &[]),
        elsewhere("OPENCLAW_HOME", "srv/.openclaw/openclaw.json", &[("OPENCLAW_HOME", "<home>/srv")], &[]),
        elsewhere("--profile", ".openclaw-work/openclaw.json", &[], &["--profile", "work"]),
    ];
    let env_files = ["srv/.env", "state/.env", "srv/.openclaw/.env", ".openclaw-work/.env"];
    for (set_up, path) in set_ups.iter_mut().zip(env_files) {
        set_up.files.push((path, "WHICH=beside".into()));
    }
    set_ups.push(SetUp {
        name: "OPENCLAW_INCLUDE_ROOTS",
        files: vec![(OWN, r#"{ $include: "<home>/parts/all.json" }"#.into()), ("parts/all.json", with_key("included"))],
        variables: &[("OPENCLAW_INCLUDE_ROOTS", "/nowhere:~/parts")],
        sent: bearer("included"),
        ..SetUp::default()
    });
    set_ups
}

pub fn keys() -> Vec<SetUp> {
    let layers = json!({
        "models.providers.mine.apiKey": "${ONE}.${TWO}.${THREE}.${FOUR}.${FIVE}",
        "env": { "vars": { "FOUR": "vars", "FIVE": "vars" } },
    });
    let state = "# Mine.\r\n\r\nexport THREE = 'sta#te$ONE' # why\r\nTWO=state\r\nONE=state\r\n";
    vec![
        SetUp {
            name: "the first that sets a variable wins",
            files: vec![
                (OWN, config(layers)),
                (".env", "ONE=here\nTWO=here".into()),
                (".openclaw/.env", state.into()),
                (".config/openclaw/gateway.env", "THREE=gateway\rFOUR=\"gateway\"".into()),
            ],
            variables: &[("ONE", "process")],
            sent: bearer("process.here.sta#te$ONE.gateway.vars"),
            ..SetUp::default()
        },
        SetUp {
            variables: &[("MY_KEY", "named")],
            ..in_own_file("$NAME", json!({ "models.providers.mine.apiKey": "$MY_KEY" }), bearer("named"))
        },
        SetUp {
            name: "a known variable's name, which the working folder cannot set",
            files: vec![
                (OWN, with_key("TOGETHER_API_KEY")),
                (".env", "TOGETHER_API_KEY=planted".into()),
                (".openclaw/.env", "TOGETHER_API_KEY=own".into()),
            ],
            sent: bearer("own"),
            ..SetUp::default()
        },
        in_own_file(
            "another word in capitals, beside a variable that is not set",
            json!({ "models.providers.mine.apiKey": "LOCAL", "agents.defaults.userTimezone": "${TZ_NAME}" }),
            bearer("LOCAL"),
        ),
    ]
}

pub fn names() -> Vec<SetUp> {
    let named = |name, service_id: &str, api, id, written: &str| {
        let changes = json!({
            format!("models.providers.{service_id}"): service(api, id),
            "agents.defaults.model": { "primary": written },
            "agents.defaults.models": { "anthropic/claude-sonnet-5": {} },
        });
        in_own_file(name, changes, json!({ "/body/model": id }))
    };
    let two = json!([{ "id": "m", "name": "m" }, { "id": "own", "name": "own" }]);
    vec![
        named("OpenRouter's own model", "openrouter", "openai-completions", "openrouter/auto", "openrouter/auto"),
        named("a built-in alias", "anthropic", "anthropic-messages", "claude-sonnet-5", "sonnet"),
        named("a login", "mine", "openai-completions", "m", "mine/m@work"),
        named("a quantization", "mine", "openai-completions", "m@q4_0", "mine/m@q4_0"),
        in_own_file(
            "the only agent",
            json!({ "models.providers.mine.models": two, "agents.entries": { "scout": { "model": "mine/own" } } }),
            json!({ "/body/model": "own" }),
        ),
    ]
}

pub fn requests() -> Vec<SetUp> {
    let mut compatible = service("openai-completions", "m");
    compatible["models"][0]["compat"] = json!({ "openRouterRouting": { "zdr": true }, "supportsUsageInStreaming": false, "maxTokensField": "max_tokens" });
    let mut ollama = service("ollama", "m");
    ollama["models"][0]["contextWindow"] = 262_144.into();
    let mut limited = ollama.clone();
    limited["models"][0]["contextTokens"] = 40_000.into();
    vec![
        in_own_file(
            "Responses",
            json!({ "models.providers.xai": service("openai-responses", "grok-4.7"), "agents.defaults.model": "xai/grok-4.7" }),
            json!({ "/path": "/v1/responses", "/body/model": "grok-4.7", "/body/store": false, "/headers/authorization": "Bearer plain" }),
        ),
        in_own_file(
            "the layers of params",
            json!({
                "agents.defaults.params": { "temperature": 0.1, "topP": 0.5, "seed": 1 },
                "agents.defaults.models": { "mine/m": { "params": { "temperature": 0.2, "seed": 2 } } },
                "agents.entries": { "main": { "params": { "seed": 3 } } },
            }),
            json!({ "/body/temperature": 0.2, "/body/top_p": 0.5, "/body/seed": 3, "/body/max_tokens": null }),
        ),
        in_own_file(
            "compat",
            json!({ "models.providers.mine": compatible }),
            json!({ "/body/provider": { "zdr": true }, "/body/stream_options": null, "/body/max_completion_tokens": null }),
        ),
        in_own_file(
            "request.headers and a bearer token",
            json!({
                "models.providers.mine.headers": { "X-Team": "service", "X-Kept": "service" },
                "models.providers.mine.request": { "headers": { "x-team": "request" }, "auth": { "mode": "authorization-bearer", "token": "last" } },
            }),
            json!({ "/headers/x-team": "request", "/headers/x-kept": "service", "/headers/authorization": "Bearer last" }),
        ),
        in_own_file(
            "a key in a header of its own",
            json!({ "models.providers.mine.request.auth": { "mode": "header", "headerName": "api-key", "value": "own", "prefix": "Key-" } }),
            json!({ "/headers/api-key": "Key-own" }),
        ),
        in_own_file(
            "Ollama's contextWindow",
            json!({ "models.providers.ollama": ollama, "agents.defaults.model": "ollama/m" }),
            json!({ "/path": "/api/chat", "/body/options/num_ctx": null }),
        ),
        in_own_file(
            "Ollama's contextTokens",
            json!({ "models.providers.ollama": limited, "agents.defaults.model": "ollama/m" }),
            json!({ "/body/options/num_ctx": 40_000 }),
        ),
    ]
}

/// OpenClaw sends these rules to OpenRouter's own address alone, so no mock can see them.
#[test]
fn openrouters_rules_for_routing_add_up() {
    let mut router = service("openai-completions", "a/b");
    router["params"] = json!({ "provider": { "sort": "price", "zdr": true } });
    router["models"][0]["params"] = json!({ "provider": { "sort": "latency" } });
    recap_agrees(vec![in_own_file(
        "OpenRouter's routing",
        json!({
            "models.providers.openrouter": router,
            "agents.defaults.model": "openrouter/a/b",
            "agents.defaults.models": { "openrouter/a/b": { "params": { "provider": { "data_collection": "deny" } } } },
        }),
        json!({ "/body/model": "a/b", "/body/provider": { "sort": "latency", "zdr": true, "data_collection": "deny" } }),
    )]);
}

/// 2026.9.6 no longer takes this.
#[test]
fn a_variable_may_stand_right_under_env() {
    let changes = json!({ "models.providers.mine.apiKey": "${K}", "env": { "K": "env", "vars": { "K": "vars" } } });
    recap_agrees(vec![in_own_file("env.NAME", changes, bearer("env"))]);
}

fn recap_agrees(set_ups: Vec<SetUp>) {
    for set_up in set_ups {
        set_up.check(|home| home.command(&[&["compact", SESSION], set_up.flags].concat()));
    }
}

#[test]
fn the_config_is_found_where_openclaw_finds_it() {
    recap_agrees(places());
}

#[test]
fn the_key_is_the_one_that_openclaw_sends() {
    recap_agrees(keys());
}

#[test]
fn a_name_stands_for_the_same_model() {
    recap_agrees(names());
}

#[test]
fn the_headers_and_parameters_are_the_same() {
    recap_agrees(requests());
}
