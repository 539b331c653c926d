//! `recap.proxies`: the services that the server stands in front of.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use recap_core::{Error, Result};
use url::Url;

use super::section::Section;
use super::{ConfigSource, MIN_WINDOW, Overrides};

/// What the path of a proxy's address starts with. Its name follows.
pub const PROXY_ROUTE: &str = "/proxy/";
const NAME_RULE: &str = "a name of letters, digits, - and _";
const URL_RULE: &str = "an address that starts with http:// or https://, with no login and no query";

#[derive(Debug, Clone)]
pub struct ProxyConfig {
    pub url: Url,
    pub folds: bool,
    pub window: Option<usize>,
    pub(super) overrides: Overrides,
}

#[derive(Debug, Clone)]
pub struct ProxiesConfig {
    /// A bad entry fails its own proxy alone.
    pub by_name: BTreeMap<String, Result<ProxyConfig>>,
    listening: Option<SocketAddr>,
}

impl ProxiesConfig {
    pub fn read(recap: &Section, source: &ConfigSource) -> Result<Self> {
        let proxies = recap.section("proxies")?;
        let mut by_name = BTreeMap::new();
        for (name, url) in &source.proxies {
            let proxy = ProxyConfig { url: url.clone(), folds: true, window: None, overrides: Overrides::default() };
            by_name.insert(name.clone(), Ok(proxy));
        }
        for name in proxies.ids() {
            let by_flag = by_name.get(name).and_then(|flagged| flagged.as_ref().ok()).map(|it| it.url.clone());
            let proxy = match is_name(name) {
                true => proxies.section(name).and_then(|section| ProxyConfig::read(section.strict(), by_flag)),
                false => Err(proxies.invalid(name, NAME_RULE)),
            };
            // Without an address, the entry may be waiting for the server's flag.
            if let Err(problem) = &proxy
                && proxies.raw(name).is_none_or(|entry| entry.get("url").is_some() || source.listening.is_some())
            {
                proxies.report(problem, "that proxy cannot be used");
            }
            by_name.insert(name.into(), proxy);
        }
        Ok(Self { by_name, listening: source.listening })
    }

    pub fn get(&self, name: &str) -> Result<&ProxyConfig> {
        let Some(proxy) = self.by_name.get(name) else {
            let name = recap_core::text::printable_line(name, 60);
            let fix = format!("Set recap.proxies.{name}.url, or start the server with --proxy {name}=URL");
            return Err(Error::input(format!("there is no proxy named {name}. {fix}")));
        };
        let proxy = proxy.as_ref().map_err(Clone::clone)?;
        match self.is_own(&proxy.url) {
            true => Err(Error::config(format!("the proxy {name} leads back to recap. Give it the service's address"))),
            false => Ok(proxy),
        }
    }

    /// Where a request to `url` ends up. A summarizer goes there directly, so that it never waits for its own server.
    pub fn bypass_own_proxy(&self, url: Url) -> Result<Url> {
        let Some((name, rest)) = proxy_in(url.path()).filter(|_| self.is_own(&url)) else { return Ok(url) };
        self.get(name)?.url_of(rest, url.query())
    }

    fn is_own(&self, url: &Url) -> bool {
        self.listening.is_some_and(|own| {
            let is_own_host = url.host_str().is_some_and(|host| host.trim_matches(['[', ']']).parse() == Ok(own.ip()));
            url.port_or_known_default() == Some(own.port()) && (is_own_host || crate::os::is_loopback(url))
        })
    }
}

impl ProxyConfig {
    fn read(section: Section, by_flag: Option<Url>) -> Result<Self> {
        let written = section.text("url")?;
        let url = by_flag.or_else(|| upstream(&written?)).ok_or_else(|| section.invalid("url", URL_RULE))?;
        let (folds, window) =
            (section.flag("fold")?, section.integer("window", MIN_WINDOW as usize..=u32::MAX as usize)?);
        let overrides = Overrides::read(&section)?;
        section.finish(&[]);
        Ok(Self { url, folds: folds.unwrap_or(true), window, overrides })
    }

    /// `rest` is empty or starts with a slash.
    pub fn url_of(&self, rest: &str, query: Option<&str>) -> Result<Url> {
        let (mut url, base) = (self.url.clone(), self.url.path().trim_end_matches('/'));
        url.set_path(&format!("{base}{rest}"));
        url.set_query(query);
        match url.path().strip_prefix(base).is_some_and(|rest| rest.is_empty() || rest.starts_with('/')) {
            true => Ok(url),
            false => Err(Error::input("the path leads out of the proxy's address. Leave out `..`")),
        }
    }
}

/// The proxy that `path` names, and the rest of it.
pub fn proxy_in(path: &str) -> Option<(&str, &str)> {
    let named = path.strip_prefix(PROXY_ROUTE)?;
    Some(named.split_at(named.find('/').unwrap_or(named.len())))
}

/// Reads the `NAME=URL` of a flag.
pub fn parse_proxy(text: &str) -> Result<(String, Url), String> {
    let (name, url) = text.split_once('=').unwrap_or_default();
    let parsed = upstream(url).filter(|_| is_name(name)).map(|url| (name.into(), url));
    parsed
        .ok_or_else(|| format!("expected NAME=URL, such as openai=https://api.openai.com: {NAME_RULE}, and {URL_RULE}"))
}

fn is_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

/// A proxy has no credentials of its own, since any program on the machine may call it.
fn upstream(text: &str) -> Option<Url> {
    crate::os::http_url(text)
        .filter(|url| url.username().is_empty() && url.password().is_none() && url.query().is_none())
}
