//! Requests one real summary over the route that an agent's compaction would take.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use recap_core::json::{list, string};
use recap_core::text::{printable, printable_line};
use reqwest::Url;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use super::{Finding, Level, Options, finding};
use crate::config::{Agent, BUILTIN, EXTRACTIVE};
use crate::serve::server::{AGENT_HEADER, DEFAULT_URL, token};

/// The shorter of the bridges' default timeouts.
const TIMEOUT: Duration = Duration::from_secs(90);
pub const CONNECT_TIME: Duration = Duration::from_secs(5);

/// What a bridge would send, and where.
#[derive(Default)]
pub struct Route {
    pub url: Option<String>,
    pub token: Option<SecretString>,
    pub token_file: Option<PathBuf>,
    pub provider: Option<String>,
    /// The folder that the agent loads its bridge from.
    pub bridge: Option<PathBuf>,
    /// The provider writes with the model that the agent lends, so only the agent can try it.
    pub needs_agent: bool,
}

impl Route {
    pub fn of_bridge(dir: &Path) -> Option<Self> {
        let (url, token_file) = crate::agents::bridges::defaults(dir)?;
        Some(Self { url: Some(url), token_file: Some(token_file), bridge: Some(dir.into()), ..Self::default() })
    }
}

pub fn client() -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder().no_proxy().connect_timeout(CONNECT_TIME).build()
}

/// Whether a recap answers at the origin of `url`.
pub async fn answers(url: &Url) -> bool {
    let health = async || {
        let request = client().ok()?.get(url.join("/healthz").ok()?).timeout(CONNECT_TIME);
        request.send().await.ok()?.json::<Value>().await.ok()
    };
    health().await.is_some_and(|health| health["status"] == "ok")
}

pub async fn check(route: Route, agent: Option<Agent>, options: &Options, findings: &mut Vec<Finding>) {
    let urls = [options.url.as_ref().map(Url::as_str), route.url.as_deref()]
        .map(|url| url.map(|url| url.trim_end_matches('/')));
    if let [Some(expected), Some(called)] = urls
        && expected != called
    {
        let fix = "Run `recap bridge` with that --url, and install it again";
        findings.push(finding("bridge", Level::Error, format!("the bridge calls {called}, not {expected}. {fix}")));
    }
    let url = urls[0].or(urls[1]).unwrap_or(DEFAULT_URL);
    let mut provider = route.provider.as_deref().unwrap_or(EXTRACTIVE);
    if route.needs_agent {
        let note = format!("{provider} needs the agent's model, so {EXTRACTIVE} is tried in its place");
        findings.push(finding(
            "server",
            Level::Note,
            format!("{note}. `recap history` shows how it does in the agent"),
        ));
        provider = EXTRACTIVE;
    }
    let may_cost = may_cost(url, &route, provider).await;
    if may_cost == Some(true) {
        let cost = format!("{provider} calls a model or an HTTP API, which may cost money");
        let note = match options.paid {
            true => format!("{cost}. It is tried once on a sample, as --paid asks"),
            false => format!("{cost}, so {EXTRACTIVE} is tried in its place. --paid tries {provider} on a sample"),
        };
        findings.push(finding("server", Level::Note, note));
    }
    if may_cost != Some(false) && !options.paid {
        provider = EXTRACTIVE;
    }
    findings.push(match summarize(url, &route, agent, provider).await {
        Ok(outcome) => finding("server", Level::Ok, format!("{url} takes the token, and {outcome}")),
        Err(error) => finding("server", Level::Error, format!("{url} {error:#}")),
    });
}

/// Asks the server whether `provider` has grants, since its config may differ. Returns `None` if it does not say.
async fn may_cost(url: &str, route: &Route, provider: &str) -> Option<bool> {
    if [BUILTIN, EXTRACTIVE].contains(&provider) {
        return Some(provider == BUILTIN);
    }
    let request = client().ok()?.get(format!("{url}/v1/providers")).timeout(TIMEOUT);
    let response = request.bearer_auth(token_of(route).ok()??.expose_secret()).send().await.ok()?;
    let plugins: Vec<Value> = response.json().await.ok()?;
    Some(plugins.iter().any(|plugin| plugin["id"] == provider && list(&plugin["granted"]).next().is_some()))
}

async fn summarize(url: &str, route: &Route, agent: Option<Agent>, provider: &str) -> anyhow::Result<String> {
    let messages = crate::plugins::authoring::cases::sample()?.context_messages()?;
    let body = json!({ "messages": messages, "provider": provider, "fallback": false, "dryRun": true, "timeoutMs": TIMEOUT.as_millis() as u64 });
    let mut request =
        client()?.post(format!("{url}/v1/summarize")).json(&body).timeout(TIMEOUT + Duration::from_secs(1));
    request = request.header(AGENT_HEADER, agent.map_or("", Agent::name));
    let token = token_of(route);
    if let Ok(Some(token)) = &token {
        request = request.bearer_auth(token.expose_secret());
    }
    let started = Instant::now();
    let response = request.send().await.map_err(|_| {
        anyhow!("does not answer. Bridges need it: run `recap serve`, with --listen if this is not its usual address")
    })?;
    token.map_err(|cause| anyhow!("answers, but {cause}"))?;
    let status = response.status();
    ensure!(status != 401, "refuses the token. Give the server and its callers the same RECAP_TOKEN");
    let answer: Value = response.json().await.unwrap_or_default();
    if let Some(message) = answer["error"]["message"].as_str() {
        bail!("made no summary: {}", printable_line(message, 3000));
    }
    answer["summary"]
        .as_str()
        .with_context(|| format!("answers with status {status}, so it is not recap. Check --url"))?;
    Ok(format!(
        "{} summarized a sample in {} ms",
        printable(string(&answer["summarizer"])),
        started.elapsed().as_millis()
    ))
}

/// Returns the token that the bridge would send.
fn token_of(route: &Route) -> anyhow::Result<Option<SecretString>> {
    match (&route.token, &route.token_file) {
        (Some(token), _) => Ok(Some(token.clone())),
        (None, Some(file)) => match std::fs::read_to_string(file) {
            Ok(token) => Ok(Some(token.trim().into())),
            Err(cause) => {
                bail!("the bridge cannot read its token in {} ({cause}). Give it the server's token", file.display())
            }
        },
        (None, None) => Ok(token::find()?),
    }
}
