//! The config's `params`, in the form that each API takes.

use recap_core::formats::wire::{Api, Slot};
use serde_json::{Map, Value};

use crate::config::ModelConfig;

/// Pairs of a spelling that the config may use, and the parameter's usual name.
const ALIASES: [(&str, &str); 8] = [
    ("topP", "top_p"),
    ("topK", "top_k"),
    ("stop_sequences", "stop"),
    ("frequencyPenalty", "frequency_penalty"),
    ("presencePenalty", "presence_penalty"),
    ("serviceTier", "service_tier"),
    ("chatTemplateKwargs", "chat_template_kwargs"),
    ("extraBody", "extra_body"),
];
const OUTPUT_LIMITS: [&str; 4] = ["maxTokens", "max_tokens", "max_completion_tokens", "num_predict"];
/// Parameters that are not sent. recap uses `num_ctx` elsewhere; the others cache or stream a long conversation.
const WITHOUT_EFFECT: [&str; 3] = ["num_ctx", "cacheRetention", "transport"];
/// The fields that `extra_body` cannot override.
const OWN_FIELDS: [&str; 3] = ["messages", "input", "stream"];

#[derive(Default)]
pub struct Params {
    /// The top-level fields of the request.
    pub fields: Map<String, Value>,
    /// The fields of Ollama's `options`.
    pub options: Map<String, Value>,
    pub max_tokens: Option<usize>,
    pub unsent: Vec<String>,
    /// The fields that the server does not take.
    pub refused: Vec<&'static str>,
}

impl Params {
    /// Removes a field that only one router knows, and that other model services refuse.
    pub(super) fn withhold(&mut self, field: &str) {
        self.unsent.extend(self.fields.remove(field).map(|_| format!("its rules for routing ({field})")));
    }

    pub(super) fn sort(settings: &ModelConfig, api: Api) -> Self {
        let (params, mut sorted) =
            (&settings.params, Self { refused: settings.refused_fields.clone(), ..Self::default() });
        let mut extra = Map::new();
        for (name, value) in
            params.iter().filter(|(name, it)| !it.is_null() && !WITHOUT_EFFECT.contains(&name.as_str()))
        {
            let usual = ALIASES.iter().find(|(alias, _)| alias == name).map_or(name.as_str(), |(_, usual)| usual);
            match api.spec().slot_of(usual) {
                Some(Slot::Field) => _ = sorted.fields.insert(usual.into(), value.clone()),
                Some(Slot::Options) => _ = sorted.options.insert(usual.into(), value.clone()),
                Some(Slot::List(field)) if value.is_string() => {
                    _ = sorted.fields.insert(field.into(), vec![value.clone()].into())
                }
                Some(Slot::List(field)) => _ = sorted.fields.insert(field.into(), value.clone()),
                Some(Slot::Spread) => extra.extend(value.as_object().cloned().unwrap_or_default()),
                None if OUTPUT_LIMITS.contains(&name.as_str()) => {
                    sorted.max_tokens = recap_core::formats::model::count(value).filter(|&it| it > 0)
                }
                None => sorted.unsent.push(format!("params.{name}")),
            }
        }
        sorted.fields.extend(extra.into_iter().filter(|(name, _)| !OWN_FIELDS.contains(&name.as_str())));
        sorted
    }
}
