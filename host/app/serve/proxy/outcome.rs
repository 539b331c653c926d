//! What the proxy did with a request, for its caller and for the metrics.

use axum::http::HeaderValue;
use axum::response::Response;

#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Passed,
    /// The request is the first that was sent with its summary.
    Folded,
    /// The summary of an earlier request was used again.
    Reused,
    /// The request has stubs, and no summary.
    Stubbed,
    /// recap answered a client's request for a summary.
    Answered,
    /// The request was forwarded unchanged, because its summary is not ready yet.
    Preparing,
    /// The request should have been folded or answered, but was forwarded unchanged.
    Failed,
}

#[derive(Clone)]
pub struct ProxyOutcome {
    pub action: Action,
    pub summarizer: Option<String>,
    pub messages_folded: usize,
    pub tokens_saved: usize,
    pub retries: usize,
}

impl ProxyOutcome {
    pub(super) fn of(action: Action) -> Self {
        Self { action, summarizer: None, messages_folded: 0, tokens_saved: 0, retries: 0 }
    }

    /// Adds the outcome's headers to `response`. A request that was only forwarded gets none.
    pub(super) fn attach_to(self, mut response: Response) -> Response {
        let figure = |count: usize| (count > 0).then(|| count.to_string());
        let headers = [
            ("x-recap-action", (self.action != Action::Passed).then(|| self.action.to_string())),
            ("x-recap-summarizer", self.summarizer.clone()),
            ("x-recap-messages-folded", figure(self.messages_folded)),
            ("x-recap-tokens-saved", figure(self.tokens_saved)),
            ("x-recap-retries", figure(self.retries)),
        ];
        for (name, value) in headers {
            if let Some(value) = value.and_then(|value| HeaderValue::try_from(value).ok()) {
                response.headers_mut().insert(name, value);
            }
        }
        response.extensions_mut().insert(self);
        response
    }
}
