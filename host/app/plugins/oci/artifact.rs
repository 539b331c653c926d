//! A plugin as an OCI artifact with one layer. A component has the CNCF's layout for WebAssembly, as `wkg` writes it.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use oci_client::annotations::*;
use oci_client::client::{Config, ImageLayer};
use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciDescriptor, OciImageManifest};
use recap_core::text::one_line;
use recap_sandbox::{Code, CodeKind, Plugin, ScriptLanguage};
use serde_json::json;

const COMPONENT_CONFIG: &str = "application/vnd.wasm.config.v0+json";
const SCRIPT_CONFIG: &str = "application/vnd.recap.script.config.v1+json";

fn media_type(kind: CodeKind) -> &'static str {
    match kind {
        CodeKind::Component => "application/wasm",
        CodeKind::Script(ScriptLanguage::JavaScript) => "application/vnd.recap.script.javascript.v1",
        CodeKind::Script(ScriptLanguage::Python) => "application/vnd.recap.script.python.v1",
    }
}

/// `name` is the stem of the file that other tools write when they pull it.
pub fn pack(name: &str, plugin: &Plugin, code: &Code) -> (ImageLayer, Config, OciImageManifest) {
    let title = [(ORG_OPENCONTAINERS_IMAGE_TITLE.into(), format!("{name}.{}", code.kind().extension()))];
    let layer = ImageLayer::new(code.bytes().clone(), media_type(code.kind()).into(), Some(title.into()));
    let (config_type, config) = match code.kind() {
        CodeKind::Script(_) => (SCRIPT_CONFIG, json!({})),
        CodeKind::Component => {
            let config = json!({
                "created": jiff::Timestamp::now().to_string(),
                "architecture": "wasm",
                "os": "wasip2",
                "layerDigests": [layer.sha256_digest()],
                "component": { "exports": plugin.exports(), "imports": plugin.imports() },
            });
            (COMPONENT_CONFIG, config)
        }
    };
    let config = Config::new(config.to_string(), config_type.into(), None);
    let annotations = [
        (ORG_OPENCONTAINERS_IMAGE_VERSION, plugin.version().map(String::from)),
        (ORG_OPENCONTAINERS_IMAGE_DESCRIPTION, plugin.manifest.description.clone()),
        (ORG_OPENCONTAINERS_IMAGE_URL, plugin.manifest.homepage.clone().map(String::from)),
        (ORG_OPENCONTAINERS_IMAGE_LICENSES, plugin.manifest.license.clone()),
    ];
    let annotations =
        BTreeMap::from_iter(annotations.into_iter().filter_map(|(key, value)| Some((key.into(), value?))));
    let manifest = OciImageManifest::build(std::slice::from_ref(&layer), &config, Some(annotations));
    (layer, config, OciImageManifest { media_type: Some(OCI_IMAGE_MEDIA_TYPE.into()), ..manifest })
}

/// Returns the layer that holds the plugin.
pub fn layer_of(manifest: &OciImageManifest) -> anyhow::Result<(&OciDescriptor, CodeKind)> {
    let [layer] = &manifest.layers[..] else { bail!("it is no plugin, since it has {} layers", manifest.layers.len()) };
    let kind = CodeKind::ALL.into_iter().find(|kind| media_type(*kind) == layer.media_type);
    Ok((layer, kind.with_context(|| format!("it is no plugin, but {}", one_line(&layer.media_type, 100)))?))
}
