//! Keys in recap's own file that nothing reads. OpenClaw's file is full of those, so it is not checked.

use std::collections::HashSet;
use std::path::Path;

use clap::ValueEnum;
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};

use super::Agent;
use super::file::{Shallow, USED_SECTIONS, parse};
use super::section::{ReadLog, is_comment, nearest};

/// People tend to put the keys of these sections too high up.
const HOMES: [&str; 3] = ["agents.defaults", "agents.defaults.compaction", "recap"];

/// `log` is that of reading the config, of which the file at `path` is a part.
pub fn warnings(path: &Path, log: &ReadLog) -> Vec<String> {
    // It may have changed since, so its depth is checked first.
    let Ok(Shallow(config)) = parse(path) else { return Vec::new() };
    let Ok(SectionNames(names)) = parse(path) else { return Vec::new() };
    let (mut warnings, mut seen) = (Vec::new(), HashSet::new());
    for repeated in names.iter().filter(|name| !is_comment(name) && !seen.insert(*name)) {
        warnings.push(format!("config: {} has {repeated} twice, and only the last counts. Merge them", path.display()));
    }
    for (prefix, section) in
        [("", &config), ("agents.", &config["agents"]), ("agents.defaults.", &config["agents"]["defaults"])]
    {
        let known = if prefix.is_empty() {
            USED_SECTIONS.map(String::from).into()
        } else {
            log.known_in(prefix.trim_end_matches('.'))
        };
        let keys = section.as_object().into_iter().flat_map(|section| section.keys());
        for key in keys.filter(|key| !is_comment(key) && !known.contains(key)) {
            let home = HOMES.into_iter().find(|home| log.known_in(home).contains(key));
            let is_agent = prefix == "agents." && Agent::from_str(key, false).is_ok();
            let meant = is_agent.then_some("recap.agents").or(home);
            let meant = meant.map(|home| format!("{home}.{key}"));
            let meant =
                meant.or_else(|| nearest(key, known.iter().map(String::as_str)).map(|name| format!("{prefix}{name}")));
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
