//! The variables that OpenClaw sees: the process's, then those of `.env` files, then the config's own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use recap_core::text::pattern;
use regex::Regex;
use serde_json::Value;

/// Not `Debug`, because it holds keys.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    pub fn load(files: &[PathBuf], config: &Value, warnings: &mut Vec<String>) -> Self {
        let mut environment = Self::default();
        // Whoever wrote the folder that recap runs in must not choose where conversations go.
        environment.add(read(Path::new(".env"), warnings).into_iter().filter(|(name, _)| !is_protected(name)));
        for file in files {
            environment.add(read(file, warnings));
        }
        for section in [&config["env"], &config["env"]["vars"]] {
            let texts = section.as_object().into_iter().flatten().filter_map(|(name, it)| Some((name, it.as_str()?)));
            // One that names another variable would reach a server as it stands.
            environment.add(texts.filter(|(_, text)| !text.contains("${")).map(|(name, it)| (name.clone(), it.into())));
        }
        environment
    }

    fn add(&mut self, variables: impl IntoIterator<Item = (String, String)>) {
        for (name, value) in variables.into_iter().filter(|(_, value)| !value.trim().is_empty()) {
            self.0.entry(name).or_insert(value);
        }
    }

    pub fn get(&self, name: &str) -> Option<String> {
        crate::os::env(name).or_else(|| self.0.get(name).cloned())
    }
}

fn is_protected(name: &str) -> bool {
    const WORDS: &str = "OPENCLAW RECAP KEY KEYS TOKEN SECRET PASSWORD URL HOST ENDPOINT PROXY";
    name.split('_').any(|word| WORDS.split(' ').any(|protected| protected.eq_ignore_ascii_case(word)))
}

/// The dotenv crates expand `$` inside a value, which OpenClaw does not, and which would spoil a key.
fn read(file: &Path, warnings: &mut Vec<String>) -> BTreeMap<String, String> {
    static SETTING: LazyLock<Regex> = LazyLock::new(|| {
        let value = r#""((?:\\"|[^"])*)"|'([^']*)'|`([^`]*)`|([^#\r\n]*)"#;
        pattern(&format!(
            r"(?mR)^[ \t\u{{feff}}]*(?:export[ \t]+)?([A-Za-z0-9_.-]+)(?:[ \t]*=|:[ \t])[ \t]*(?:{value})"
        ))
    });
    // Python projects keep a virtual environment in a folder of this name.
    if !file.is_file() {
        return BTreeMap::new();
    }
    let text = std::fs::read_to_string(file).unwrap_or_else(|cause| {
        warnings.push(format!("config: {} is ignored, because it cannot be read: {cause}", file.display()));
        String::new()
    });
    let setting = |found: regex::Captures| {
        let value = match (found.get(2), found.get(3).or(found.get(4))) {
            (Some(escaped), _) => escaped.as_str().replace("\\n", "\n"),
            (_, Some(literal)) => literal.as_str().into(),
            _ => found[5].trim().into(),
        };
        (found[1].to_owned(), value)
    };
    SETTING.captures_iter(&text).map(setting).collect()
}
