//! Whether Codex's requests would go through the proxy.

use recap_core::text::printable_line;
use reqwest::header::MAX_FORWARDS;
use reqwest::{Method, Url};
use serde_json::Value;

use super::server::{self, Route};
use crate::agents::bridges;
use crate::config::{Config, proxy_in};

const FIX: &str = "Run `recap setup`, or follow the steps that `recap bridge codex` prints";
const UNDO: &str = "If you took it out on purpose, run `recap bridge codex --undo`";

pub async fn check(config: &Config, problems: &mut Vec<String>, risk: &mut Option<String>) -> Route {
    let route = Route { provider: Some(config.provider_for_bridge().into()), ..Route::default() };
    let Ok(url) = proxy().map_err(|problem| problems.push(problem)) else { return route };
    // If the server does not answer, the server check reports that.
    if let Some(answer) = ask_about(&url).await {
        problems.extend(answer["error"]["message"].as_str().map(|problem| printable_line(problem, 500)));
        let name = proxy_in(url.path()).unwrap_or_default().0;
        *risk = (answer["fold"] == true).then(|| {
            format!(
                "the proxy also folds, which can keep Codex from compacting. Set recap.proxies.{name}.fold to false"
            )
        });
    }
    Route { url: Some(url.origin().ascii_serialization()), ..route }
}

/// Returns the URL of the proxy that Codex's config names.
pub fn proxy() -> Result<Url, String> {
    let file = bridges::codex::config_file();
    let shown = file.display();
    let text = std::fs::read_to_string(&file).map_err(|cause| format!("cannot read {shown} ({cause}). {FIX}"))?;
    // The error's full text would quote the line, which may hold a key.
    let config: Value =
        toml_edit::de::from_str(&text).map_err(|cause| format!("{shown} is not valid TOML: {}", cause.message()))?;
    let address = bridges::codex::address_key(&config).iter().fold(&config, |parent, part| &parent[part]);
    let url = address.as_str().and_then(crate::os::http_url).filter(|url| proxy_in(url.path()).is_some());
    url.ok_or_else(|| format!("the model provider in {shown} is not recap's proxy. {FIX}. {UNDO}"))
}

/// Asks the proxy for its settings. It answers this request itself, so the model service is not called.
pub async fn ask_about(url: &Url) -> Option<Value> {
    let request = server::client().ok()?.request(Method::OPTIONS, url.clone()).header(MAX_FORWARDS, 0);
    request.timeout(server::CONNECT_TIME).send().await.ok()?.json().await.ok()
}
