//! What a request must pass before any work is done for it: the token, and the limits.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::HttpBody;
use axum::extract::{MatchedPath, Request, State};
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use secrecy::ExposeSecret;
use subtle::ConstantTimeEq;
use tokio_util::task::AbortOnDropHandle;

use super::{Refusal, Server};

/// A caller that sends slowly holds a slot.
const BODY_TIME: Duration = Duration::from_secs(30);

pub async fn admit(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let started = Instant::now();
    let route = request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str).to_owned();
    let response = match route == "/healthz" || server.is_authorized(&request) {
        true => next.run(request).await,
        false => {
            let fix = "send `Authorization: Bearer TOKEN`, with the server's RECAP_TOKEN or its ~/.recap/token";
            Refusal::new(StatusCode::UNAUTHORIZED, "unauthorized", format!("the token is missing or wrong: {fix}"))
                .into_response()
        }
    };
    server.metrics.answered(route, response.status(), started.elapsed());
    response
}

impl Server {
    fn is_authorized(&self, request: &Request) -> bool {
        let sent = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        sent.is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case("bearer")
                && bool::from(token.trim().as_bytes().ct_eq(self.settings.token.expose_secret().as_bytes()))
        })
    }

    /// Takes a slot, reads the body and has a worker answer it. A caller that hangs up drops this, which cancels the work.
    pub(super) async fn work<F>(&self, request: Request, answer: impl FnOnce(Bytes) -> F) -> Result<Response, Refusal>
    where
        F: Future<Output = Result<Response, Refusal>> + Send + 'static,
    {
        let _slot = self.slots.try_acquire().map_err(|_| {
            let busy = format!("{} requests are under way (--max-concurrent). Try again", self.settings.max_concurrent);
            Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "busy", busy)
        })?;
        let slow = |_| {
            Refusal::new(StatusCode::REQUEST_TIMEOUT, "timeout", format!("the body took over {BODY_TIME:?} to arrive"))
        };
        let body = tokio::time::timeout(BODY_TIME, self.read_body(request)).await.map_err(slow)??;
        AbortOnDropHandle::new(self.workers.spawn(answer(body))).await.unwrap_or_else(|panic| {
            tracing::error!("a request failed: {panic}");
            Err(Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", "recap failed. Its log says why"))
        })
    }

    async fn read_body(&self, request: Request) -> Result<Bytes, Refusal> {
        let limit = self.settings.max_body_bytes;
        let too_large = || {
            let message = format!("the body is over the limit of {} (--max-body)", indicatif::HumanBytes(limit as u64));
            Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, "too-large", message)
        };
        let body = request.into_body();
        // A length that is announced is refused before any of it is read.
        if body.size_hint().lower() > limit as u64 {
            return Err(too_large());
        }
        match Limited::new(body, limit).collect().await {
            Ok(body) => Ok(body.to_bytes()),
            Err(cause) if cause.is::<LengthLimitError>() => Err(too_large()),
            Err(cause) => Err(crate::base::Error::input(format!("the body broke off: {cause}")).into()),
        }
    }
}
