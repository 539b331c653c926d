//! Fetching a plugin for `plugin install`.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use recap_sandbox::{Code, CodeKind, MAX_CODE_BYTES};
use url::Url;

use crate::cli::terminal::Spinner;
use crate::os::is_loopback;

const TIMEOUT: Duration = Duration::from_secs(60);

/// Downloads a plugin. Errors leave out the URL, since a private one may hold a token.
pub async fn fetch(url: &Url, has_hash: bool) -> anyhow::Result<Code> {
    let kind = CodeKind::of(Path::new(url.path())).context("the address must end in .wasm, .js or .py")?;
    let is_safe = url.scheme() == "https" || is_loopback(url) || has_hash;
    ensure!(is_safe, "anyone on the way can change what comes over http://. Use https://, or pass --sha256");
    let _spinner = Spinner::start("downloading");
    let client = reqwest::Client::builder().connect_timeout(TIMEOUT).read_timeout(TIMEOUT);
    let client = client.https_only(url.scheme() == "https" && !has_hash);
    let client = if is_loopback(url) { client.no_proxy() } else { client };
    let response = client.build()?.get(url.clone()).send().await.and_then(reqwest::Response::error_for_status);
    let response = response.map_err(reqwest::Error::without_url).context("the download failed")?;
    let is_page = response.headers().get("content-type").is_some_and(|it| it.as_bytes().starts_with(b"text/html"));
    ensure!(!is_page, "that address is a web page. Pass the address of the raw file");

    let too_large = || anyhow!("it is over the limit of {} MiB", MAX_CODE_BYTES >> 20);
    ensure!(response.content_length().is_none_or(|bytes| bytes <= MAX_CODE_BYTES as u64), too_large());
    let body = Limited::new(reqwest::Body::from(response), MAX_CODE_BYTES).collect().await;
    let body =
        body.map_err(
            |cause| if cause.is::<LengthLimitError>() { too_large() } else { anyhow!("the download broke off") },
        )?;
    Ok(Code::new(kind, body.to_bytes()).await)
}
