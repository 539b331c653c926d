//! Retries, and falling back from one model to the next.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use recap_core::conversation::tokens::estimate_tokens;
use recap_core::conversation::{Message, Role};
use recap_core::formats::model::{ErrorClass, LlmError, Reply, Request, Stop};
use tokio::sync::OnceCell;

use super::allowance::Allowance;
use super::{Model, Models};

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
/// Rate limits are per minute, so a longer wait means a daily quota, and another model should take over.
const LONGEST_WAIT: Duration = Duration::from_secs(90);

/// What a compaction asked of models.
#[derive(Debug, Clone, Default, serde::Serialize, schemars::JsonSchema, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ModelUsage {
    /// The model that answered last, as `provider/model-id`.
    pub model: Option<String>,
    /// Requests sent, failed ones included.
    pub calls: usize,
    /// The input tokens as the server reported them, or estimated where it did not.
    pub input_tokens: usize,
    /// The output tokens as the server reported them, or estimated where it did not.
    pub output_tokens: usize,
}

/// The models for one attempt, in order. A model that fails is skipped for the rest of that attempt only.
pub struct Chain<'a> {
    models: &'a Models,
    links: Vec<(&'a str, OnceCell<Arc<dyn Model>>)>,
    failures: Mutex<BTreeMap<usize, String>>,
    usage: Mutex<ModelUsage>,
    allowance: Allowance,
}

impl<'a> Chain<'a> {
    pub fn new(models: &'a Models, names: &'a [String]) -> Self {
        let links = names.iter().map(|name| (name.as_str(), OnceCell::new())).collect();
        Self { models, links, failures: Mutex::default(), usage: Mutex::default(), allowance: Allowance::default() }
    }

    /// A chain of one model that the config does not name.
    pub fn of(models: &'a Models, model: &'a Arc<dyn Model>) -> Self {
        Self { links: vec![(model.name(), model.clone().into())], ..Self::new(models, &[]) }
    }

    /// Makes the chain refuse any request that could take its total past `max_tokens`.
    pub fn within(self, max_tokens: Option<usize>) -> Self {
        Self { allowance: Allowance::new(max_tokens), ..self }
    }

    pub fn usage(&self) -> ModelUsage {
        self.usage.lock().clone()
    }

    /// Gives the models that failed another chance.
    pub fn reset_failures(&self) {
        self.failures.lock().clear();
    }

    pub async fn model(&self) -> Result<&dyn Model, LlmError> {
        Ok(self.current().await?.1)
    }

    async fn current(&self) -> Result<(usize, &dyn Model), LlmError> {
        if self.links.is_empty() {
            return Err(LlmError::permanent(
                "no model is configured. Set agents.defaults.compaction.model, or pass --model",
            ));
        }
        for (position, (name, model)) in self.links.iter().enumerate() {
            if self.failures.lock().contains_key(&position) {
                continue;
            }
            let model =
                model.get_or_init(async || self.models.get_and_warn(name).await as Arc<dyn Model>).await.as_ref();
            match model.unusable_because() {
                None => return Ok((position, model)),
                Some(error) => self.give_up(position, model, error),
            }
        }
        Err(LlmError::permanent(self.failures.lock().values().cloned().collect::<Vec<_>>().join("; ")))
    }

    fn give_up(&self, position: usize, model: &dyn Model, error: &LlmError) {
        let is_news = self.failures.lock().insert(position, format!("{}: {error}", model.name())).is_none();
        if let Some((next, _)) = self.links.get(position + 1).filter(|_| is_news) {
            tracing::warn!("{}: {error}; trying {next}", model.name());
        }
    }

    /// Asks one question, and returns a complete, non-empty answer.
    pub async fn complete(&self, system: &str, user: &str, max_tokens: usize) -> Result<String, LlmError> {
        let messages = [Message::new(Role::User, user)];
        let request = Request { system, messages: &messages, tools: &[], max_tokens };
        self.ask(request, &mut |_| false, whole_text).await
    }

    /// Sends `request` until `accept` takes a reply. `show` gets the text as it arrives and says
    /// whether someone saw it, after which trying again would repeat it.
    pub async fn ask<T>(
        &self,
        request: Request<'_>,
        show: &mut (dyn FnMut(&str) -> bool + Send),
        accept: impl Fn(Reply) -> Result<T, LlmError>,
    ) -> Result<T, LlmError> {
        let prompt_tokens =
            estimate_tokens(request.system) + request.messages.iter().map(Message::tokens).sum::<usize>();
        loop {
            let (position, model) = self.current().await?;
            let named = |error: LlmError| LlmError { message: format!("{}: {error}", model.name()), ..error };
            let max_tokens = request.max_tokens.min(model.max_output_tokens()).min(model.window() / 4).max(1);
            if prompt_tokens + max_tokens > model.window() {
                let window = model.window();
                return Err(named(LlmError::new(
                    ErrorClass::Overflow,
                    format!("{prompt_tokens} tokens and a reply do not fit its window of {window}"),
                )));
            }
            for attempt in 1.. {
                let mut shown = false;
                let max_tokens = self.allowance.reserve(prompt_tokens, max_tokens)?;
                self.usage.lock().calls += 1;
                let reply = model.send(Request { max_tokens, ..request }, &mut |text| shown |= show(text)).await;
                let cost = match &reply {
                    Ok(reply) => self.tally(model, reply, prompt_tokens),
                    // A reply that broke off was paid for, and a request that was refused was not.
                    Err(error) if error.class == ErrorClass::Transient => prompt_tokens,
                    Err(_) => 0,
                };
                self.allowance.settle(prompt_tokens + max_tokens, cost);
                let error = match reply.and_then(&accept) {
                    Ok(accepted) => return Ok(accepted),
                    Err(error) if shown => return Err(named(LlmError::permanent(error))),
                    Err(error) if matches!(error.class, ErrorClass::Overflow | ErrorClass::CutShort) => {
                        return Err(named(error));
                    }
                    Err(error) => error,
                };
                let has_fallback = position + 1 < self.links.len();
                let Some(wait) = backoff(&error, attempt, has_fallback) else {
                    self.give_up(position, model, &error);
                    break;
                };
                tracing::info!("{}: {error}; trying again in {wait:.1?}", model.name());
                tokio::time::sleep(wait).await;
            }
        }
    }

