//! The config's `params`, as each dialect takes them.

use serde_json::{Map, Value};

use super::Dialect;
use crate::config::ModelConfig;

/// A parameter's names in the config, then its name for Chat Completions, Responses, Anthropic and Ollama.
#[rustfmt::skip]
const SENT: [(&[&str], [&str; 4]); 13] = [
    (&["temperature"], ["temperature"; 4]),
    (&["top_p", "topP"], ["top_p"; 4]),
    (&["top_k", "topK"], ["", "", "top_k", "top_k"]),
    (&["seed"], ["seed", "", "", "seed"]),
    (&["stop", "stop_sequences"], ["stop", "", "stop_sequences", "stop"]),
    (&["frequency_penalty", "frequencyPenalty"], ["frequency_penalty", "", "", "frequency_penalty"]),
    (&["presence_penalty", "presencePenalty"], ["presence_penalty", "", "", "presence_penalty"]),
    (&["reasoning_effort"], ["reasoning_effort", "", "", ""]),
    (&["service_tier", "serviceTier"], ["service_tier", "service_tier", "service_tier", ""]),
    (&["chat_template_kwargs", "chatTemplateKwargs"], ["chat_template_kwargs", "", "", ""]),
    (&["inference_geo"], ["", "", "inference_geo", ""]),
    (&["provider"], ["provider", "provider", "provider", ""]),
    (&["providerOptions"], ["providerOptions", "providerOptions", "providerOptions", ""]),
];
const OLLAMA_OPTIONS: &str =
    "min_p typical_p repeat_last_n repeat_penalty num_keep num_batch num_gpu main_gpu num_thread use_mmap";
const OUTPUT_LIMITS: [&str; 4] = ["maxTokens", "max_tokens", "max_completion_tokens", "num_predict"];
/// recap uses the first elsewhere. The others are about caching and streaming a long conversation.
const WITHOUT_EFFECT: [&str; 3] = ["num_ctx", "cacheRetention", "transport"];
/// Whatever `extra_body` says, these stay recap's.
const OWN_FIELDS: [&str; 3] = ["messages", "input", "stream"];

#[derive(Default)]
pub struct Params {
    /// For the top of the request.
    pub fields: Map<String, Value>,
    /// For Ollama's `options`.
    pub options: Map<String, Value>,
    pub max_tokens: Option<usize>,
    pub unsent: Vec<String>,
    /// The fields that the server does not take.
    pub refused: Vec<&'static str>,
}

impl Params {
    /// Takes out a field that only one router knows, and that other services refuse.
    pub(super) fn withhold(&mut self, field: &str) {
        self.unsent.extend(self.fields.remove(field).map(|_| format!("its rules for routing ({field})")));
    }

    pub(super) fn sort(settings: &ModelConfig, dialect: Dialect) -> Self {
        let (params, mut sorted) =
            (&settings.params, Self { refused: settings.refused_fields.clone(), ..Self::default() });
        let mut extra = Map::new();
        for (name, value) in
            params.iter().filter(|(name, it)| !it.is_null() && !WITHOUT_EFFECT.contains(&name.as_str()))
        {
            let known = SENT.iter().find(|(names, _)| names.contains(&name.as_str()));
            let wire_name = known.map(|(_, on_wire)| on_wire[dialect as usize]).filter(|name| !name.is_empty());
            let is_ollama = dialect == Dialect::Ollama;
            match (name.as_str(), wire_name) {
                (_, Some(option)) if is_ollama => _ = sorted.options.insert(option.into(), value.clone()),
                (_, Some("stop_sequences")) if value.is_string() => {
                    sorted.fields.insert("stop_sequences".into(), vec![value.clone()].into());
                }
                (_, Some(field)) => _ = sorted.fields.insert(field.into(), value.clone()),
                ("extra_body" | "extraBody", _) if !is_ollama => {
                    extra.extend(value.as_object().cloned().unwrap_or_default())
                }
                ("keep_alive", _) if is_ollama => _ = sorted.fields.insert(name.clone(), value.clone()),
                _ if is_ollama && OLLAMA_OPTIONS.split(' ').any(|option| option == name) => {
                    sorted.options.insert(name.clone(), value.clone());
                }
                _ if OUTPUT_LIMITS.contains(&name.as_str()) => {
                    sorted.max_tokens = super::count(value).filter(|&it| it > 0)
                }
                _ => sorted.unsent.push(format!("params.{name}")),
            }
        }
        sorted.fields.extend(extra.into_iter().filter(|(name, _)| !OWN_FIELDS.contains(&name.as_str())));
        sorted
    }
}
