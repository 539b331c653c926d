//! What the server does for a bridge between its requests: the lent model, prepared summaries and a provider's state.

mod interleaving;
mod model;
mod preparing;
mod replicas;
mod state;

use crate::support::*;

/// The provider `mine` has the `llm` grant. `script` may use `llm` and `state`.
fn providing(script: &str) -> Home {
    providing_in(Home::new(), script)
}

fn providing_in(home: Home, script: &str) -> Home {
    let source = format!("import {{ llm, state }} from 'recap'; export const summarize = {script};");
    home.write(".recap/plugins/mine.js", source);
    home.compaction("provider", "mine").unguarded().set("recap.plugins.mine.allow.llm", true);
    home
}

const ASKS: &str = "() => llm.complete({ user: 'From the plugin.' })";

fn request(messages: &[Value]) -> Value {
    json!({ "messages": messages, "conversation": "one" })
}

fn with(mut request: Value, field: &str, value: impl Into<Value>) -> Value {
    request[field] = value.into();
    request
}

/// Each record's outcome and tokens, the oldest first.
fn history(home: &Home) -> Vec<String> {
    let lines = match home.postgres() {
        Some(postgres) => postgres.sql("SELECT line FROM history ORDER BY id"),
        None => std::fs::read_to_string(home.path(".recap/history.jsonl")).unwrap_or_default(),
    };
    let records = lines.lines().flat_map(serde_json::from_str::<Value>);
    records.map(|record| format!("{} {}", text(&record["outcome"]), record["modelTokens"])).collect()
}
