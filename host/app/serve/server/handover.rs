//! Stopping and starting so that an agent's retry finds a server.
//!
//! A service manager starts the next server only once this one has ended. So a server that is stopping goes on
//! answering while it waits for its older requests, and gives up its address early only to a successor that asks.

use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn};
use axum::routing::get;
use axum::{Json, Router};
use recap_core::text::count;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;

use super::connections;

/// The header with which a new server asks for the address. Only a server that is stopping heeds it.
const SUCCESSOR_HEADER: &str = "x-recap-successor";
const KNOCKS: usize = 20;
const KNOCK_PAUSE: Duration = Duration::from_millis(50);
/// No request is started this close to the end of the grace period.
const LAST_CALL: Duration = Duration::from_secs(1);
/// How long a request is held back in the hope that the server can end first.
const SHORT_HOLD: Duration = Duration::from_secs(1);

/// Listens on `address`, which a server that is stopping may have to give up first.
pub fn bind(address: &str) -> io::Result<std::net::TcpListener> {
    for _ in 0..KNOCKS {
        match std::net::TcpListener::bind(address) {
            Err(cause) if cause.kind() == ErrorKind::AddrInUse => {}
            outcome => return outcome,
        }
        let knock = format!("GET /healthz HTTP/1.1\r\nhost: localhost\r\n{SUCCESSOR_HEADER}: 1\r\n\r\n");
        let holder = std::net::ToSocketAddrs::to_socket_addrs(address)?.next();
        let holder = holder.and_then(|holder| std::net::TcpStream::connect_timeout(&holder, KNOCK_PAUSE).ok());
        let _ = holder.as_ref().map(|mut holder| holder.write_all(knock.as_bytes()));
        std::thread::sleep(KNOCK_PAUSE);
    }
    std::net::TcpListener::bind(address)
}

/// Serves until the `older` connections have ended, and then until those that came meanwhile have, for `grace` at most.
///
/// During that second wait, new requests are held back, and dropped if the server ends meanwhile. Refusing them would
/// use up their retries, and starting them at once would keep a busy server from ever ending. A held request is started
/// after all while half of the grace is left for its answer.
pub async fn drain(
    listener: TcpListener,
    router: Router,
    mut older: JoinSet<()>,
    max_connections: usize,
    grace: Duration,
) {
    let (deadline, succeeded, closing) = (Instant::now() + grace, CancellationToken::new(), CancellationToken::new());
    let (mut listener, mut newer, mut held) = (Some(listener), JoinSet::new(), JoinSet::new());
    while !(older.is_empty() && newer.is_empty()) {
        if older.is_empty() {
            closing.cancel();
        }
        tokio::select! {
            Some(_) = older.join_next() => {}
            Some(_) = newer.join_next() => {}
            Some(ended) = held.join_next() => {
                if let Ok(Some((released, connection))) = ended {
                    CancellationToken::cancel(&released);
                    newer.spawn(connection);
                }
            }
            Some(socket) = async { Some(connections::next(listener.as_ref()?).await) }, if listener.is_some() => {
                let (now, released) = (Instant::now(), CancellationToken::new());
                let router = while_stopping(&router, released.clone(), succeeded.clone());
                if older.len() + newer.len() + held.len() >= max_connections {
                    continue;
                }
                if !older.is_empty() && now + LAST_CALL < deadline {
                    released.cancel();
                    newer.spawn(serve_newer(socket, router, closing.clone()));
                    continue;
                }
                let mut connection = Box::pin(connections::serve(socket, router, false, CancellationToken::new()));
                let until = if now + grace / 2 < deadline { now + SHORT_HOLD } else { deadline + SHORT_HOLD };
                held.spawn(async move { timeout_at(until, &mut connection).await.err().map(|_| (released, connection)) });
            }
            () = succeeded.cancelled(), if listener.is_some() => {
                listener = None;
                held.abort_all();
            }
            () = sleep_until(deadline) => {
                let requests = count(older.len() + newer.len(), "request");
                return tracing::warn!("stopped with {requests} under way after {grace:?} (--grace)");
            }
        }
    }
}

/// `closing` drops a connection that has sent nothing. One that came a moment before it first gets time for its request.
async fn serve_newer(socket: TcpStream, router: Router, closing: CancellationToken) {
    let stop = CancellationToken::new();
    let stopping = async {
        tokio::join!(sleep(SHORT_HOLD), closing.cancelled());
        stop.cancel();
        std::future::pending().await
    };
    tokio::select! {
        () = connections::serve(socket, router, false, stop.clone()) => {}
        () = stopping => {}
    }
}

/// Returns routes that wait until they are `released`, but for `/readyz` and `/healthz`, where a successor cancels `succeeded`.
fn while_stopping(router: &Router, released: CancellationToken, succeeded: CancellationToken) -> Router {
    let health = async move |headers: HeaderMap| {
        if headers.contains_key(SUCCESSOR_HEADER) {
            succeeded.cancel();
        }
        Json(json!({ "status": "stopping" }))
    };
    let hold = move |request: Request, next: Next| {
        let released = released.clone();
        async move {
            released.cancelled().await;
            next.run(request).await
        }
    };
    let unready = async || (StatusCode::SERVICE_UNAVAILABLE, Json(json!({ "status": "stopping" })));
    let held = Router::new().fallback_service(router.clone()).layer(from_fn(hold));
    held.route("/healthz", get(health)).route("/readyz", get(unready))
}
