//! The interface that recap needs from a model, however the model is reached.

use futures_util::future::BoxFuture;
use recap_core::formats::model::{LlmError, Reply, Request};

/// A model. [`Chain`](super::Chain) adds retries, the allowance and token counts, so implementations need none.
pub trait Model: Send + Sync {
    /// The model's name, as `provider/model-id`.
    fn name(&self) -> &str;

    /// The size of its window in tokens.
    fn window(&self) -> usize;

    fn max_output_tokens(&self) -> usize;

    /// What a transcript records as the `api` of its replies.
    fn api(&self) -> &str;

    /// How many requests it gets at once, unless the operator says otherwise.
    fn default_concurrency(&self) -> usize;

    /// Why no request can succeed, if that is known before one is sent.
    fn unusable_because(&self) -> Option<&LlmError>;

    /// Sends `request` once, and passes the reply's text to `on_text` as it arrives.
    fn send<'a>(
        &'a self,
        request: Request<'a>,
        on_text: &'a mut (dyn FnMut(&str) + Send),
    ) -> BoxFuture<'a, Result<Reply, LlmError>>;
}
