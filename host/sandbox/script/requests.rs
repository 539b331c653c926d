//! An interpreter's calls, answered by the same code that answers a component's imports.

use bytes::Bytes;
use futures_util::StreamExt;
use http::header::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::session::{Answer, Session, encode};
use crate::bindings::context::Host as _;
use crate::bindings::host::{Host as _, Level};
use crate::bindings::interpreter::recap::interpreters::runtime;
use crate::bindings::providers::Host as _;
use crate::bindings::state::Host as _;
use crate::channel::{HostChannel, MAX_UNDER_WAY, in_batch};
use crate::export::ScriptOutcome;
use crate::guest::Guest;
use crate::{CapabilityError, HttpRequest, InnerError, InnerOptions, Prompt, casing};

const MAX_HEADERS: usize = 100;
/// The limit of an HTTP response's body. Encoded as JSON, it can take six times as much of the host's memory.
const MAX_ANSWER_BYTES: usize = 8 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum ScriptRequest {
    Task(()),
    End(ScriptOutcome),
    Log(String, String),
    EstimateTokens(String),
    MessageDetails(()),
    Tail(()),
    SystemPrompt(()),
    Previous(()),
    RoomFor(String),
    LoadState(()),
    SaveState(String),
    /// Calls another provider, with its id, its limit and its focus.
    Summarize(String, Option<u32>, Option<String>),
    /// Returns the script's own text.
    Source(()),
    ParseUrl(String, Option<String>),
    /// Runs a host call to its end.
    Run(HostCall),
    RunAll(Vec<HostCall>),
    /// Starts a host call under a ticket number that the script chooses.
    Start(u32, HostCall),
    Cancel(u32),
    /// Waits until a host call ends, or for this many seconds.
    Wait(Option<f64>),
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum HostCall {
    MaxPromptTokens(()),
    Complete(Prompt),
    Fetch { method: String, url: String, headers: Vec<(String, String)>, body: String },
}

impl runtime::Host for Guest {
    fn resolve(&mut self, importer: String, name: String) -> wasmtime::Result<Result<String, String>> {
        Ok(self.session()?.sources.resolve(&importer, &name))
    }

    fn source(&mut self, name: String) -> wasmtime::Result<Option<String>> {
        Ok(self.session()?.sources.text(&name).map(String::from))
    }

    async fn call(&mut self, request: String) -> wasmtime::Result<String> {
        self.session()?.answered.clear();
        let answer = match serde_json::from_str(&request) {
            Ok(script_request) => self.serve(script_request).await?,
            Err(cause) => Err(CapabilityError::Other(format!("recap was passed a wrong value: {cause}"))),
        };
        Ok(encode(answer).to_string())
    }
}

impl Guest {
    fn session(&mut self) -> wasmtime::Result<&mut Session> {
        self.script.as_mut().ok_or_else(|| wasmtime::format_err!("recap:interpreters is for recap's own interpreters"))
    }

    async fn serve(&mut self, script_request: ScriptRequest) -> wasmtime::Result<Answer> {
        let (language, channel) = (self.session()?.sources.language, self.channel.clone());
        Ok(Ok(match script_request {
            ScriptRequest::Task(()) => self.session()?.task.take(),
            ScriptRequest::End(ending) => {
                self.session()?.ending = Some(ending);
                Value::Null
            }
            ScriptRequest::Log(level, text) => {
                self.log(level_named(&level), text);
                Value::Null
            }
            ScriptRequest::EstimateTokens(text) => self.estimate_tokens(text).into(),
            ScriptRequest::MessageDetails(()) => casing::of(&self.message_details().await, language),
            ScriptRequest::Tail(()) => casing::of(&self.tail().await, language),
            ScriptRequest::SystemPrompt(()) => self.system_prompt().await.into(),
            ScriptRequest::Previous(()) => casing::of(&self.previous().await, language),
            ScriptRequest::RoomFor(text) => self.room_for(text).await.into(),
            ScriptRequest::LoadState(()) => self.load().into(),
            ScriptRequest::SaveState(text) => {
                let kind = if self.state.is_some() { CapabilityError::TooLarge } else { CapabilityError::Denied };
                return Ok(self.save(text).map(Value::from).map_err(kind));
            }
            ScriptRequest::Summarize(id, max_chars, focus) => {
                match self.summarize(id, InnerOptions { max_chars, focus }).await {
                    Ok(text) => json!({ "text": text, "declined": null }),
                    Err(InnerError::Unsupported(why)) => json!({ "declined": why }),
                    Err(InnerError::Denied(why)) => return Ok(Err(CapabilityError::Denied(why))),
                    Err(InnerError::Other(why)) => return Ok(Err(CapabilityError::Other(why))),
                }
            }
            ScriptRequest::Source(()) => self.session()?.sources.script.as_str().into(),
            ScriptRequest::ParseUrl(url, base) => return Ok(url_parts(&url, base.as_deref())),
            ScriptRequest::Run(host_call) => {
                let (answer, body) = host_call.run(channel).await;
                self.session()?.answered.push(body);
                return Ok(answer);
            }
            ScriptRequest::RunAll(host_calls) => {
                let running = host_calls.into_iter().map(|host_call| host_call.run(channel.clone()));
                let (answers, bodies): (Vec<_>, _) = in_batch(running).await?.into_iter().unzip();
                self.session()?.answered = bodies;
                answers.into_iter().map(encode).collect()
            }
            ScriptRequest::Start(ticket, host_call) => {
                let under_way = &mut self.session()?.under_way;
                wasmtime::ensure!(under_way.len() < MAX_UNDER_WAY, "it has too many requests under way");
                // The call gets a task, because a future that nobody polls would keep its place in the channel.
                under_way.insert(ticket, AbortOnDropHandle::new(tokio::spawn(host_call.run(channel))));
                Value::Null
            }
            ScriptRequest::Cancel(ticket) => self.session()?.under_way.remove(&ticket).is_some().into(),
            ScriptRequest::Wait(seconds) => self.session()?.wait(seconds).await,
        }))
    }
}

impl HostCall {
    /// Also returns the body of any response. It holds the memory for the copies that the answer is made of.
    async fn run(self, channel: HostChannel) -> (Answer, Bytes) {
        let mut body = Bytes::new();
        (self.answer(channel, &mut body).await, body)
    }

    async fn answer(self, channel: HostChannel, response_body: &mut Bytes) -> Answer {
        let (method, url, headers, body) = match self {
            Self::MaxPromptTokens(()) => return channel.max_prompt_tokens().await.map(Value::from),
            Self::Complete(prompt) => return channel.complete(prompt).await.map(Value::from),
            Self::Fetch { method, url, headers, body } => (method, url, headers, body),
        };
        let invalid = |what: &str| CapabilityError::Other(format!("{what} has a character that HTTP forbids"));
        let method = method.to_uppercase().parse().map_err(|_| invalid("the method"))?;
        let header = |(name, value): (String, String)| {
            let header = HeaderName::try_from(&name).ok().zip(HeaderValue::try_from(value).ok());
            header.ok_or_else(|| invalid(&format!("the header {name}")))
        };
        if headers.len() > MAX_HEADERS {
            return Err(CapabilityError::Other(format!("a request may have {MAX_HEADERS} headers")));
        }
        let headers: HeaderMap = headers.into_iter().map(header).collect::<Result<_, _>>()?;
        let body = futures_util::stream::iter([Ok(body.into())]).boxed();
        let response = channel.send(HttpRequest { method, url, headers, body }).await?;
        if response.body.len() > MAX_ANSWER_BYTES {
            return Err(CapabilityError::TooLarge(format!(
                "the answer is over a script's limit of {} MiB",
                MAX_ANSWER_BYTES >> 20
            )));
        }
        response_body.clone_from(&response.body);
        let headers = response.headers.iter().map(|(name, it)| (name.as_str(), String::from_utf8_lossy(it.as_bytes())));
        Ok(json!({
            "status": response.status.as_u16(),
            "reason": response.status.canonical_reason().unwrap_or_default(),
            "headers": Vec::from_iter(headers),
            "text": String::from_utf8_lossy(&response.body),
        }))
    }
}

fn level_named(name: &str) -> Level {
    match name {
        "debug" => Level::Debug,
        "warn" | "warning" => Level::Warn,
        "error" => Level::Error,
        _ => Level::Info,
    }
}

fn url_parts(url: &str, base: Option<&str>) -> Answer {
    let url = base.map_or_else(|| Url::parse(url), |base| Url::parse(base)?.join(url));
    let url = url.map_err(|cause| CapabilityError::Other(format!("invalid URL: {cause}")))?;
    let marked = |mark: &str, part: Option<&str>| part.map_or(String::new(), |part| format!("{mark}{part}"));
    let (hostname, port) = (url.host_str().unwrap_or_default(), url.port().map(|port| port.to_string()));
    Ok(json!({
        "href": url.as_str(),
        "origin": url.origin().ascii_serialization(),
        "protocol": format!("{}:", url.scheme()),
        "host": format!("{hostname}{}", marked(":", port.as_deref())),
        "hostname": hostname,
        "port": port.unwrap_or_default(),
        "pathname": url.path(),
        "search": marked("?", url.query()),
        "hash": marked("#", url.fragment()),
    }))
}
