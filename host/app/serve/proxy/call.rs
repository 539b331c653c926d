//! One request on its way to the upstream: its URL, its headers and its caller.

use std::sync::Arc;

use axum::body::Body;
use axum::http::header::{CONNECTION, CONTENT_ENCODING, CONTENT_LENGTH, USER_AGENT};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::Response;
use bytes::Bytes;
use recap_core::conversation::{Identity, checked_id};
use recap_core::formats::fingerprint::{Digest, digest};
use recap_core::formats::request::Document;
use recap_core::formats::wire::{self, Api};
use recap_core::{Error, ErrorKind, Result, json};
use secrecy::SecretString;
use url::Url;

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
const OF_THE_ACCOUNT: [&str; 7] =
    ["anthropic-", "openai-", "chatgpt-", "cf-aig-", "helicone-", "x-litellm-", "x-portkey-"];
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

pub struct Call {
    pub name: String,
    pub config: ProxyConfig,
    pub(super) setup: Arc<Setup>,
    pub(super) headers: HeaderMap,
    recap: Recap,
    method: Method,
    url: Url,
}

impl Call {
    pub fn new(recap: &Recap, head: Parts) -> Result<Self> {
        let (name, rest) = proxy_in(head.uri.path()).unwrap_or_default();
        let setup = recap.setup();
        let config = setup.config.proxies.get(name)?.clone();
        let url = config.url_of(rest, head.uri.query())?;
        let headers = end_to_end(head.headers);
        let setup = setup.scoped(&Scope::Proxy(name.into()));
        Ok(Self { name: name.into(), config, setup, headers, recap: recap.clone(), method: head.method, url })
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
        let answer = self.setup.models.client_to(&self.url)?.execute(request).await.map_err(|cause| {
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

    /// Identifies the caller and its session at this proxy and route, so that nobody is given another's summary.
    pub(super) fn caller(&self) -> Digest {
        let session = self.id_in(&SESSION_HEADERS).unwrap_or_default();
        digest([self.name.clone(), self.url.to_string(), session].into_iter().chain(self.keys()))
    }

    fn identity(&self) -> Identity {
        Identity {
            agent: format!("proxy {}", self.name),
            caller: Some(digest(self.keys())),
            conversation: self.id_in(&SESSION_HEADERS),
            thread: self.id_in(&THREAD_HEADERS),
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

    pub(super) fn window_of(&self, model: &str) -> Option<usize> {
        let set = self.config.window.or(self.setup.config.window);
        set.or_else(|| self.setup.models.window_at(&self.url, model))
    }

    /// Builds a compaction for this call. The caller's own model summarizes if the config names none.
    pub(super) fn compaction(&self, scope: &Scope, api: Api, document: &Document, window: usize) -> Request {
        let mut request = Request { identity: self.identity(), ..Request::new(&self.recap, scope) };
        request.services.caller_model =
            (!self.has_subscription_token()).then(|| Arc::new(self.own_model(api, document, window)) as _);
        request
    }

    /// Whether the caller has a subscription token. Anthropic takes one only from Claude Code, and would refuse recap.
    fn has_subscription_token(&self) -> bool {
        let betas = self.headers.get_all("anthropic-beta").into_iter().filter_map(|value| value.to_str().ok());
        betas.flat_map(|betas| betas.split(',')).any(|beta| beta.trim().starts_with("oauth-"))
            || self.keys().iter().any(|key| key.starts_with(SUBSCRIPTION_TOKEN))
    }

    fn own_model(&self, api: Api, request: &Document, window: usize) -> HttpModel {
        let is_needed = |name: &str| is_credential(name) || OF_THE_ACCOUNT.iter().any(|start| name.starts_with(start));
        let headers = self.headers.iter().filter(|(name, _)| is_needed(name.as_str()));
        let rule = |name: &str| Some((name.into(), json::parse(request.fields.get(name).json()).ok()?));
        self.setup.models.caller_model(CallerModel {
            service: &self.name,
            id: &request.fields.text("model"),
            url: &self.url,
            api,
            headers: headers.map(|(name, value)| (name.clone(), value.clone())).collect(),
            fields: PRIVACY_FIELDS.into_iter().filter(|name| request.fields.has(name)).filter_map(rule).collect(),
            secrets: self.secrets().into_iter().map(SecretString::from).collect(),
            window,
        })
    }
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
