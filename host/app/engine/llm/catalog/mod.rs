//! The model services and models that need no configuration. `scripts/update_catalog.py` refreshes the tables.

const SERVICES: &str = include_str!("services.tsv");
const MODELS: &str = include_str!("models.tsv");
const OLLAMA: &str = "ollama\tollama\thttp://127.0.0.1:11434\tOLLAMA_API_KEY\tmax_tokens";
/// The variables from which the model services' own clients read a base URL.
const URL_VARIABLES: [(&str, &str); 5] = [
    ("openai", "OPENAI_BASE_URL"),
    ("anthropic", "ANTHROPIC_BASE_URL"),
    ("openrouter", "OPENROUTER_BASE_URL"),
    ("google", "GEMINI_BASE_URL"),
    ("ollama", "OLLAMA_HOST"),
];
/// The makers of models. Their limits also apply where another model service resells a model.
const MAKERS: [&str; 4] = ["anthropic", "openai", "google", "xai"];
/// The limits of each family's smallest member, used for models that are older or newer than the table.
const FAMILIES: [(&str, usize, usize); 5] = [
    ("claude-3", 200_000, 4096),
    ("claude-", 200_000, 32_000),
    ("gpt-3.5-turbo", 16_385, 4096),
    ("gemini-2", 1_048_576, 8192),
    ("gemini-3", 1_048_576, 65_536),
];

#[derive(Clone, Copy)]
pub struct Service {
    pub id: &'static str,
    pub api: &'static str,
    pub url: &'static str,
    keys: &'static str,
    pub max_tokens_field: &'static str,
}

impl Service {
    pub fn key_variables(self) -> impl Iterator<Item = &'static str> {
        self.keys.split(',')
    }

    pub fn url_variable(self) -> Option<&'static str> {
        URL_VARIABLES.iter().find(|(id, _)| *id == self.id).map(|(_, variable)| *variable)
    }
}

pub fn services() -> impl Iterator<Item = Service> {
    SERVICES.lines().skip(1).chain([OLLAMA]).filter_map(|line| {
        let [id, api, url, keys, max_tokens_field] = Vec::from_iter(line.split('\t')).try_into().ok()?;
        Some(Service { id, api, url, keys, max_tokens_field })
    })
}

/// Returns the model service `id`, with the API and the URL at which it serves this model.
pub fn service(id: &str, model_id: &str) -> Option<Service> {
    let service = services().find(|service| service.id == id)?;
    let own_route = models(id).find(|model| model.id == model_id).and_then(|model| model.route);
    Some(own_route.map_or(service, |(api, url)| Service { api, url, ..service }))
}

pub fn service_at(url: &url::Url) -> Option<Service> {
    services().find(|service| crate::os::is_same_origin(service.url, url))
}

struct Listed {
    id: &'static str,
    limits: (usize, usize),
    route: Option<(&'static str, &'static str)>,
}

fn models(service: &str) -> impl Iterator<Item = Listed> {
    MODELS.lines().filter_map(move |line| {
        let mut cells = line.strip_prefix(service)?.strip_prefix('\t')?.split('\t');
        let (id, limits) = (cells.next()?, (cells.next()?.parse().ok()?, cells.next()?.parse().ok()?));
        Some(Listed { id, limits, route: cells.next().zip(cells.next()) })
    })
}

/// The window and the output limit of a known model, or of the one that it is a snapshot of.
pub fn limits(service: &str, model_id: &str) -> Option<(usize, usize)> {
    let name = model_id.rsplit('/').next()?;
    let is_base = |model: &Listed| {
        name.strip_prefix(model.id).is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', '@', ':']))
    };
    let of_maker = || MAKERS.into_iter().flat_map(models).filter(is_base).max_by_key(|model| model.id.len());
    let family =
        || FAMILIES.iter().find(|(start, ..)| name.starts_with(start)).map(|&(_, window, output)| (window, output));
    models(service).find(|model| model.id == model_id).or_else(of_maker).map(|model| model.limits).or_else(family)
}
