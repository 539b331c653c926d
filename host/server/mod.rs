//! The HTTP server. It keeps nothing between requests and takes no file paths.

mod gate;
mod metrics;
mod openapi;
mod refusal;
mod routes;
pub mod token;

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use secrecy::SecretString;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use crate::pipeline::Recap;
use metrics::Metrics;
use refusal::Refusal;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7327";
pub const DEFAULT_URL: &str = "http://127.0.0.1:7327";

pub struct Settings {
    pub token: SecretString,
    pub max_body_bytes: usize,
    pub max_concurrent: usize,
}

struct Server {
    recap: Recap,
    settings: Settings,
    slots: Semaphore,
    metrics: Metrics,
    /// Compactions run here, and not on the thread that answers `/healthz`.
    workers: Handle,
}

/// Serves until `shutdown`, and then until the requests in flight are answered.
pub async fn serve(
    recap: Recap,
    listener: std::net::TcpListener,
    settings: Settings,
    shutdown: impl Future<Output = ()> + Send + 'static,
) -> std::io::Result<()> {
    let (slots, metrics) = (Semaphore::new(settings.max_concurrent), Metrics::watching(&recap));
    let server = Arc::new(Server { recap, settings, slots, metrics, workers: Handle::current() });
    let router = Router::new()
        .route("/v1/summarize", post(routes::summarize))
        .route("/v1/compact", post(routes::compact))
        .route("/v1/providers", get(routes::providers))
        .route("/openapi.json", get(routes::openapi))
        .route("/metrics", get(routes::metrics))
        .route("/healthz", get(routes::health))
        .fallback(async || {
            Refusal::new(StatusCode::NOT_FOUND, "not-found", "there is no such route. /openapi.json lists them")
        })
        .method_not_allowed_fallback(async || {
            Refusal::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "wrong-method",
                "this route takes another method. See /openapi.json",
            )
        })
        .layer(axum::middleware::from_fn_with_state(server.clone(), gate::admit))
        .with_state(server);
    listener.set_nonblocking(true)?;
    crate::base::blocking(move || {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let listener = tokio::net::TcpListener::from_std(listener)?.tap_io(|socket| _ = socket.set_nodelay(true));
            axum::serve(listener, router).with_graceful_shutdown(shutdown).await
        })
    })
    .await
}