    /// Adds the reply to the usage, and returns its cost in tokens.
    fn tally(&self, model: &dyn Model, reply: &Reply, prompt_tokens: usize) -> usize {
        let input = reply.input_tokens.unwrap_or(prompt_tokens);
        let output = reply.output_tokens.unwrap_or_else(|| estimate_tokens(&reply.text));
        let mut usage = self.usage.lock();
        usage.model = Some(model.name().into());
        usage.input_tokens += input;
        usage.output_tokens += output;
        input + output
    }
}

/// How long to wait before the next attempt, if there is to be one.
fn backoff(error: &LlmError, attempts_made: u32, has_fallback: bool) -> Option<Duration> {
    let attempts = match error.class {
        ErrorClass::RateLimited if !has_fallback => 6,
        ErrorClass::RateLimited | ErrorClass::Transient => 3,
        _ => 1,
    };
    let exponential = (FIRST_BACKOFF * 2u32.pow(attempts_made - 1)).mul_f64(0.8 + 0.4 * fastrand::f64());
    let wait = error.retry_after.unwrap_or(exponential);
    (attempts_made < attempts && wait <= LONGEST_WAIT).then_some(wait)
}

fn whole_text(reply: Reply) -> Result<String, LlmError> {
    // Some servers leave a reasoning model's thoughts in the text.
    let text = match reply.text.trim().strip_prefix("<think>") {
        Some(rest) => rest.split_once("</think>").map_or("", |(_, answer)| answer.trim()),
        None => reply.text.trim(),
    };
    match reply.stop {
        Some(Stop::Length) => Err(LlmError::new(
            ErrorClass::CutShort,
            "the answer was cut short by the token limit. Raise the model's maxTokens, or use a larger model",
        )),
        Some(Stop::Refused) => Err(LlmError::permanent("the model refused to answer")),
        _ if recap_core::text::is_blank(text) => Err(LlmError::transient("the model's answer was empty")),
        _ if recap_core::compaction::is_error_text(text) => Err(LlmError::transient(format!(
            "the model's answer is an error message ({})",
            recap_core::text::printable_line(text, 200)
        ))),
        _ => Ok(text.into()),
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::BoxFuture;

    use super::*;
    use crate::config::{Config, ConfigSource};

    /// A model that is not reached over HTTP. It gives its outcomes in order.
    struct Scripted(Mutex<std::vec::IntoIter<Result<&'static str, ErrorClass>>>);

    impl Model for Scripted {
        fn name(&self) -> &str {
            "test/scripted"
        }

        fn window(&self) -> usize {
            1000
        }

        fn max_output_tokens(&self) -> usize {
            100
        }

        fn api(&self) -> &str {
            "none"
        }

        fn default_concurrency(&self) -> usize {
            1
        }

        fn unusable_because(&self) -> Option<&LlmError> {
            None
        }

        fn send<'a>(
            &'a self,
            _: Request<'a>,
            _: &'a mut (dyn FnMut(&str) + Send),
        ) -> BoxFuture<'a, Result<Reply, LlmError>> {
            let outcome = match self.0.lock().next().expect("it was asked too often") {
                Ok(text) => Ok(Reply { text: text.into(), stop: Some(Stop::Finished), ..Reply::default() }),
                Err(class) => Err(LlmError { retry_after: Some(Duration::ZERO), ..LlmError::new(class, "no") }),
            };
            Box::pin(std::future::ready(outcome))
        }
    }

    #[tokio::test]
    async fn any_kind_of_model_gets_the_retries_and_has_its_calls_counted() {
        use ErrorClass::{Overflow, Permanent, RateLimited, Transient};
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("config.json"), "{}").unwrap();
        let source = ConfigSource::file(folder.path().join("config.json"));
        let models = Models::new(Config::load(&source, &mut Vec::new()).unwrap().into());
        let cases = [
            (vec![Ok("<think>Hm.</think> Done.")], Ok("Done.")),
            (vec![Err(Transient), Err(RateLimited), Ok("Done.")], Ok("Done.")),
            (vec![Err(Transient); 3], Err(Permanent)),
            (vec![Err(RateLimited); 6], Err(Permanent)),
            (vec![Err(Permanent)], Err(Permanent)),
            (vec![Err(Overflow)], Err(Overflow)),
        ];
        for (outcomes, expected) in cases {
            let model: Arc<dyn Model> = Arc::new(Scripted(outcomes.clone().into_iter().into()));
            let chain = Chain::of(&models, &model);
            let answer = chain.complete("", "Summarize.", 50).await.map_err(|error| error.class);
            assert_eq!((answer, chain.usage().calls), (expected.map(String::from), outcomes.len()), "{outcomes:?}");
        }
    }
}
