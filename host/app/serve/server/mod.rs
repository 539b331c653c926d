//! The HTTP server. It takes no file paths, and keeps only folds, prepared summaries and state between requests.

mod body;
pub mod budget;
mod callers;
mod connections;
mod error;
mod gate;
mod handlers;
mod handover;
mod metrics;
mod proxied;
mod routes;
mod socket;
pub mod token;

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use secrecy::SecretString;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::engine::pipeline::remote::SpanService;
use crate::engine::pipeline::{Recap, States};
use crate::serve::proxy::Proxy;
use budget::Budget;
use callers::Callers;
use error::ApiError;
pub use handlers::AGENT_HEADER;
pub use handover::bind;
use metrics::Metrics;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7327";
pub const DEFAULT_URL: &str = "http://127.0.0.1:7327";

pub struct Settings {
    pub token: SecretString,
    pub max_body_bytes: usize,
    /// The limit of a conversation behind the proxy, which keeps growing however much of it is folded.
    pub max_proxied_bytes: usize,
    pub max_concurrent: usize,
    pub max_connections: usize,
    pub max_memory_bytes: usize,
    pub grace: Duration,
}

struct Server {
    recap: Recap,
    settings: Settings,
    callers: Arc<Callers>,
    slots: Arc<Semaphore>,
    metrics: Metrics,
    /// The runtime for compactions, which keeps them off the thread that answers `/healthz`.
    workers: Handle,
    /// The runtime for requests with large bodies, which has a lower priority.
    bulk_workers: Handle,
    budget: Budget,
    proxy: Proxy,
    spans: SpanService,
    states: Arc<States>,
    is_on_loopback: bool,
}

/// Serves until `stop`, and then until the requests in flight are answered or their grace is over.
pub async fn serve(
    recap: Recap,
    listener: std::net::TcpListener,
    settings: Settings,
    stop: CancellationToken,
) -> std::io::Result<()> {
    let (slots, metrics) = (Arc::new(Semaphore::new(settings.max_concurrent)), Metrics::watching(&recap));
    let (max_connections, grace) = (connections::make_room_for(settings.max_connections), settings.grace);
    let budget = Budget::new(settings.max_memory_bytes);
    recap_sandbox::share_memory(budget.pool.clone()).map_err(std::io::Error::other)?;
    let mut bulk = tokio::runtime::Builder::new_multi_thread();
    let bulk = bulk.thread_name("recap-bulk").on_thread_start(crate::os::lower_thread_priority).enable_all().build()?;
    let (workers, bulk_workers) = (Handle::current(), bulk.handle().clone());
    let states = Arc::new(States::new(budget.pool.reserve(), budget.pool.capacity / 16));
    let proxy = Proxy::new(&budget.pool, states.clone(), settings.max_proxied_bytes.min(budget.pool.capacity / 2));
    let spans = SpanService::new(recap.clone(), &budget.pool, states.clone(), stop.clone());
    let is_on_loopback = listener.local_addr()?.ip().is_loopback();
    let callers = Callers::new(recap.clone(), settings.token.clone());
    let _reading = AbortOnDropHandle::new(tokio::spawn(callers.clone().keep_reading()));
    let server = Arc::new(Server {
        recap,
        settings,
        callers,
        slots,
        metrics,
        workers,
        bulk_workers,
        budget,
        proxy,
        spans,
        states,
        is_on_loopback,
    });
    let router = routes::router()
        .fallback(async || {
            ApiError::new(StatusCode::NOT_FOUND, "not-found", "there is no such route. /openapi.json lists them")
        })
        .method_not_allowed_fallback(async || {
            ApiError::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "wrong-method",
                "this route takes another method. See /openapi.json",
            )
        })
        .layer(axum::middleware::from_fn_with_state(server.clone(), gate::admit))
        .with_state(server.clone());
    crate::os::blocking(move || {
        listener.set_nonblocking(true)?;
        let served = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let listener = tokio::net::TcpListener::from_std(listener)?;
            connections::accept(listener, router, max_connections, stop, grace).await;
            Ok(())
        });
        server.proxy.close();
        server.spans.close();
        bulk.shutdown_background();
        served
    })
    .await
}
