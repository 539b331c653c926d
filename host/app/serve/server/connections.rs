//! Accepting connections, and ending those that idle.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{ApiError, handover, socket};
use crate::config::PROXY_ROUTE;

/// How long a caller may take over its headers, idle between requests, or leave an answer unread.
pub const IDLE_TIME: Duration = Duration::from_secs(10);
/// The size of a connection's buffer, which also limits a request's headers.
const BUFFER_BYTES: usize = 64 << 10;
/// Beyond the limit, this many more connections get an error response. The rest are closed.
const MAX_TURNED_AWAY: usize = 64;
const TURNED_AWAY_TIME: Duration = Duration::from_secs(1);
/// The pause after a failed accept, which fails again at once while the process is out of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// The files that the server needs beside its connections, for plugins, the archive and its own calls of models.
const OTHER_FILES: u64 = 64;

/// Raises the limit of open files as far as is needed and allowed. Returns how many of `wanted` connections it permits.
pub fn make_room_for(wanted: usize) -> usize {
    // A proxied connection has a second one to the upstream.
    let (needed, limit) = (2 * wanted as u64 + MAX_TURNED_AWAY as u64 + OTHER_FILES, getrlimit(Resource::Nofile));
    if limit.current.is_some_and(|current| current < needed) {
        let current = Some(needed.min(limit.maximum.unwrap_or(u64::MAX)));
        let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
    let Some(files) = getrlimit(Resource::Nofile).current.filter(|&files| files < needed) else { return wanted };
    let permitted = (files.saturating_sub(OTHER_FILES / 2) as usize / 2).clamp(1, wanted);
    tracing::warn!("a limit of {files} open files leaves room for only {permitted} connections. Raise `ulimit -Hn`");
    permitted
}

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
    while let Some(socket) = stop.run_until_cancelled(next(&listener)).await {
        while open.try_join_next().is_some() {}
        while turned_away.try_join_next().is_some() {}
        if open.len() < max_connections {
            open.spawn(serve(socket, router.clone(), true, stop.clone()));
        } else if turned_away.len() < MAX_TURNED_AWAY {
            turned_away.spawn(tokio::time::timeout(TURNED_AWAY_TIME, serve(socket, full.clone(), false, stop.clone())));
        }
    }
    handover::drain(listener, router, open, max_connections, grace).await;
}

pub async fn next(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => return socket,
            Err(cause) => tracing::warn!("cannot accept a connection: {cause}"),
        }
        tokio::time::sleep(ACCEPT_PAUSE).await;
    }
}

pub async fn serve(socket: TcpStream, router: Router, keeps_alive: bool, stop: CancellationToken) {
    let (router, has_asked, is_proxied) = (TowerToHyperService::new(router), AtomicBool::new(false), Arc::default());
    let socket = socket::with_write_timeout(socket, Arc::clone(&is_proxied));
    let service = service_fn(|request: hyper::Request<_>| {
        has_asked.store(true, Relaxed);
        is_proxied.store(request.uri().path().starts_with(PROXY_ROUTE), Relaxed);
        router.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIME).max_buf_size(BUFFER_BYTES).keep_alive(keeps_alive);
    let mut connection = pin!(http.serve_connection(TokioIo::new(socket), service));
    // A connection with no request yet is dropped, because hyper would wait for the rest of its first headers.
    if stop.run_until_cancelled(connection.as_mut()).await.is_none() && has_asked.load(Relaxed) {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
