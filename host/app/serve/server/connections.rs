//! Accepting connections, and ending those that idle, stall or outlast a shutdown.

use std::pin::pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;

use super::ApiError;

/// How long a caller may take over its headers, idle between requests, or leave an answer unread.
pub const IDLE_TIME: Duration = Duration::from_secs(10);
/// The size of a connection's buffer, which also limits a request's headers.
const BUFFER_BYTES: usize = 64 << 10;
/// Beyond the limit, this many more connections get an error response. The rest are closed.
const MAX_TURNED_AWAY: usize = 64;
const TURNED_AWAY_TIME: Duration = Duration::from_secs(1);
/// The pause after a failed accept, which fails again at once while the process is out of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Serves until `stop`, and then for `grace` at most.
pub async fn accept(
    listener: TcpListener,
    router: Router,
    max_connections: usize,
    stop: CancellationToken,
    grace: Duration,
) {
    let full = Router::new()
        .fallback(async move || ApiError::busy(format!("{max_connections} connections are open (--max-connections)")));
    let (mut open, mut turned_away) = (JoinSet::new(), JoinSet::new());
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        while open.try_join_next().is_some() {}
        while turned_away.try_join_next().is_some() {}
        match accepted {
            Ok((socket, _)) if open.len() < max_connections => {
                _ = open.spawn(serve(socket, router.clone(), true, stop.clone()))
            }
            Ok((socket, _)) if turned_away.len() < MAX_TURNED_AWAY => {
                turned_away
                    .spawn(tokio::time::timeout(TURNED_AWAY_TIME, serve(socket, full.clone(), false, stop.clone())));
            }
            Ok(_) => {}
            Err(cause) => {
                tracing::warn!("cannot accept a connection: {cause}");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
    drop(listener);
    if tokio::time::timeout(grace, async { while open.join_next().await.is_some() {} }).await.is_err() {
        tracing::warn!(
            "stopped with {} under way after {grace:?} (--grace)",
            recap_core::text::count(open.len(), "request")
        );
    }
}

async fn serve(socket: TcpStream, router: Router, keeps_alive: bool, stop: CancellationToken) {
    let _ = socket.set_nodelay(true);
    let mut socket = TimeoutWriter::new(socket);
    socket.set_timeout(Some(IDLE_TIME));
    let (router, has_asked) = (TowerToHyperService::new(router), AtomicBool::new(false));
    let service = service_fn(|request| {
        has_asked.store(true, Relaxed);
        router.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIME).max_buf_size(BUFFER_BYTES).keep_alive(keeps_alive);
    let mut connection = pin!(http.serve_connection(TokioIo::new(Box::pin(socket)), service));
    // A connection with no request yet is dropped, because hyper would wait for the rest of its first headers.
    if stop.run_until_cancelled(connection.as_mut()).await.is_none() && has_asked.load(Relaxed) {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
