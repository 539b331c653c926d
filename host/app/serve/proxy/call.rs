//! One request on its way to the upstream: its URL, its headers and its caller.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::header::{CONNECTION, CONTENT_ENCODING, CONTENT_LENGTH, USER_AGENT};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::Response;
use bytes::Bytes;
use recap_core::conversation::{Identity, checked_id};
use recap_core::formats::fingerprint::{Digest, digest};
use recap_core::formats::request::Document;
use recap_core::formats::wire::{self, Api, Ollama};
use recap_core::{Error, ErrorKind, Result, json};
use secrecy::SecretString;
use serde_json::Value;
use url::Url;

use super::ollama::Served;
use super::window::Window;
use crate::config::{ProxyConfig, Scope, proxy_in};
use crate::engine::llm::{self, CallerModel, HttpModel};
use crate::engine::pipeline::{Recap, Request, Setup};

/// The headers that describe one connection, and are not forwarded.
#[rustfmt::skip]
const HOP_BY_HOP: [&str; 11] = [
    "connection", "keep-alive", "proxy-connection", "proxy-authenticate", "proxy-authorization", "te", "trailer",
    "transfer-encoding", "upgrade", "host", "expect",
];
/// The endings of the names of headers and parameters that hold credentials.
const CREDENTIALS: [&str; 6] = ["authorization", "api-key", "api_key", "apikey", "subscription-key", "auth-token"];
/// The prefixes of other headers that a model service may need on each request, such as a gateway's logging rules.
const OF_THE_ACCOUNT: [&str; 8] =
    ["x-goog-", "anthropic-", "openai-", "chatgpt-", "cf-aig-", "helicone-", "x-litellm-", "x-portkey-"];
/// The fields that say where a request may go, and who may keep it.
const PRIVACY_FIELDS: [&str; 4] = ["provider", "providerOptions", "inference_geo", "no-log"];
/// The headers that name a session: recap's own, then those of Claude Code, Codex and opencode.
const SESSION_HEADERS: [&str; 5] =
    ["x-recap-conversation", "x-claude-code-session-id", "session-id", "session_id", "x-session-id"];
/// The headers that name a sub-agent within a session, for Claude Code and Codex.
const THREAD_HEADERS: [&str; 2] = ["x-claude-code-agent-id", "thread-id"];
/// The prefix of a Claude subscription's token.
const SUBSCRIPTION_TOKEN: &str = "sk-ant-oat";
const MIN_WORDS_KEY_BYTES: usize = 16;
/// A connection that the upstream had already closed fails within a round trip. A later failure may follow real work.
const STALE_WITHIN: Duration = Duration::from_secs(2);
const MAX_RESENDS: usize = 2;
const MAX_ANSWER_BYTES: usize = 1 << 20;

pub struct Call {
    pub name: String,
    pub config: ProxyConfig,
    pub(super) setup: Arc<Setup>,
    pub(super) headers: HeaderMap,
    /// The name of the token that the request came with.
    caller: Option<String>,
    recap: Recap,
    method: Method,
    pub(super) url: Url,
}

impl Call {
    pub fn new(recap: &Recap, head: Parts, caller: Option<String>) -> Result<Self> {
        let (name, rest) = proxy_in(head.uri.path()).unwrap_or_default();
        let setup = recap.setup();
        let config = setup.config.proxies.get(name)?.clone();
        let url = config.url_of(rest, head.uri.query())?;
        let headers = end_to_end(head.headers);
        let setup = setup.scoped(&Scope::Proxy(name.into()));
        Ok(Self { name: name.into(), config, setup, headers, caller, recap: recap.clone(), method: head.method, url })
    }

    /// Returns the wire format of the request's conversation, if any. Another recap's summary request is never folded.
    pub fn api(&self) -> Option<Api> {
        let is_recap = self.headers.get(USER_AGENT).is_some_and(|agent| agent == llm::USER_AGENT);
        wire::at_route(self.url.path()).filter(|_| self.method == Method::POST && !is_recap)
    }

    /// Forwards the request with its original body. Returns before the response's body has arrived.
    pub async fn send(&self, body: Option<reqwest::Body>) -> Result<Response> {
        self.send_with(self.headers.clone(), body).await
    }

    pub(super) async fn send_instead(&self, json: Bytes) -> Result<Response> {
        let mut headers = self.headers.clone();
        headers.remove(CONTENT_LENGTH);
        headers.remove(CONTENT_ENCODING);
        self.send_with(headers, Some(json.into())).await
    }

