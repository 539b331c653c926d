//! A plugin's manifest, which describes it and requests grants. The manifest itself grants nothing.

use http::header::HeaderName;
use recap_core::text::printable_line;
use semver::Version;
use serde::Deserialize;
use serde_json::{Map, Value};
use url::Url;

use super::Failure;

const MAX_BYTES: usize = 64 << 10;
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
pub struct Manifest {
    /// A script's label. A component reports its label and version through `info`.
    pub label: Option<String>,
    pub version: Option<String>,
    pub description: Option<String>,
    pub homepage: Option<Url>,
    #[serde(alias = "licence")]
    pub license: Option<String>,
    pub allow: RequestedGrants,
    /// The JSON Schema of the plugin's settings.
    pub settings: Option<Value>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object such as { llm, http }")]
pub struct RequestedGrants {
    pub llm: bool,
    pub http: Vec<RequestedHttpGrant>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

#[derive(Clone, Deserialize)]
#[serde(expecting = "an object such as { url, headers }")]
pub struct RequestedHttpGrant {
    pub url: Url,
    /// The names of the headers that the operator must supply.
    #[serde(default)]
    pub headers: Vec<String>,
}

impl Manifest {
    pub fn parse(id: &str, json: &str) -> Result<Self, Failure> {
        let invalid = |cause: &dyn std::fmt::Display| Failure::load(format!("its manifest is not valid: {cause}"));
        if json.len() > MAX_BYTES {
            return Err(invalid(&format!("it is over the limit of {} KiB", MAX_BYTES >> 10)));
        }
        // Parsing to a value first makes an error name its key, not a position in text that the author never saw.
        let mut value: Value = serde_json::from_str(json).map_err(|cause| invalid(&cause))?;
        // The version comes first, since a manifest for a later recap may not be valid for this one.
        if let Some(needed) = value.as_object_mut().and_then(|keys| keys.remove("minRecapVersion")) {
            let needed = needed.as_str().and_then(|text| Version::parse(text).ok());
            let needed = needed.ok_or_else(|| invalid(&r#"minRecapVersion must be a version such as "0.1.0""#))?;
            if Version::parse(VERSION).is_ok_and(|ours| ours < needed) {
                return Err(Failure::load(format!(
                    "it needs recap {needed} or newer, and this is {VERSION}. Upgrade recap"
                )));
            }
        }
        let mut manifest: Self = serde_path_to_error::deserialize(value).map_err(|cause| invalid(&cause))?;
        if manifest.homepage.as_ref().is_some_and(|url| !matches!(url.scheme(), "http" | "https")) {
            return Err(invalid(&"homepage must start with https:// or http://"));
        }
        for RequestedHttpGrant { url, headers } in &manifest.allow.http {
            check_granted_url(url).map_err(|rule| invalid(&format!("allow.http: a url must be {rule}")))?;
            if let Some(name) = headers.iter().find(|name| HeaderName::try_from(*name).is_err()) {
                return Err(invalid(&format!("allow.http: \"{name}\" is no header's name")));
            }
        }
        // Unknown keys are not errors, because a later version of recap may know them.
        for key in manifest.unknown.keys().chain(manifest.allow.unknown.keys()).take(5) {
            tracing::warn!("{id}: {} is not a known key of a manifest, and is ignored", printable_line(key, 80));
        }
        manifest.description = manifest.description.map(|text| printable_line(&text, 300));
        manifest.license = manifest.license.map(|text| printable_line(&text, 80));
        Ok(manifest)
    }
}

pub fn grant_names(llm: bool, http: bool) -> Vec<&'static str> {
    [llm.then_some("llm"), http.then_some("http")].into_iter().flatten().collect()
}

pub const GRANTED_URL: &str = r#"an address such as "https://api.example.com/v1/", with no user, query or wildcard"#;

/// Checks that `url` can be granted. The error describes a valid URL.
pub fn check_granted_url(url: &Url) -> Result<(), &'static str> {
    let is_plain = url.username().is_empty() && url.password().or(url.query()).or(url.fragment()).is_none();
    let is_grantable = matches!(url.scheme(), "http" | "https") && is_plain && !url.as_str().contains('*');
    is_grantable.then_some(()).ok_or(GRANTED_URL)
}
