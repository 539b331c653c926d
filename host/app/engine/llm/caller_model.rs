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
use crate::os::is_same_origin;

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
}

impl Models {
    /// Returns the window of the model `id` at `url`, if the config or the catalog has it.
    pub fn window_at(&self, url: &Url, id: &str) -> Option<usize> {
        let is_there =
            |model: &ModelConfig| matches!(&model.base_url, Some(Ok(address)) if is_same_origin(address, url));
        let mut configured = self.config.models.settings_everywhere(id).filter(is_there);
        let configured = configured.find_map(|model| model.context_tokens.or(model.context_window));
        configured.or_else(|| limits_at(url, id).map(|(window, _)| window))
    }

    pub fn caller_model(
        &self,
        CallerModel { service, id, url, api, headers, fields, secrets, window }: CallerModel,
    ) -> HttpModel {
        let params = Params { fields, ..Params::default() };
        let endpoint = |http| Endpoint {
            route: Some(url.clone()),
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

fn limits_at(url: &Url, id: &str) -> Option<(usize, usize)> {
    catalog::limits(catalog::service_at(url).map_or("", |service| service.id), id)
}