    async fn send_with(&self, headers: HeaderMap, body: Option<reqwest::Body>) -> Result<Response> {
        let mut request = reqwest::Request::new(self.method.clone(), self.url.clone());
        (*request.headers_mut(), *request.body_mut()) = (headers, body);
        let answer = execute(self.setup.models.client_to(&self.url)?, request).await.map_err(|cause| {
            // The error leaves out the URL, because its query may hold a key.
            let (cause, upstream) = (anyhow::Error::from(cause.without_url()), self.url.origin().ascii_serialization());
            let fix = format!("Check that it is running, and the address of the proxy {}", self.name);
            Error::new(ErrorKind::Model, format!("recap got no answer from {upstream} ({}). {fix}", cause.root_cause()))
        })?;
        if answer.status() == StatusCode::NOT_FOUND && self.api().is_some() {
            let (name, path) = (&self.name, self.url.path());
            tracing::warn!(
                "the upstream of {name} answered 404 at {path}. Check the model, and that /v1 is there once"
            );
        }
        let (head, body) = Response::from(answer).into_parts();
        let mut response = Response::new(Body::new(body));
        (*response.status_mut(), *response.headers_mut()) = (head.status, end_to_end(head.headers));
        Ok(response)
    }

    /// Asks the upstream about itself, with the caller's credentials. A refusal gives `null`, unless it may pass.
    pub(super) async fn ask(&self, url: Url, body: Option<Value>, timeout: Duration) -> Result<Value, ProbeError> {
        let client = self.setup.models.client_to(&url).map_err(|_| ProbeError::Down)?;
        let request = match body {
            Some(body) => client.post(url).json(&body),
            None => client.get(url),
        };
        let failed = |cause: reqwest::Error| if cause.is_timeout() { ProbeError::Slow } else { ProbeError::Down };
        let request = request.headers(self.account_headers()).timeout(timeout).build().map_err(failed)?;
        let response = execute(client, request).await.map_err(failed)?;
        if (502..=504).contains(&response.status().as_u16()) {
            return Err(ProbeError::Down);
        }
        Ok(json::parse(&llm::read_capped(response, MAX_ANSWER_BYTES).await).unwrap_or_default())
    }

    /// Returns the config that a compaction would get now, which may be newer than this request's own.
    pub(super) fn current_setup(&self) -> Arc<Setup> {
        self.recap.setup_for(&Scope::Proxy(self.name.clone()))
    }

    /// Returns whether the upstream is one of the hosted services in the catalog.
    pub(super) fn is_hosted(&self) -> bool {
        llm::is_hosted_service(&self.url)
    }

    /// Identifies the caller by its keys.
    pub(super) fn owner(&self) -> Digest {
        digest(self.keys())
    }

    /// Identifies the proxy, the format, the session and the token, none of which share their folds with another.
    pub(super) fn root(&self, api: Api) -> Digest {
        digest(
            [&self.name, api.spec().name, &self.session().unwrap_or_default()]
                .into_iter()
                .chain(self.caller.as_deref()),
        )
    }

    pub(super) fn session(&self) -> Option<String> {
        self.id_in(&SESSION_HEADERS)
    }

    /// Returns whether the session has an id that no two callers pick by chance.
    pub(super) fn has_unique_session(&self) -> bool {
        self.session().is_some_and(|id| uuid::Uuid::try_parse(&id).is_ok())
    }

    pub(super) fn model(&self, api: Api, document: &Document) -> String {
        api.model_of(self.url.path().trim_end_matches('/'), &document.fields)
    }

    pub(super) fn identity(&self) -> Identity {
        Identity {
            agent: super::at_proxy(&self.name),
            caller: self.caller.clone(),
            keys: Some(self.owner()),
            conversation: self.session(),
            thread: self.id_in(&THREAD_HEADERS),
            project: None,
        }
    }

    /// A header that is no usable id counts as absent, since the request must go on.
    fn id_in(&self, names: &[&str]) -> Option<String> {
        names.iter().find_map(|&name| checked_id(name, Some(self.headers.get(name)?.to_str().ok()?.into())).ok()?)
    }

