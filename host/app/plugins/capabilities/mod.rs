//! The capabilities that the host gives a plugin during a call.

mod http;
mod inner;
mod llm;
mod url_match;

use itertools::Itertools;
use recap_sandbox::RequestedHttpGrant;
use serde_json::Value;

pub use http::HttpGrant;
pub use inner::InnerGrants;
pub use llm::{LlmGrant, StubModel};
pub use url_match::{grant_for, has_grant, lacking_header};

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
    let entry = |requested: &RequestedHttpGrant| {
        let url = Value::from(requested.url.as_str());
        match requested.headers.is_empty() {
            true => format!("{{ url: {url} }}"),
            false => format!("{{ url: {url}, headers: {{ {} }} }}", requested.headers.iter().map(header).join(", ")),
        }
    };
    let http = (!http.is_empty()).then(|| format!("http: [{}]", http.iter().map(entry).join(", ")));
    let grants = llm.then(|| "llm: true".into()).into_iter().chain(http).join(", ");
    format!("plugins: {{ {}: {{ allow: {{ {grants} }} }} }}", Value::from(id))
}

fn how_to_grant(id: &str, llm: bool, http: &[RequestedHttpGrant]) -> String {
    format!("To give it, add this to ~/.recap/recap.json: {}", config_line(id, llm, http))
}
