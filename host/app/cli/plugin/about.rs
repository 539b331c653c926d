//! Telling an operator what a plugin is, what it asks for, and what their config still lacks.

use itertools::Itertools;
use recap_core::text::count;
use recap_sandbox::Plugin;

use crate::cli::terminal;
use crate::config::Config;
use crate::plugins::capabilities::{grants_entry, has_grant};

/// Prints a plugin's details. `needs` may hold more grants than the plugin itself declares.
pub fn print(plugin: &Plugin, needs: &[&str]) -> anyhow::Result<()> {
    let (wasi, others): (Vec<_>, Vec<_>) = plugin.imports().iter().cloned().partition(|name| name.starts_with("wasi:"));
    let wasi = (!wasi.is_empty())
        .then(|| format!("{} (no files, sockets or environment)", count(wasi.len(), "WASI interface")));
    let label = match plugin.info.clone() {
        None => "none: it has only hooks".into(),
        Some((label, version)) if label.is_empty() || version.is_empty() => label + &version,
        Some((label, version)) => format!("{label}, version {version}"),
    };
    let addresses = plugin.manifest.allow.http.iter().map(|requested| &requested.url).join(", ");
    let need = |grant: &&str| match *grant {
        "llm" => "needs llm, to call your compaction model".into(),
        _ if addresses.is_empty() => "needs http, and does not say for which addresses".into(),
        _ => format!("needs http, to send what it reads to {addresses}"),
    };
    let grants = if needs.is_empty() { "none needed".into() } else { needs.iter().map(need).join("; ") };
    let settings = plugin.manifest.settings.as_ref().and_then(|schema| schema["properties"].as_object());
    let mut fields = vec![
        ("Id", plugin.id.clone()),
        ("Label", label),
        ("About", plugin.manifest.description.clone().unwrap_or_default()),
        ("Homepage", plugin.manifest.homepage.iter().join("")),
        ("Licence", plugin.manifest.license.clone().unwrap_or_default()),
        ("sha256", plugin.sha256.clone()),
        ("Imports", others.into_iter().chain(wasi).join(", ")),
        ("Settings", settings.into_iter().flatten().map(|(name, _)| name.replace('\n', " ")).join(", ")),
        ("Grants", grants),
    ];
    fields.retain(|(_, value)| !value.is_empty());
    terminal::print_fields(&fields)
}

pub fn print_next_steps(plugin: &Plugin, needs: &[&str], config: &Config) -> anyhow::Result<()> {
    let (id, settings) = (&plugin.id, config.plugins.get(&plugin.id));
    let http: Vec<_> = plugin.manifest.allow.http.iter().filter(|it| !has_grant(it, settings)).cloned().collect();
    let llm = needs.contains(&"llm") && !settings.allow_llm;
    let (mut sections, mut in_recap) = (Vec::new(), Vec::new());
    match (is_in_use(id, config), plugin.is_provider) {
        (true, _) => {}
        (false, true) => sections.push(format!("agents: {{ defaults: {{ compaction: {{ provider: \"{id}\" }} }} }}")),
        (false, false) if plugin.is_planner => {}
        (false, false) => in_recap.push(format!("hooks: [\"{id}\"]")),
    }
    in_recap.extend((plugin.is_planner && !is_in_use(id, config)).then(|| format!("planner: \"{id}\"")));
    in_recap.extend((llm || !http.is_empty()).then(|| grants_entry(id, llm, &http)));
    sections.extend((!in_recap.is_empty()).then(|| format!("recap: {{ {} }}", in_recap.join(", "))));
    if !sections.is_empty() {
        terminal::print(&format!(
            "To use it, merge this into ~/.recap/recap.json:\n{{\n  {},\n}}",
            sections.join(",\n  ")
        ))?;
    }
    if http.iter().any(|requested| !requested.headers.is_empty()) {
        terminal::print("Replace YOUR_KEY by the name of the environment variable that holds the API's key.")?;
    }
    warn_of_pin(id, &plugin.sha256, config);
    Ok(())
}

pub fn is_in_use(id: &str, config: &Config) -> bool {
    [config.compaction.provider.as_deref(), config.planner()].contains(&Some(id))
        || config.plugins.hooks.iter().any(|hook| hook == id)
}

pub fn warn_of_pin(id: &str, sha256: &str, config: &Config) {
    if config.plugins.get(id).sha256.as_ref().is_some_and(|pin| pin != sha256) {
        terminal::warning(&format!("it will be refused until recap.plugins.{id}.sha256 is {sha256}"));
    }
}
