//! Leading Codex to the proxy, and giving it recall.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;
use serde_json::{Value, json};

use super::change::Change;
use super::config_file::{ConfigFile, Edit};
use super::{NotReady, Part, Setup, shown};
use crate::agents::background_service::program;
use crate::agents::bridges::codex::{self, API_KEY_URL, CHATGPT_URL, PROXY_NAME};
use crate::config::{Agent, codex_folder, parse_proxy, proxy_in};
use crate::os::{env, http_url, is_loopback};

/// Codex follows these in the user's shell, which the background service does not see.
const NETWORK_VARIABLES: [&str; 5] = ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy", "CODEX_CA_CERTIFICATE"];
const RISK: &str =
    "All of Codex's requests will go through recap, so it cannot reach its model while the server is down.";

pub fn plan(setup: &Setup, has_server: bool) -> Result<Part> {
    let file = ConfigFile::read(&codex::config_file())?;
    let key = codex::address_key(&file.value);
    let address = key.iter().fold(&file.value, |parent, part| &parent[part]).as_str();
    let mut part = Part::of(Agent::Codex);
    let mut edits = Vec::new();
    match address.and_then(http_url).and_then(|url| Some(proxy_in(url.path())?.0.to_owned())) {
        // Only an address that was taken from the login follows it. Any other is the user's choice.
        Some(name) if key.len() == 1 && setup.journal.of_codex_config().any(|undo| undo.has_added(&key)) => {
            part.changes.extend(follow_login(setup, &name)?)
        }
        Some(_) => {}
        None => {
            let upstream = upstream(&file.value, &key, address)?;
            if !has_server {
                bail!(NotReady("it cannot work while the server is down. Once that runs, run `recap setup` again"));
            }
            part.changes.extend(add_proxy(setup, &upstream)?);
            let url = codex::proxy_url(setup.url.as_str());
            part.changes.push(Change::AwaitProxy { url: url.parse()?, upstream });
            part.warning = Some(RISK);
            edits.push(Edit::set(&key, url));
        }
    }
    // A server of that name is the user's own, unless its program is gone.
    let server = &file.value["mcp_servers"]["recap"];
    let is_gone = server["command"].as_str().is_some_and(|it| it.starts_with('/') && !Path::new(it).exists());
    if server.is_null() && setup.archives(Agent::Codex) {
        let args = crate::agents::bridges::mcp_arguments(&setup.url, &setup.config_flags);
        edits.push(Edit::set(&["mcp_servers", "recap"], json!({ "command": program()?, "args": args })));
    } else if is_gone {
        edits.push(Edit::set(&["mcp_servers", "recap", "command"], program()?));
    }
    part.changes.extend(Change::edit(&file, edits)?);
    Ok(part)
}

/// Returns where Codex sends its requests today. A guess could send its text and its key to another service.
fn upstream(config: &Value, key: &[&str], address: Option<&str>) -> Result<Url> {
    let (file, name) = (shown(&codex::config_file()), key.join("."));
    ensure!(config["profile"].is_null(), "{file} selects a profile, which may have a model service of its own");
    let address = match address {
        Some(address) => address,
        None if key.len() > 1 => bail!("{file} has no {name}"),
        None if env("OPENAI_BASE_URL").is_some() => {
            bail!("OPENAI_BASE_URL is set, and {file} has no {name} to say which counts")
        }
        None => {
            of_login().ok_or(NotReady("its auth.json has no login. Run `codex login`, and then `recap setup` again"))?
        }
    };
    let parsed = parse_proxy(&format!("{PROXY_NAME}={address}")).ok();
    let (_, url) =
        parsed.with_context(|| format!("{name} in {file} is no plain address of HTTP, or has a login or a query"))?;
    match NETWORK_VARIABLES.into_iter().find(|name| env(name).is_some() && !is_loopback(&url)) {
        Some(name) => {
            bail!("it uses {name}. See that the server can reach {url} too, and run `env -u {name} recap setup`")
        }
        None => Ok(url),
    }
}

fn of_login() -> Option<&'static str> {
    let login: Value = serde_json::from_slice(&std::fs::read(codex_folder().join("auth.json")).ok()?).ok()?;
    match login["auth_mode"].as_str() {
        Some("apikey") => Some(API_KEY_URL),
        Some("chatgpt") => Some(CHATGPT_URL),
        None if login["OPENAI_API_KEY"].is_string() => Some(API_KEY_URL),
        None if login["tokens"].is_object() => Some(CHATGPT_URL),
        _ => None,
    }
}

fn add_proxy(setup: &Setup, upstream: &Url) -> Result<Option<Change>> {
    let key = |field| ["recap", "proxies", PROXY_NAME, field];
    let edits = match setup.config.proxies.by_name.get(PROXY_NAME) {
        None => vec![Edit::set(&key("url"), upstream.as_str()), Edit::set(&key("fold"), false)],
        Some(Ok(proxy)) if proxy.url == *upstream => Vec::new(),
        Some(_) => bail!("recap.proxies.{PROXY_NAME} is there already, and does not lead to {upstream}"),
    };
    Change::edit(&setup.own_file, edits)
}

/// A ChatGPT login and an API key have different addresses, so the proxy must follow a change from one to the other.
fn follow_login(setup: &Setup, name: &str) -> Result<Option<Change>> {
    let current = setup.config.proxies.get(name).ok().map(|proxy| proxy.url.as_str());
    let is_outdated =
        |wanted: &&str| current.is_some_and(|it| [API_KEY_URL, CHATGPT_URL].contains(&it) && it != *wanted);
    let edit = of_login().filter(is_outdated).map(|url| Edit::set(&["recap", "proxies", name, "url"], url));
    Change::edit(&setup.own_file, Vec::from_iter(edit))
}
