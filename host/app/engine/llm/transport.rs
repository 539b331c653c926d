//! One streamed request to a model.

use std::time::{Duration, SystemTime};

use futures_util::stream::{BoxStream, StreamExt, TryStreamExt};
use recap_core::conversation::secrets::Redactor;
use recap_core::formats::model::{LlmError, Reply, Request, Target, error_in_event};
use reqwest::Response;
use reqwest::header::{CONTENT_TYPE, HeaderMap, RETRY_AFTER};
use secrecy::ExposeSecret;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::endpoint::Endpoint;
use super::event_data;

const MAX_ERROR_BYTES: usize = 64 << 10;
/// The limit of a stream. At about 250 bytes of framing a token, it is twice the longest answer of any model.
const MAX_STREAM_BYTES: usize = 64 << 20;
/// Claude sends only pings while it thinks. They show no more than that the connection lives, so they count this long.
const MAX_SILENT_THINKING: Duration = Duration::from_secs(600);

impl Endpoint {
    /// Sends `request`, and again for each optional field that the server refuses or wants under its other name.
    pub async fn send(&self, request: Request<'_>, on_text: &mut (dyn FnMut(&str) + Send)) -> Result<Reply, LlmError> {
        let mut has_renamed = false;
        loop {
            let (field, left_out) = (self.max_tokens_field(), self.left_out.lock().len());
            match self.send_once(request, on_text).await {
                Err(error) if !has_renamed && self.learns_field_from(field, &error) => has_renamed = true,
                Err(error) if self.leaves_out_refused(&error) > left_out => {}
                outcome => return outcome,
            }
        }
    }

    async fn send_once(&self, request: Request<'_>, on_text: &mut (dyn FnMut(&str) + Send)) -> Result<Reply, LlmError> {
        let url = self.route.as_ref().map_or_else(|| self.api.url(&self.base_url), ToString::to_string);
        let target = Target {
            model_id: &self.model_id,
            max_tokens_field: self.max_tokens_field(),
            num_ctx: self.num_ctx,
            options: &self.params.options,
        };
        let mut body = self.api.request_body(target, request);
        self.params.fields.iter().for_each(|(name, value)| body[name] = value.clone());
        let refused = [self.params.refused.clone(), self.left_out.lock().clone()].concat();
        body.as_object_mut().expect("a request is one").retain(|name, _| !refused.contains(&name.as_str()));
        let sent = self.http.post(url).headers(self.headers.clone()).json(&body).send();
        let response = timeout(self.stall_timeout, sent).await.map_err(|_| self.stalled())?;
        let response = response.map_err(|cause| self.unreachable(cause))?;
        if !response.status().is_success() {
            let (status, retry_after) = (response.status().as_u16(), retry_after(response.headers()));
            let body = timeout(self.stall_timeout, read_capped(response, MAX_ERROR_BYTES)).await.unwrap_or_default();
            let error = LlmError::from_server(Some(status), &self.redacted(recap_core::json::unescaped(body))?);
            return Err(LlmError { retry_after: retry_after.or(error.retry_after), ..error });
        }
        let mut reply = self.read_reply(response, on_text).await?;
        reply.text = self.redacted(reply.text)?;
        Ok(reply)
    }

    async fn read_reply(&self, response: Response, on_text: &mut (dyn FnMut(&str) + Send)) -> Result<Reply, LlmError> {
        let mut events = events(response, self.api.spec().streams_json_lines);
        let mut reply = Reply::default();
        let (mut deadline, mut last_progress) = (Instant::now() + self.stall_timeout, Instant::now());
        loop {
            let event = match timeout_at(deadline, events.next()).await {
                Ok(Some(Ok(event))) if event.trim() != "[DONE]" => event,
                // Only the usage figures can be missing now.
                _ if reply.stop.is_some() => break,
                Ok(Some(Err(cause))) => return Err(LlmError::transient(format!("the reply broke off ({cause})"))),
                Ok(_) => return Err(LlmError::transient("the reply ended before the model had finished")),
                Err(_) => return Err(self.stalled()),
            };
            if event.trim().is_empty() {
                continue;
            }
            let json = recap_core::json::parse(&event).map_err(|_| {
                LlmError::permanent(
                    "the server's reply is not in the wire format that its `api` names. Check api and baseUrl",
                )
            })?;
            if let Some(error) = error_in_event(&json) {
                return Err(LlmError::from_server(None, &self.redacted(error)?));
            }
            if !["ping", "keepalive"].iter().any(|kind| json["type"] == *kind) {
                last_progress = Instant::now();
            }
            if last_progress.elapsed() < MAX_SILENT_THINKING {
                deadline = Instant::now() + self.stall_timeout;
            }
            let shown = reply.text.len();
            self.api.read_event(&json, &mut reply)?;
            if reply.text.len() > shown {
                on_text(&reply.text[shown..]);
            }
        }
        for call in &mut reply.tool_calls {
            if call.id.is_empty() {
                call.id = format!("call_{}", uuid::Uuid::new_v4().simple());
            }
            if call.arguments.is_empty() {
                call.arguments = "{}".into();
            }
        }
        Ok(reply)
    }

    fn redacted(&self, mut text: String) -> Result<String, LlmError> {
        let keys = || Redactor::of_keys(self.secrets.iter().map(ExposeSecret::expose_secret));
        self.redactor.get_or_init(keys).clone()?.redact(&mut text);
        Ok(text)
    }

    fn stalled(&self) -> LlmError {
        LlmError::transient(format!(
            "the model stalled: nothing came for {:?} (models.providers.*.timeoutSeconds)",
            self.stall_timeout
        ))
    }

    fn unreachable(&self, cause: reqwest::Error) -> LlmError {
        let server = cause.url().map_or("the server".into(), |url| url.origin().ascii_serialization());
        let cause = anyhow::Error::from(cause.without_url());
        LlmError::transient(format!("cannot reach {server} ({}). Check that it is running", cause.root_cause()))
    }
}

/// Splits a reply into its JSON texts. A server that ignores `stream` sends just one.
fn events(response: Response, is_json_lines: bool) -> BoxStream<'static, Result<String, String>> {
    let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    if !is_json_lines && content_type.is_some_and(|it| it.starts_with("application/json")) {
        return futures_util::stream::once(async { Ok(read_capped(response, MAX_STREAM_BYTES).await) }).boxed();
    }
    let mut received = 0;
    let bytes = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|cause| std::io::Error::other(cause.without_url()))?;
        received += chunk.len();
        if received > MAX_STREAM_BYTES { Err(std::io::Error::other("it does not end")) } else { Ok(chunk) }
    });
    match is_json_lines {
        true => FramedRead::new(StreamReader::new(bytes), LinesCodec::new()).map_err(|cause| cause.to_string()).boxed(),
        false => event_data(bytes).map_err(|cause| recap_core::text::one_line(&cause.to_string(), 80)).boxed(),
    }
}

/// Reads as much of the body as arrives, up to about `max_bytes`.
pub async fn read_capped(mut response: Response, max_bytes: usize) -> String {
    let mut body = Vec::new();
    while body.len() < max_bytes
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend(chunk);
    }
    String::from_utf8_lossy(&body).into_owned()
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    match value.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok(),
    }
}
