//! Which addresses lie under a granted one.

use percent_encoding::percent_decode_str;
use recap_sandbox::RequestedHttpGrant;
use url::Url;

use crate::config::{GrantedUrl, PluginConfig};

/// A proxy and the server behind it may each decode a path.
const MAX_DECODINGS: usize = 4;

/// The narrowest grant that covers `url`, whose headers a request there gets.
pub fn grant_for<'a>(url: &Url, config: &'a PluginConfig) -> Option<&'a GrantedUrl> {
    config.allow_http.iter().filter(|granted| covers(&granted.url, url)).max_by_key(|granted| granted.url.path().len())
}

/// Whether `config` grants the requested address, with all of its headers.
pub fn has_grant(requested: &RequestedHttpGrant, config: &PluginConfig) -> bool {
    grant_for(&requested.url, config).is_some_and(|granted| lacking_header(requested, granted).is_none())
}

pub fn lacking_header<'a>(requested: &'a RequestedHttpGrant, granted: &GrantedUrl) -> Option<&'a String> {
    requested.headers.iter().find(|wanted| !granted.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case(wanted)))
}

/// Whether `url` lies under `granted`. Parsing has already normalized `..`, the default port and the host's case.
pub fn covers(granted: &Url, url: &Url) -> bool {
    let rest = url.path().strip_prefix(granted.path());
    let is_under = |rest: &str| granted.path().ends_with('/') || rest.is_empty() || rest.starts_with('/');
    url.origin() == granted.origin()
        && url.username().is_empty()
        && url.password().is_none()
        && rest.is_some_and(|rest| is_under(rest) && !may_climb(rest))
}

/// Whether some server would still find a `..` in `path`, as in `..%2f` or `..;/`.
fn may_climb(path: &str) -> bool {
    let mut path = path.to_owned();
    for _ in 0..MAX_DECODINGS {
        let decoded = percent_decode_str(&path).decode_utf8_lossy().into_owned();
        if decoded == path {
            return path.split(['/', '\\', ';', '?', '#', '\0']).any(|segment| segment.trim() == "..");
        }
        path = decoded;
    }
    true
}
