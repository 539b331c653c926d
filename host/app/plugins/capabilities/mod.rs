//! The capabilities that the host gives a plugin during a call.

mod http;
mod llm;

mod url_match;

use recap_sandbox::RequestedHttpGrant;
use serde_json::Value;

pub use http::HttpGrant;
pub use llm::{LlmGrant, StubModel};
pub use url_match::grant_for;

/// What an operator adds to the config to give these grants.
pub fn config_line(id: &str, llm: bool, http: &[RequestedHttpGrant]) -> String {
    format!("recap: {{ {} }}", grants_entry(id, llm, http))
}

/// Like [`config_line`], but returns only the entry that goes inside `recap`.
pub fn grants_entry(id: &str, llm: bool, http: &[RequestedHttpGrant]) -> String {
    // The plugin names only the headers, so that it cannot suggest another HTTP API's key for them.
    let header = |name: &String| match name.to_lowercase().as_str() {
        "authorization" => r#"authorization: "Bearer ${YOUR_KEY}""#.into(),
        _ => format!(r#"{}: "${{YOUR_KEY}}""#, Value::from(name.as_str())),
    };
    let entry =
        |RequestedHttpGrant { url, headers }: &RequestedHttpGrant| match Vec::from_iter(headers.iter().map(header))
            .join(", ")
        {
            none if none.is_empty() => format!("{{ url: {} }}", Value::from(url.as_str())),
            headers => format!("{{ url: {}, headers: {{ {headers} }} }}", Value::from(url.as_str())),
        };
    let http = (!http.is_empty()).then(|| format!("http: [{}]", Vec::from_iter(http.iter().map(entry)).join(", ")));
    let grants: Vec<_> = llm.then(|| "llm: true".into()).into_iter().chain(http).collect();
    format!("plugins: {{ {}: {{ allow: {{ {} }} }} }}", Value::from(id), grants.join(", "))
}

fn how_to_grant(id: &str, llm: bool, http: &[RequestedHttpGrant]) -> String {
    format!("To give it, add this to ~/.recap/recap.json: {}", config_line(id, llm, http))
}
