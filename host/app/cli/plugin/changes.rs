//! How a plugin differs from the version that it replaces.

use std::fmt;

use recap_sandbox::Plugin;

use crate::plugins::oci::version_of;

/// A plugin, and the grants that it was seen to need.
type Tried<'a> = (&'a Plugin, &'a [&'static str]);

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Changes {
    pub from: Option<String>,
    pub to: Option<String>,
    is_downgrade: bool,
    #[serde(skip)]
    is_old_known: bool,
    pub grants_added: Vec<String>,
    grants_dropped: Vec<String>,
}

impl Changes {
    /// `old` is `None` if that version does not load. Every grant then counts as new.
    pub fn between(old: Option<Tried>, new: Tried) -> Self {
        let (from, to) = (old.and_then(|(old, _)| old.version()), new.0.version());
        let (before, after) = (old.map(requested).unwrap_or_default(), requested(new));
        let beyond =
            |these: &[String], those: &[String]| these.iter().filter(|it| !those.contains(it)).cloned().collect();
        Self {
            is_downgrade: from.and_then(version_of).zip(to.and_then(version_of)).is_some_and(|(from, to)| to < from),
            is_old_known: old.is_some(),
            from: from.map(String::from),
            to: to.map(String::from),
            grants_added: beyond(&after, &before),
            grants_dropped: beyond(&before, &after),
        }
    }

    pub fn needs_consent(&self) -> bool {
        self.is_downgrade || !self.is_old_known || !self.grants_added.is_empty()
    }
}

fn requested((plugin, needs): Tried) -> Vec<String> {
    let http = &plugin.manifest.allow.http;
    let headers = http.iter().flat_map(|it| it.headers.iter().map(|name| format!("the {name} header for {}", it.url)));
    let others = needs.iter().filter(|need| **need != "http" || http.is_empty()).map(|need| need.to_string());
    others.chain(http.iter().map(|it| format!("http to {}", it.url))).chain(headers).collect()
}

impl fmt::Display for Changes {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let [from, to] = [&self.from, &self.to].map(|version| version.as_deref().unwrap_or("unknown"));
        write!(formatter, "Version {from} → {to}{}.", if self.is_downgrade { ", which is a downgrade" } else { "" })?;
        let grants = [("now also", &self.grants_added), ("no longer", &self.grants_dropped)];
        let mut changed = grants.iter().filter(|(_, grants)| !grants.is_empty()).peekable();
        if changed.peek().is_none() {
            return write!(formatter, " It asks for no other grants.");
        }
        changed.try_for_each(|(how, grants)| write!(formatter, " It {how} asks for {}.", grants.join(", ")))
    }
}
