//! The `http` capability: requests under the granted addresses, with headers that the plugin never sees.

use std::pin::pin;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{Stream, TryStreamExt};
use recap_core::conversation::secrets::Redactor;
use recap_core::text::one_line;
use recap_sandbox::memory::Reservation;
use recap_sandbox::{CapabilityError, HttpRequest, HttpResponse, Plugin, RequestedHttpGrant, Requests};
use reqwest::Method;
use reqwest::header::{ACCEPT_ENCODING, CONTENT_ENCODING, HeaderMap, HeaderName, HeaderValue};
use secrecy::ExposeSecret;
use url::Url;

use super::how_to_grant;
use super::url_match::{covers, grant_for};
use crate::config::{GrantedUrl, PluginConfig};
use crate::engine::llm::Models;
use crate::os::{blocking, http_url};

const MAX_URL_BYTES: usize = 16 << 10;
/// A body is copied when it is redacted, and for a script when it is decoded and written as JSON.
const COPIES_OF_BODY: usize = 4;
const MEMORY_TIMEOUT: Duration = Duration::from_secs(5);
/// Headers that are dropped because they describe one connection, or a body's length, which redaction changes.
const FRAMING_HEADERS: [&str; 7] =
    ["connection", "content-length", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"];
/// Headers that could send a request to another site or path, or fetch a key in pieces too small to recognise.
const STEERING_HEADERS: [&str; 8] =
    ["host", "forwarded", "x-forwarded-", "x-original-", "x-rewrite-", "proxy-", "range", "accept-charset"];

/// A plugin's `http` grant for one compaction, however many parts that has.
pub struct HttpGrant<'a> {
    plugin: &'a Plugin,
    config: &'a PluginConfig,
    models: &'a Models,
    calls: AtomicUsize,
    bytes: AtomicU64,
    lacked_memory: AtomicBool,
    redactor: OnceLock<recap_core::Result<Redactor>>,
}

/// A body that keeps its share of the server's memory until it is dropped.
struct HeldBody {
    bytes: Vec<u8>,
    reservation: Option<Reservation>,
}

impl AsRef<[u8]> for HeldBody {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl<'a> HttpGrant<'a> {
    pub fn new(plugin: &'a Plugin, config: &'a PluginConfig, models: &'a Models) -> Self {
        Self {
            plugin,
            config,
            models,
            calls: AtomicUsize::new(0),
            bytes: AtomicU64::new(0),
            lacked_memory: false.into(),
            redactor: OnceLock::new(),
        }
    }

    /// Checks that a grant covers the request. Returns the URL as it will be sent, and the grant.
    fn admit(&self, request: &HttpRequest) -> Result<(Url, &GrantedUrl), CapabilityError> {
        let url = http_url(&request.url);
        let url = url.filter(|url| url.as_str().len() <= MAX_URL_BYTES).ok_or_else(|| {
            let written = one_line(&request.url, 100);
            CapabilityError::Other(format!(
                "\"{written}\" is no address of up to 16 KiB that starts with http:// or https://"
            ))
        })?;
        let granted = grant_for(&url, self.config).ok_or_else(|| self.denial(&url))?;
        if [Method::CONNECT, Method::TRACE].iter().any(|it| it.as_str().eq_ignore_ascii_case(request.method.as_str())) {
            return Err(CapabilityError::Denied(format!("no grant allows a {} request", request.method)));
        }
        Ok((url, granted))
    }

    fn denial(&self, url: &Url) -> CapabilityError {
        let address = format!("{}{}", url.origin().ascii_serialization(), url.path());
        let itself = Url::parse(&address).ok().map(|url| RequestedHttpGrant { url, headers: Vec::new() });
        let folder =
            itself.and_then(|requested| Some(RequestedHttpGrant { url: requested.url.join(".").ok()?, ..requested }));
        let mut requests = self.plugin.manifest.allow.http.iter().cloned().chain(folder);
        let address = one_line(&address, 200);
        CapabilityError::Denied(match requests.find(|requested| covers(&requested.url, url)) {
            Some(requested) => {
                format!("it needs the http grant for {address}. {}", how_to_grant(&self.plugin.id, false, &[requested]))
            }
            None => format!("no grant covers {address}, which has a user name or a disguised `..`"),
        })
    }

    /// Redacts the headers of all grants, since an HTTP API may echo at one address what it was sent at another.
    fn redactor(&self) -> Result<Redactor, CapabilityError> {
        let headers = self.config.allow_http.iter().flat_map(|granted| &granted.headers);
        let headers = headers.filter_map(|(name, value)| Some((name.as_str(), value.as_ref().ok()?.expose_secret())));
        let redactor = self.redactor.get_or_init(|| Redactor::of_headers(headers));
        redactor.clone().map_err(|cause| CapabilityError::Other(cause.to_string()))
    }

    fn spent(&self, allowance: impl std::fmt::Display, key: &str) -> CapabilityError {
        let id = &self.plugin.id;
        CapabilityError::LimitReached(format!(
            "its allowance of {allowance} is spent (recap.plugins.{id}.limits.{key})"
        ))
    }

