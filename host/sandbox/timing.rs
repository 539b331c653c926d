//! Times the sandbox's part of a compaction alone, for the benchmark that sets it beside bare wasmtime.

use std::time::{Duration, Instant};

use super::{LlmRefusal, SummaryRequest};
use crate::config::IdentifierPolicy;
use crate::message::{Message, Role};
use crate::{Recap, Trigger};

/// How long each of `rounds` calls of the provider `id` took, with a message for each of `texts`.
pub async fn time_calls(recap: &Recap, id: &str, texts: &[String], rounds: usize) -> anyhow::Result<Vec<Duration>> {
    let config = recap.setup().config.clone();
    let messages: Vec<_> = texts.iter().map(|text| Message::new(Role::User, text)).collect();
    let request = SummaryRequest {
        messages: &messages,
        previous_summary: None,
        instructions: "",
        identifier_policy: &IdentifierPolicy::Strict,
        focus: None,
        trigger: Trigger::Manual,
        max_chars: 8000,
        part: (1, 1),
    };
    let mut times = Vec::new();
    for _ in 0..rounds {
        let started = Instant::now();
        let plugin = recap.registry().get(id, &config.plugins).await?;
        let no_model = LlmRefusal::Other(String::new());
        plugin.summarize(request, "{}".into(), config.plugins.get(id).limits, &no_model).await.outcome?;
        times.push(started.elapsed());
    }
    Ok(times)
}
