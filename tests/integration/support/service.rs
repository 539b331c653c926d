//! A web service on loopback that records what reaches it.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;
use std::time::Instant;

use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

pub struct MockService {
    /// Such as `127.0.0.1:4567`.
    pub address: String,
    hits: Arc<Mutex<Vec<Hit>>>,
    _stop: tokio::sync::oneshot::Sender<()>,
}

#[derive(Clone)]
pub struct Hit {
    pub method: Method,
    /// With its query, as it was sent.
    pub path: String,
    pub headers: HeaderMap,
    pub body: String,
    #[allow(dead_code, reason = "the benchmark uses it")]
    pub time: Instant,
}

impl Hit {
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }
}

impl MockService {
    /// `answer` runs on a thread of its own, so it may block. It is not shown the proxy's question whether this is Ollama.
    pub fn start<R: IntoResponse>(answer: impl Fn(&Hit) -> R + Send + Sync + 'static) -> Self {
        Self::with_routes(axum::Router::new().route("/api/ps", get(StatusCode::NOT_FOUND)), answer)
    }

    /// The requests to `routes` are not recorded.
    pub fn with_routes<R: IntoResponse>(
        routes: axum::Router,
        answer: impl Fn(&Hit) -> R + Send + Sync + 'static,
    ) -> Self {
        let (hits, answer) = (Arc::<Mutex<Vec<Hit>>>::default(), Arc::new(answer));
        let record = hits.clone();
        let handle = move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let (path, body) = (uri.to_string(), String::from_utf8_lossy(&body).into());
            let hit = Hit { method, path, headers, body, time: Instant::now() };
            record.lock().unwrap().push(hit.clone());
            let answering = tokio::task::spawn_blocking(move || -> Response { answer(&hit).into_response() });
            answering.await.unwrap()
        };
        let (address, _stop) = serve(routes.fallback(handle).layer(DefaultBodyLimit::disable()));
        Self { address, hits, _stop }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn last_hit(&self) -> Option<Hit> {
        self.hits.lock().unwrap().last().cloned()
    }

    pub fn hits(&self) -> Vec<Hit> {
        self.hits.lock().unwrap().clone()
    }
}

/// Serves on a free port until the sender is dropped.
pub fn serve(router: axum::Router) -> (String, tokio::sync::oneshot::Sender<()>) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let (address, (stop, stopped)) = (listener.local_addr().unwrap().to_string(), tokio::sync::oneshot::channel());
    std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            let listener = axum::serve::ListenerExt::tap_io(listener, |io| io.set_nodelay(true).unwrap());
            tokio::spawn(axum::serve(listener, router).into_future());
            let _ = stopped.await;
        });
    });
    (address, stop)
}

/// Holds every caller of `pass` until it is opened.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    pub fn open(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_all();
    }

    pub fn pass(&self) {
        drop(self.0.1.wait_timeout_while(self.0.0.lock().unwrap(), Duration::from_secs(120), |is_open| !*is_open));
    }
}

/// Holds each caller until so many have come, which proves that they were under way together.
pub fn meeting_of(count: usize) -> impl Fn() + Send + Sync {
    let (arrived, changed) = (Mutex::new(0), Condvar::new());
    move || {
        *arrived.lock().unwrap() += 1;
        changed.notify_all();
        let waited = changed.wait_timeout_while(arrived.lock().unwrap(), Duration::from_secs(60), |it| *it < count);
        assert!(!waited.unwrap().1.timed_out(), "they came one at a time");
    }
}
