//! The model that a proxied request names, called with that caller's credentials.

use recap_core::formats::wire::Api;
use reqwest::Url;
use reqwest::header::HeaderMap;
use secrecy::SecretString;
use serde_json::{Map, Value};

use super::endpoint::Endpoint;
use super::http_model::UNKNOWN_OUTPUT_LIMIT;
use super::params::Params;
use super::{HttpModel, Models, Window, catalog};
use crate::config::ModelConfig;
use crate::os::{is_loopback, is_same_origin};

pub struct CallerModel<'a> {
    /// The model service's name in messages.
    pub service: &'a str,
    pub id: &'a str,
    /// The full URL of the caller's request.
    pub url: &'a Url,
    pub api: Api,
    pub headers: HeaderMap,
    /// Extra fields that each request for a summary carries.
    pub fields: Map<String, Value>,
    pub secrets: Vec<SecretString>,
    pub window: usize,
    /// The window that Ollama has loaded the model with. Asking for another would make it load the model again.
    pub num_ctx: Option<usize>,
}

impl Models {
    /// Returns the window that the config gives the model `id` at `url`.
    pub fn configured_window_at(&self, url: &Url, id: &str) -> Option<usize> {
        let is_there =
            |model: &ModelConfig| matches!(&model.base_url, Some(Ok(address)) if is_same_origin(address, url));
        let mut configured = self.config.models.settings_everywhere(id).filter(is_there);
        configured.find_map(|model| model.context_tokens.or(model.context_window))
    }

    pub fn caller_model(
        &self,
        CallerModel { service, id, url, api, headers, fields, secrets, window, num_ctx }: CallerModel,
    ) -> HttpModel {
        let params = Params { fields, ..Params::default() };
        let endpoint = |http| Endpoint {
            route: Some(streaming_url(url, api)),
            num_ctx,
            headers,
            secrets,
            params,
            ..Endpoint::bare(http, api, url, id)
        };
        HttpModel {
            name: format!("{service}/{}", recap_core::text::printable_line(id, 100)),
            window: Window { tokens: window, source: "proxy" },
            max_output_tokens: limits_at(url, id).map_or(UNKNOWN_OUTPUT_LIMIT, |(_, output)| output),
            was_reachable: true,
            ignored: Vec::new(),
            endpoint: self.client_to(url).map(endpoint),
        }
    }
}

fn streaming_url(url: &Url, api: Api) -> Url {
    let (mut streaming, (path, parameter)) = (url.clone(), api.streaming_route(url.path()));
    streaming.set_path(&path);
    if let Some((name, value)) = parameter {
        let others = url.query_pairs().filter(|(other, _)| other != name);
        streaming.query_pairs_mut().clear().extend_pairs(others).append_pair(name, value);
    }
    streaming
}

/// Returns the window that the catalog gives the model `id` at `url`.
pub fn listed_window_at(url: &Url, id: &str) -> Option<usize> {
    limits_at(url, id).map(|(window, _)| window)
}

pub fn is_hosted_service(url: &Url) -> bool {
    !is_loopback(url) && catalog::service_at(url).is_some()
}

fn limits_at(url: &Url, id: &str) -> Option<(usize, usize)> {
    catalog::limits(catalog::service_at(url).map_or("", |service| service.id), id)
}
