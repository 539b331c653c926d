//! The services and models that work with no configuration.

pub struct Service {
    pub id: &'static str,
    pub api: &'static str,
    pub url: &'static str,
    pub url_variable: &'static str,
    pub key_variables: &'static [&'static str],
}

const SERVICES: [Service; 5] = [
    Service {
        id: "openai",
        api: "openai-completions",
        url: "https://api.openai.com/v1",
        url_variable: "OPENAI_BASE_URL",
        key_variables: &["OPENAI_API_KEY"],
    },
    Service {
        id: "anthropic",
        api: "anthropic-messages",
        url: "https://api.anthropic.com",
        url_variable: "ANTHROPIC_BASE_URL",
        key_variables: &["ANTHROPIC_API_KEY"],
    },
    Service {
        id: "openrouter",
        api: "openai-completions",
        url: "https://openrouter.ai/api/v1",
        url_variable: "OPENROUTER_BASE_URL",
        key_variables: &["OPENROUTER_API_KEY"],
    },
    Service {
        id: "google",
        api: "openai-completions",
        url: "https://generativelanguage.googleapis.com/v1beta/openai",
        url_variable: "GEMINI_BASE_URL",
        key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
    },
    Service {
        id: "ollama",
        api: "ollama",
        url: "http://127.0.0.1:11434",
        url_variable: "OLLAMA_HOST",
        key_variables: &["OLLAMA_API_KEY"],
    },
];

pub fn service(id: &str) -> Option<&'static Service> {
    SERVICES.iter().find(|service| service.id == id)
}

pub fn service_ids() -> impl Iterator<Item = &'static str> {
    SERVICES.iter().map(|service| service.id)
}

/// The start of a model's id, its window and its output limit. The first match
/// counts, and a family has the figures of its smallest member.
const MODELS: [(&str, usize, usize); 13] = [
    ("claude-3", 200_000, 4096),
    ("claude-", 200_000, 32_000),
    ("gpt-5-chat", 128_000, 16_384),
    ("gpt-5", 272_000, 128_000),
    ("gpt-4.1", 1_047_576, 32_768),
    ("gpt-4o", 128_000, 4096),
    ("gpt-4-turbo", 128_000, 4096),
    ("gpt-3.5-turbo", 16_385, 4096),
    ("o3", 200_000, 100_000),
    ("o4-mini", 200_000, 100_000),
    ("gemini-2.0", 1_048_576, 8192),
    ("gemini-2.5", 1_048_576, 65_536),
    ("gemini-3", 1_048_576, 65_536),
];

/// The window and the output limit of a known model.
pub fn limits(model_id: &str) -> Option<(usize, usize)> {
    let name = model_id.rsplit('/').next()?;
    MODELS.iter().find(|(start, ..)| name.starts_with(start)).map(|&(_, window, output)| (window, output))
}
