//! The routes under `/proxy/`: who may use them, and what they take of the server.

use std::sync::Arc;

use axum::Json;
use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::header::{HOST, MAX_FORWARDS, ORIGIN, UPGRADE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::future::BoxFuture;
use http_body_util::BodyExt;
use recap_core::Error;
use recap_sandbox::memory::Reservation;
use serde_json::json;

use super::body::{self, BodyLimit};
use super::budget::PER_STREAM;
use super::callers::Holder;
use super::gate::WHICH_TOKEN;
use super::{ApiError, Server};
use crate::config::proxy_in;
use crate::os;
use crate::serve::proxy::memory::{MemoryShare, PER_BODY_BYTE};
use crate::serve::proxy::{Call, ProxyOutcome};

/// The header for recap's token, since `Authorization` belongs to the upstream.
pub const TOKEN_HEADER: &str = "x-recap-token";

pub async fn forward(State(server): State<Arc<Server>>, request: Request) -> Result<Response, ApiError> {
    let (head, mut body) = request.into_parts();
    let is_for_recap = head.method == Method::OPTIONS && head.headers.get(MAX_FORWARDS).is_some_and(|it| it == "0");
    // It takes no slot, since it mostly waits for the upstream, and idle streams would shut the bridges out.
    let call = server.call(head).await.inspect_err(|_| body::discard(std::mem::take(&mut body)))?;
    if is_for_recap {
        return Ok(Json(json!({ "upstream": call.config.url, "fold": call.config.folds })).into_response());
    }

    let (name, mut share) =
        (call.name.clone(), Share { server: server.clone(), reservation: server.budget.pool.reserve() });
    let (response, mut share) = match call.api() {
        Some(api) => {
            let limit = BodyLimit { max_bytes: server.settings.max_proxied_bytes, per_byte: PER_BODY_BYTE };
            let bytes = server.read_body(body, limit, &mut share.reservation).await?;
            let size = bytes.len();
            let exchange = async move {
                let server = share.server.clone();
                Ok((server.proxy.exchange(&call, api, bytes, &mut share).await?, share))
            };
            server.on_worker(size, exchange).await?
        }
        None => {
            server.budget.admit_stream(&mut share.reservation).await?;
            let body = match body.size_hint().exact() {
                Some(0) => None,
                // A body that is held whole can be sent again.
                Some(bytes) if bytes <= PER_STREAM as u64 / 2 => {
                    let limit = BodyLimit { max_bytes: PER_STREAM, per_byte: 1 };
                    Some(server.read_body(body, limit, &mut share.reservation).await?.into())
                }
                _ => Some(reqwest::Body::wrap_stream(body::steadily(body))),
            };
            server.on_worker(0, async move { Ok((call.send(body).await?, share)) }).await?
        }
    };
    if let Some(outcome) = response.extensions().get::<ProxyOutcome>() {
        server.metrics.proxied(name, outcome);
    }
    share.narrow_to(0);
    // The reservation lasts until the caller has read the answer, or hung up.
    Ok(response.map(|body| {
        Body::new(body.map_frame(move |frame| {
            let _ = &share;
            frame
        }))
    }))
}

impl Server {
    async fn call(&self, mut head: Parts) -> Result<Call, ApiError> {
        let holder = self.check_caller(&head.headers).await?;
        // Codex goes back to plain HTTP at once for this status, and only after many tries for any other.
        if head.headers.get(UPGRADE).is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket")) {
            let fix = "the proxy takes no WebSocket. Use plain HTTP";
            return Err(ApiError::new(StatusCode::UPGRADE_REQUIRED, "no-websocket", fix));
        }
        let mut parameters = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        if parameters.any(|(_, value)| self.callers.may_be_token(value.as_bytes())) {
            let fix = format!("Send the model service's key there, and the token in {TOKEN_HEADER}");
            return Err(Error::input(format!("the query holds recap's token. {fix}")).into());
        }
        self.remove_token(&mut head.headers);
        let name = proxy_in(head.uri.path()).unwrap_or_default().0;
        let is_known = self.recap.setup().config.proxies.by_name.contains_key(name);
        Call::new(&self.recap, head, holder.into_name()).map_err(|error| match is_known {
            true => error.into(),
            false => ApiError::new(StatusCode::NOT_FOUND, "not-found", error.to_string()),
        })
    }

    /// On loopback any program may call, but not a web page, which could send requests there or rebind its name to it.
    async fn check_caller(&self, headers: &HeaderMap) -> Result<Holder, ApiError> {
        let token = headers.get(TOKEN_HEADER).map_or(&[][..], |token| token.as_bytes());
        if let Some(holder) = self.callers.holder_of(token).await? {
            return Ok(holder);
        }
        let fix = format!("In the header {TOKEN_HEADER}, send {WHICH_TOKEN}");
        // A revoked token must stop on loopback too.
        if !self.is_on_loopback || self.callers.may_be_token(token) {
            return Err(ApiError::new(
                StatusCode::UNAUTHORIZED,
                "unauthorized",
                format!("the token is missing or wrong. {fix}"),
            ));
        }
        let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let is_local = |address: &str| os::http_url(address).is_some_and(|url| os::is_loopback(&url));
        let is_cross_site = headers.get("sec-fetch-site").is_some_and(|site| site == "cross-site")
            || text(ORIGIN).is_some_and(|origin| !is_local(origin));
        let cause = match text(HOST).is_some_and(|host| is_local(&format!("http://{host}"))) {
            true if is_cross_site => "the request comes from another site's page",
            true => return Ok(Holder::Operator),
            false => "the Host header does not name this machine",
        };
        Err(ApiError::new(StatusCode::FORBIDDEN, "forbidden", format!("{cause}. {fix}")))
    }

    /// Removes recap's token from every header, since a caller may have sent it as it would to the other routes.
    fn remove_token(&self, headers: &mut HeaderMap) {
        headers.remove(TOKEN_HEADER);
        let has_token = |value: &[u8]| value.split(|&byte| byte == b' ').any(|word| self.callers.may_be_token(word));
        let names = headers.iter().filter(|(_, value)| has_token(value.as_bytes())).map(|(name, _)| name.clone());
        for name in Vec::from_iter(names) {
            headers.remove(name);
        }
    }
}

struct Share {
    server: Arc<Server>,
    reservation: Reservation,
}

impl MemoryShare for Share {
    fn widen_to(&mut self, bytes: usize) -> BoxFuture<'_, recap_core::Result<()>> {
        Box::pin(self.server.budget.admit_whole(&mut self.reservation, bytes))
    }

    fn reserve(&self, bytes: usize, urgent: bool) -> BoxFuture<'_, recap_core::Result<Reservation>> {
        Box::pin(self.server.budget.reserve_for_summary(bytes, urgent))
    }

    fn narrow_to(&mut self, bytes: usize) {
        self.reservation.try_resize(PER_STREAM + bytes, usize::MAX);
    }
}
