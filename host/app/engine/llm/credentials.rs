//! The headers that a request carries, and which of their values are secret.

use recap_core::formats::model::LlmError;
use recap_core::formats::wire::Api;
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use secrecy::{ExposeSecret, SecretString};

use super::catalog;
use crate::config::{Environment, ModelConfig, ModelName, ProxiesConfig, RequestAuth, ServiceConfig};

/// A model's name, with its settings from the config and the catalog.
pub(super) struct ModelSettings<'a> {
    pub name: &'a ModelName,
    pub service: &'a ServiceConfig,
    pub settings: &'a ModelConfig,
    pub built_in: Option<catalog::Service>,
    pub environment: &'a Environment,
    pub proxies: &'a ProxiesConfig,
}

pub(super) struct Credentials {
    pub headers: HeaderMap,
    /// The values to redact if a server echoes them.
    pub secrets: Vec<SecretString>,
    pub key_source: Option<String>,
}

pub(super) fn of(wanted: &ModelSettings, api: Api, url: &Url) -> Result<Credentials, LlmError> {
    let (id, service) = (&wanted.name.service, wanted.service);
    let mut headers = HeaderMap::new();
    for &(name, value) in api.spec().headers {
        headers.insert(name, HeaderValue::from_static(value));
    }
    let (key, key_source) = if service.request_auth.is_some() { None } else { key(wanted, url)? }.unzip();
    let key_header = api.spec().key_header.filter(|_| !service.auth_header && service.auth.as_deref() != Some("token"));
    let mut sent = Vec::from_iter(key.as_ref().map(|key| match key_header {
        Some(name) => (name, key.clone()),
        None => (AUTHORIZATION.as_str(), format!("Bearer {}", key.expose_secret()).into()),
    }));
    for (name, value) in wanted.settings.headers.iter().chain(&service.headers) {
        sent.push((name, value.clone()?));
    }
    let mut secrets = Vec::from_iter(key);
    if let Some(RequestAuth { header, prefix, value }) = &service.request_auth {
        let value = value.clone()?;
        sent.push((header, format!("{prefix}{}", value.expose_secret()).into()));
        secrets.push(value);
    }
    let key_source = key_source.or_else(|| (!sent.is_empty()).then(|| format!("models.providers.{id}")));
    for (name, secret) in sent {
        let invalid = || {
            LlmError::permanent(format!(
                "the {name} header for {id} has a character that HTTP forbids. Check its key and headers"
            ))
        };
        let mut value = HeaderValue::from_str(secret.expose_secret()).map_err(|_| invalid())?;
        value.set_sensitive(true);
        headers.insert(HeaderName::try_from(name).map_err(|_| invalid())?, value);
        secrets.extend(secret.expose_secret().rsplit(' ').next().map(SecretString::from));
    }
    secrets.extend(url.password().map(SecretString::from));
    Ok(Credentials { headers, secrets, key_source })
}

/// Returns the key, and the name of the variable or config key that it comes from.
fn key(wanted: &ModelSettings, url: &Url) -> Result<Option<(SecretString, String)>, LlmError> {
    let ModelSettings { service, built_in, environment, .. } = wanted;
    let id = &wanted.name.service;
    if let Some(method) = service.auth.as_deref().filter(|method| !matches!(*method, "api-key" | "token")) {
        return Err(LlmError::permanent(format!(
            "recap cannot log in with \"{method}\". Give models.providers.{id} an apiKey and auth: \"api-key\", or choose another compaction.model"
        )));
    }
    let usual = format!("{}_API_KEY", id.to_uppercase().replace('-', "_"));
    let mut variables = built_in.map_or_else(|| vec![usual.as_str()], |it| it.key_variables().collect());
    let mut needs_key =
        url.scheme() == "https" && built_in.is_some_and(|it| it.url == url.as_str().trim_end_matches('/'));
    if let Some(configured) = service.key.clone().transpose()?.filter(|key| !key.expose_secret().is_empty()) {
        // OpenClaw's onboarding writes a well-known variable's name in the key's place.
        let mut known = catalog::services().flat_map(catalog::Service::key_variables);
        let Some(variable) = known.find(|name| *name == configured.expose_secret()) else {
            return Ok(Some((configured, format!("models.providers.{id}.apiKey"))));
        };
        (variables, needs_key) = (vec![variable], variable != "OLLAMA_API_KEY");
    }
    let key = variables.iter().find_map(|&name| Some((environment.get(name)?.trim().into(), name.into())));
    if key.is_none() && needs_key {
        return Err(LlmError::permanent(format!(
            "there is no API key. Set {} or models.providers.{id}.apiKey (recap does not use OpenClaw's stored logins)",
            variables[0]
        )));
    }
    Ok(key)
}