    /// Returns the keys to redact. Local servers take any word as a key, and redacting "anything" spoils a summary.
    pub(super) fn secrets(&self) -> Vec<String> {
        let is_secret = |key: &String| key.len() >= MIN_WORDS_KEY_BYTES || key.contains(|c: char| c.is_ascii_digit());
        self.keys().into_iter().filter(is_secret).collect()
    }

    fn keys(&self) -> Vec<String> {
        let in_headers = self.headers.iter().filter(|(name, _)| is_credential(name.as_str()));
        let in_headers = in_headers.filter_map(|(_, value)| Some(value.to_str().ok()?.rsplit(' ').next()?.to_owned()));
        let in_query = self.url.query_pairs().filter(|(name, _)| name == "key" || is_credential(name));
        let mut keys: Vec<_> = in_headers.chain(in_query.map(|(_, value)| value.into_owned())).collect();
        keys.sort();
        keys
    }

    pub(super) fn window_of(&self, model: &str) -> Window {
        let set = self.config.window.or(self.setup.config.window);
        let configured = set.or_else(|| self.setup.models.configured_window_at(&self.url, model));
        Window { configured, listed: llm::listed_window_at(&self.url, model), of_ollama: None }
    }

    pub(super) fn request(&self, scope: &Scope) -> Request {
        Request { identity: self.identity(), ..Request::new(&self.recap, scope) }
    }

    /// Builds a compaction for this call. The caller's own model summarizes if the config names none.
    pub(super) fn compaction(
        &self,
        scope: &Scope,
        api: Api,
        document: &Document,
        window: usize,
        ollama: Option<&Served>,
    ) -> Request {
        let mut request = self.request(scope);
        request.services.caller_model =
            (!self.has_subscription_token()).then(|| Arc::new(self.own_model(api, document, window, ollama)) as _);
        request
    }

    /// Whether the caller has a subscription token. Anthropic takes one only from Claude Code, and would refuse recap.
    fn has_subscription_token(&self) -> bool {
        let betas = self.headers.get_all("anthropic-beta").into_iter().filter_map(|value| value.to_str().ok());
        betas.flat_map(|betas| betas.split(',')).any(|beta| beta.trim().starts_with("oauth-"))
            || self.keys().iter().any(|key| key.starts_with(SUBSCRIPTION_TOKEN))
    }

    fn account_headers(&self) -> HeaderMap {
        let is_needed = |name: &str| is_credential(name) || OF_THE_ACCOUNT.iter().any(|start| name.starts_with(start));
        let headers = self.headers.iter().filter(|(name, _)| is_needed(name.as_str()));
        headers.map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    /// Ollama is called through its own API, which is the only one that can forbid it to cut the prompt.
    fn own_model(&self, api: Api, request: &Document, window: usize, ollama: Option<&Served>) -> HttpModel {
        let rule = |name: &str| Some((name.into(), json::parse(request.fields.get(name).json()).ok()?));
        self.setup.models.caller_model(CallerModel {
            service: &self.name,
            id: &self.model(api, request),
            url: ollama.map_or(&self.url, |served| &served.chat_url),
            api: if ollama.is_some() { &Ollama } else { api },
            num_ctx: ollama.map(|served| served.window),
            headers: self.account_headers(),
            fields: PRIVACY_FIELDS.into_iter().filter(|name| request.fields.has(name)).filter_map(rule).collect(),
            secrets: self.secrets().into_iter().map(SecretString::from).collect(),
            window,
        })
    }
}

/// Why the upstream gave no answer about itself.
#[derive(PartialEq, Eq)]
pub(super) enum ProbeError {
    Down,
    Slow,
}

/// Sends `request`, and again if the upstream closed an idle connection just as it was used.
async fn execute(client: reqwest::Client, mut request: reqwest::Request) -> reqwest::Result<reqwest::Response> {
    for _ in 0..MAX_RESENDS {
        let (Some(copy), started) = (request.try_clone(), Instant::now()) else { break };
        match client.execute(std::mem::replace(&mut request, copy)).await {
            Err(cause) if !cause.is_connect() && !cause.is_timeout() && started.elapsed() < STALE_WITHIN => {}
            outcome => return outcome,
        }
    }
    client.execute(request).await
}

fn is_credential(name: &str) -> bool {
    CREDENTIALS.iter().any(|ending| name.ends_with(ending))
}

fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    let listed = headers.get_all(CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed: Vec<_> = listed.flat_map(|names| names.split(',')).map(|name| name.trim().to_owned()).collect();
    for name in listed.iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
    headers
}