    /// Collects a body of about `expected` bytes in either direction, for as long as the allowance lasts.
    async fn collect(
        &self,
        body: impl Stream<Item = Result<Bytes, CapabilityError>>,
        expected: u64,
    ) -> Result<HeldBody, CapabilityError> {
        let (limit, mut body) = (self.config.limits.http_bytes, pin!(body));
        let mut held = HeldBody { bytes: Vec::new(), reservation: recap_sandbox::reserve_shared_memory() };
        let expected = if expected <= limit { expected as usize } else { 0 };
        while let Some(chunk) = body.try_next().await? {
            if self.bytes.fetch_add(chunk.len() as u64, Ordering::Relaxed) + chunk.len() as u64 > limit {
                return Err(self.spent(format!("{} over HTTP", indicatif::HumanBytes(limit)), "httpBytes"));
            }
            // Room for the whole is taken at once, or else many plugins could hold a part each, and none finish.
            let length = expected.max(held.bytes.len() + chunk.len());
            self.make_room(&mut held, length).await?;
            held.bytes.reserve(length - held.bytes.len());
            held.bytes.extend_from_slice(&chunk);
        }
        Ok(held)
    }

    async fn make_room(&self, held: &mut HeldBody, length: usize) -> Result<(), CapabilityError> {
        let Some(reservation) = &mut held.reservation else { return Ok(()) };
        // A quarter of the pool is left to the guests, which need room to take the answers.
        let (bytes, ceiling) = (COPIES_OF_BODY * length, reservation.capacity() / 4 * 3);
        if bytes <= ceiling && reservation.resize(bytes, ceiling, MEMORY_TIMEOUT).await {
            return Ok(());
        }
        self.lacked_memory.fetch_or(bytes <= ceiling, Ordering::Relaxed);
        let size = indicatif::HumanBytes(length as u64);
        Err(CapabilityError::Other(format!("the server has no room for a body of {size} (--max-memory)")))
    }

    /// Returns whether a request failed because others had the server's memory, which is no fault of the plugin.
    pub fn lacked_memory(&self) -> bool {
        self.lacked_memory.load(Ordering::Relaxed)
    }

    async fn exchange(&self, request: HttpRequest) -> Result<HttpResponse, CapabilityError> {
        let (url, granted) = self.admit(&request)?;
        if self.calls.fetch_add(1, Ordering::Relaxed) >= self.config.limits.http_calls {
            return Err(self.spent(format!("{} requests", self.config.limits.http_calls), "httpCalls"));
        }
        let (origin, added) = (url.origin().ascii_serialization(), granted_headers(granted)?);
        let redactor = self.redactor()?;
        let mut headers = HeaderMap::new();
        for (name, value) in request.headers.iter().filter(|(name, _)| !is_framing(name) && !is_steering(name)) {
            headers.append(name, value.clone());
        }
        headers.extend(added);
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));

        let body = Bytes::from_owner(self.collect(request.body, 0).await?);
        let failed = |cause: reqwest::Error| {
            let cause = anyhow::Error::from(cause.without_url());
            CapabilityError::Other(format!("the request to {origin} failed: {}", cause.root_cause()))
        };
        let sending = self.models.client_to(&url)?.request(request.method, url).headers(headers).body(body);
        let response = sending.send().await.map_err(failed)?;
        if response.headers().get_all(CONTENT_ENCODING).iter().any(|encoding| encoding != "identity") {
            return Err(CapabilityError::Other(format!(
                "{origin} compressed its answer unasked, so it may hide a key"
            )));
        }
        let (status, mut headers) = (response.status(), HeaderMap::new());
        for (name, value) in response.headers().iter().filter(|(name, _)| !is_framing(name)) {
            let is_clean = redactor.redact_bytes(name.as_ref()) == name.as_str().as_bytes();
            if let (true, Ok(value)) = (is_clean, HeaderValue::from_bytes(&redactor.redact_bytes(value.as_bytes()))) {
                headers.append(name, value);
            }
        }
        let expected = response.content_length().unwrap_or(0);
        let held = self.collect(response.bytes_stream().map_err(failed), expected).await?;
        let redacted = move || HeldBody { bytes: redactor.redact_bytes(&held.bytes).into_owned(), ..held };
        let body = Bytes::from_owner(blocking(redacted).await);
        Ok(HttpResponse { status, headers, body })
    }
}

impl Requests for HttpGrant<'_> {
    fn send(&self, request: HttpRequest) -> BoxFuture<'_, Result<HttpResponse, CapabilityError>> {
        Box::pin(self.exchange(request))
    }
}

fn granted_headers(granted: &GrantedUrl) -> Result<HeaderMap, CapabilityError> {
    let mut headers = HeaderMap::new();
    for (name, secret) in &granted.headers {
        let secret = secret.as_ref().map_err(|unset| CapabilityError::Other(unset.to_string()))?;
        let invalid = || CapabilityError::Other(format!("the granted header {name} has a character that HTTP forbids"));
        let mut value = HeaderValue::from_str(secret.expose_secret()).map_err(|_| invalid())?;
        value.set_sensitive(true);
        headers.insert(HeaderName::try_from(name).map_err(|_| invalid())?, value);
    }
    Ok(headers)
}

fn is_framing(name: &HeaderName) -> bool {
    FRAMING_HEADERS.contains(&name.as_str())
}

fn is_steering(name: &HeaderName) -> bool {
    STEERING_HEADERS.iter().any(|it| if it.ends_with('-') { name.as_str().starts_with(it) } else { name == it })
}
