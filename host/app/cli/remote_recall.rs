//! Recalling from a server, for `recap recall --url` and `recap mcp --url`.

use std::time::Duration;

use recap_core::text::printable_line;
use recap_core::{Error, ErrorKind, Result, json};
use reqwest::redirect::Policy;
use reqwest::{Client, Url};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::engine::llm::read_capped;
use crate::os::is_loopback;
use crate::serve::server::token;
use crate::storage::archive::RecallRequest;

const TIMEOUT: Duration = Duration::from_secs(30);
/// The longest answer has its 200,000 characters twice, and JSON may take six bytes for each.
const MAX_ANSWER_BYTES: usize = 4 << 20;

#[derive(clap::Args)]
pub struct ServerFlag {
    /// Ask the server at this address instead of reading the archive. The token is RECAP_TOKEN, or else ~/.recap/token
    #[arg(long, value_parser = super::http_url)]
    url: Option<Url>,
}

#[derive(Clone)]
pub struct RemoteRecall {
    client: Client,
    url: Url,
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    #[serde(flatten)]
    others: Map<String, Value>,
    pub text: String,
}

impl ServerFlag {
    pub fn is_set(&self) -> bool {
        self.url.is_some()
    }
}

impl RemoteRecall {
    /// Returns `None` if no server is named.
    pub fn new(ServerFlag { url }: ServerFlag) -> anyhow::Result<Option<Self>> {
        let Some(mut url) = url else { return Ok(None) };
        url.set_path(&format!("{}/v1/recall", url.path().trim_end_matches('/')));
        // A redirect would take the question to another host.
        let client = Client::builder().redirect(Policy::none()).timeout(TIMEOUT);
        Ok(Some(Self { client: if is_loopback(&url) { client.no_proxy() } else { client }.build()?, url }))
    }

    pub async fn ask(self, question: RecallRequest) -> Result<Answer> {
        let origin = self.url.origin().ascii_serialization();
        // The token is read for each call, since it may be replaced while an agent runs.
        let token =
            token::find()?.ok_or_else(|| Error::config(format!("{origin} needs a token. Set {}", token::VARIABLE)))?;
        let request = self.client.post(self.url).bearer_auth(token.expose_secret()).json(&question);
        let response = request.send().await.map_err(|cause| {
            let cause = anyhow::Error::from(cause.without_url());
            Error::new(ErrorKind::Io, format!("got no answer from {origin} ({}). Check --url", cause.root_cause()))
        })?;
        let (status, body) =
            (response.status(), json::parse(&read_capped(response, MAX_ANSWER_BYTES).await).unwrap_or_default());
        let problem = match body["error"]["message"].as_str() {
            Some(message) => format!("{origin} says: {}", printable_line(message, 1000)),
            None => format!("{origin} answered with status {status}, and not as recap does. Check --url"),
        };
        serde_json::from_value(body)
            .ok()
            .filter(|_| status.is_success())
            .ok_or_else(|| Error::new(ErrorKind::Io, problem))
    }
}
