//! An `oci://` address, and which of a repository's tags an update leads to.

use std::fmt;
use std::str::FromStr;

use anyhow::Context;
use oci_client::Reference;
use semver::Version;

use crate::os::{http_url, is_loopback};

const SCHEME: &str = "oci://";

#[derive(Clone, PartialEq)]
pub struct Address(pub(super) Reference);

impl FromStr for Address {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        // The parser would send a name with no host to Docker Hub.
        let parse = |rest: &str| {
            let reference: Reference = rest.parse().ok()?;
            (rest.split('/').next() == Some(reference.registry())).then_some(Self(reference))
        };
        // The text is not repeated, since it may hold a password.
        let expected = "an address must be oci://HOST/NAME:TAG, with NAME in lower case and no user or password";
        text.strip_prefix(SCHEME).and_then(parse).context(expected)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{SCHEME}{}", self.0.whole())
    }
}

impl Address {
    pub fn is_meant_by(text: &str) -> bool {
        text.starts_with(SCHEME)
    }

    /// Returns the last part of the repository's name, which is the plugin's id by default.
    pub fn name(&self) -> &str {
        self.0.repository().rsplit('/').next().unwrap_or_default()
    }

    pub fn tag(&self) -> Option<&str> {
        self.0.tag()
    }

    /// Returns the version that the tag names. Unlike `latest`, such a tag must never move.
    pub fn version(&self) -> Option<Version> {
        version_of(self.tag()?)
    }

    pub fn has_digest(&self) -> bool {
        self.0.digest().is_some()
    }

    pub fn with_tag(&self, tag: &str) -> Self {
        Self(Reference::with_tag(self.0.registry().into(), self.0.repository().into(), tag.into()))
    }

    /// Returns the address of the newest release among `tags`, or its own if none is newer.
    pub fn newest(&self, tags: &[String]) -> Self {
        let is_newer = |version: &Version| version.pre.is_empty() && self.version().is_some_and(|own| *version > own);
        let newer = tags.iter().filter_map(|tag| Some((version_of(tag).filter(is_newer)?, tag.as_str())));
        newer.max().map(|(_, tag)| tag).or(self.tag()).map_or_else(|| self.clone(), |tag| self.with_tag(tag))
    }

    pub(super) fn is_loopback(&self) -> bool {
        http_url(&format!("http://{}", self.0.registry())).is_some_and(|url| is_loopback(&url))
    }
}

/// Parses `1.2.3` or `v1.2.3`.
pub fn version_of(text: &str) -> Option<Version> {
    text.strip_prefix('v').unwrap_or(text).parse().ok().filter(|version: &Version| version.build.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_needs_a_host_and_only_loopback_is_plain() {
        let cases = [
            ("oci://registry.example/team/mine:1.0.0", Some(("mine", false))),
            ("oci://localhost:5000/mine", Some(("mine", true))),
            ("oci://127.0.0.1:5000/a/b:latest", Some(("b", true))),
            ("oci://localhost.example/mine:1", Some(("mine", false))),
            ("oci://127.0.0.1.example/mine:1", Some(("mine", false))),
            ("oci://mine:1.0.0", None),
            ("oci://team/mine:1.0.0", None),
            ("oci://me:word@registry.example/mine:1", None),
            ("oci://registry.example/Mine:1", None),
            ("registry.example/mine:1", None),
        ];
        for (text, expected) in cases {
            let address = text.parse::<Address>().ok();
            assert_eq!(address.as_ref().map(|it| (it.name(), it.is_loopback())), expected, "{text}");
        }
    }

    #[test]
    fn an_update_leads_to_the_newest_release_or_follows_a_tag_that_is_no_version() {
        let tags = ["1.9.0", "v1.10.0", "2.0.0-rc.1", "3", "latest", "4.0.0+a/../b"].map(String::from);
        let cases = [
            ("1.0.0", "v1.10.0"),
            ("1.10.0", "1.10.0"),
            ("2.0.0-rc.0", "2.0.0-rc.0"),
            ("latest", "latest"),
            ("1", "1"),
        ];
        for (own, expected) in cases {
            let address: Address = format!("oci://registry.example/mine:{own}").parse().unwrap();
            assert_eq!(address.newest(&tags).tag(), Some(expected));
        }
    }
}
