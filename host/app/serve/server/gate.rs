//! The checks that a request must pass before any work is done for it: the token, and the limits.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http_body_util::BodyExt;
use recap_core::formats::wire;
use recap_core::json::raw::JsonStats;
use recap_sandbox::memory::Reservation;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::task::AbortOnDropHandle;

use super::body::{self, BodyLimit};
use super::budget::PER_BYTE;
use super::callers::Holder;
use super::{ApiError, Server};
use crate::config::PROXY_ROUTE;

/// A body over this size goes to the bulk workers, because it takes longer than a small request should wait.
const BULK_BYTES: usize = 2 << 20;
pub const WHICH_TOKEN: &str = "the server's RECAP_TOKEN, its ~/.recap/token, or a valid one from `recap token add`";

pub async fn admit(State(server): State<Arc<Server>>, mut request: Request, next: Next) -> Response {
    let started = Instant::now();
    let route = request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str).to_owned();
    // The proxy has a check of its own.
    let is_open = ["/healthz", "/readyz"].contains(&route.as_str()) || route.starts_with(PROXY_ROUTE);
    let holder = if is_open { Ok(None) } else { server.holder(request.headers()).await };
    let response = match holder {
        Err(error) => error.into_response(),
        Ok(None) if is_open => next.run(request).await,
        Ok(Some(Holder::Caller(_))) if route == "/metrics" => {
            ApiError::new(StatusCode::FORBIDDEN, "forbidden", "the metrics need the operator's token").into_response()
        }
        Ok(Some(holder)) => {
            request.extensions_mut().insert(holder);
            next.run(request).await
        }
        Ok(None) if wire::at_route(request.uri().path()).is_some() => {
            let fix = "recap is no model service. To reach one through it, use the base URL /proxy/NAME, and --proxy";
            ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", fix).into_response()
        }
        Ok(None) => {
            let fix = format!("send `Authorization: Bearer TOKEN`, with {WHICH_TOKEN}");
            ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", format!("the token is missing or wrong: {fix}"))
                .into_response()
        }
    };
    server.metrics.answered(route, response.status(), started.elapsed());
    response
}

impl Server {
    async fn holder(&self, headers: &HeaderMap) -> Result<Option<Holder>, ApiError> {
        match headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' ')) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => {
                self.callers.holder_of(token.as_bytes()).await
            }
            _ => Ok(None),
        }
    }

    fn slot(&self) -> Result<OwnedSemaphorePermit, ApiError> {
        let busy =
            |_| ApiError::busy(format!("{} requests are under way (--max-concurrent)", self.settings.max_concurrent));
        self.slots.clone().try_acquire_owned().map_err(busy)
    }

    /// Runs the `work` for a body of `bytes`. A caller that hangs up drops this, which cancels the work.
    pub(super) async fn on_worker<T: Send + 'static>(
        &self,
        bytes: usize,
        work: impl Future<Output = Result<T, ApiError>> + Send + 'static,
    ) -> Result<T, ApiError> {
        let workers = if bytes > BULK_BYTES { &self.bulk_workers } else { &self.workers };
        AbortOnDropHandle::new(workers.spawn(work)).await.unwrap_or_else(|panic| {
            tracing::error!("a request failed: {panic}");
            Err(ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", "recap failed. Its log says why"))
        })
    }

    /// Takes a slot and memory, reads the body and has a worker answer it.
    pub(super) async fn work<F>(
        self: &Arc<Self>,
        request: Request,
        answer: impl FnOnce(Bytes, JsonStats) -> F + Send + 'static,
    ) -> Result<Response, ApiError>
    where
        F: Future<Output = Result<Response, ApiError>> + Send + 'static,
    {
        let (mut body, mut reservation) = (request.into_body(), self.budget.pool.reserve());
        let _slot = self.slot().inspect_err(|_| body::discard(std::mem::take(&mut body)))?;
        let limit = BodyLimit { max_bytes: self.settings.max_body_bytes, per_byte: PER_BYTE };
        let bytes = self.read_body(body, limit, &mut reservation).await?;
        let (server, size) = (self.clone(), bytes.len());
        let work = async move {
            let stats = JsonStats::of(&bytes);
            server.budget.admit_parsed(&mut reservation, stats).await?;
            let (head, answer) = answer(bytes, stats).await?.into_parts();
            let answer = answer.collect().await.map(|whole| whole.to_bytes()).unwrap_or_default();
            reservation.try_resize(answer.len(), usize::MAX);
            Ok(Response::from_parts(head, Bytes::from_owner(ReservedBody { answer, _reservation: reservation }).into()))
        };
        self.on_worker(size, work).await
    }
}

/// A response body that keeps its memory reservation until the caller has read it.
struct ReservedBody {
    answer: Bytes,
    _reservation: Reservation,
}

impl AsRef<[u8]> for ReservedBody {
    fn as_ref(&self) -> &[u8] {
        &self.answer
    }
}
