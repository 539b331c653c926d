//! Keys in recap's own file that nothing reads. OpenClaw's file is full of those, so it is not checked.

use std::collections::HashSet;
use std::path::Path;

use clap::ValueEnum;
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};

use super::Agent;
use super::file::{Shallow, USED_SECTIONS, parse};
use super::section::{is_comment, nearest};

const OF_AGENTS: [&str; 3] = ["defaults", "list", "entries"];
const OF_DEFAULTS: [&str; 9] = [
    "compaction",
    "contextPruning",
    "contextTokens",
    "model",
    "models",
    "params",
    "workspace",
    "userTimezone",
    "agentRuntime",
];
/// Where the keys belong that people put too high up.
const HOMES: [(&str, &[&str]); 3] = [
    ("agents.defaults", &OF_DEFAULTS),
    ("agents.defaults.compaction", &["provider", "mode", "keepRecentTokens"]),
    ("recap", &["archive", "history", "limits", "maxSummaryChars", "pluginDirs", "plugins", "proxies"]),
];

/// For a file that has been loaded.
pub fn warnings(path: &Path) -> Vec<String> {
    // It may have changed since, so its depth is checked first.
    let Ok(Shallow(config)) = parse(path) else { return Vec::new() };
    let Ok(SectionNames(names)) = parse(path) else { return Vec::new() };
    let (mut warnings, mut seen) = (Vec::new(), HashSet::new());
    for repeated in names.iter().filter(|name| !is_comment(name) && !seen.insert(*name)) {
        warnings.push(format!("config: {} has {repeated} twice, and only the last counts. Merge them", path.display()));
    }
    let levels = [
        ("", &config, &USED_SECTIONS[..]),
        ("agents.", &config["agents"], &OF_AGENTS),
        ("agents.defaults.", &config["agents"]["defaults"], &OF_DEFAULTS),
    ];
    for (prefix, section, known) in levels {
        let keys = section.as_object().into_iter().flat_map(|section| section.keys());
        for key in keys.filter(|key| !is_comment(key) && !known.contains(&key.as_str())) {
            let home = HOMES.iter().find(|(_, keys)| keys.contains(&key.as_str()));
            let is_agent = prefix == "agents." && Agent::from_str(key, false).is_ok();
            let meant = is_agent.then_some("recap.agents").or(home.map(|(home, _)| *home));
            let meant = meant.map(|home| format!("{home}.{key}"));
            let meant = meant.or_else(|| nearest(key, known.iter().copied()).map(|name| format!("{prefix}{name}")));
            let hint = meant.map_or(String::new(), |meant| format!(". Did you mean {meant}?"));
            warnings.push(format!("config: {prefix}{key} is not a known key, and is ignored{hint}"));
        }
    }
    warnings
}

/// With any that is repeated, which a map would lose.
struct SectionNames(Vec<String>);

impl<'de> Deserialize<'de> for SectionNames {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for SectionNames {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut sections: A) -> Result<Self, A::Error> {
        while let Some((name, IgnoredAny)) = sections.next_entry()? {
            self.0.push(name);
        }
        Ok(self)
    }
}
