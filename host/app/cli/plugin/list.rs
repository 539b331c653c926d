//! `recap plugin list`.

use crate::cli::GlobalOptions;
use crate::cli::terminal::{self, Spinner};
use crate::plugins::registry::Description;

pub async fn run(options: &GlobalOptions) -> anyhow::Result<()> {
    let recap = options.recap()?;
    let config = recap.setup().config.clone();
    let spinner = Spinner::start("loading plugins (a new build is compiled once)");
    let plugins = recap.registry().list(&config).await;
    drop(spinner);
    if options.json {
        return terminal::print_json(&plugins);
    }
    let heading = ["ID", "VERSION", "LABEL", "KIND", "GRANTS", "FILE"].map(String::from).to_vec();
    let rows: Vec<_> = [heading].into_iter().chain(plugins.iter().map(row)).collect();
    terminal::print(&terminal::table(&rows))?;
    for plugin in &plugins {
        if let Some(error) = &plugin.error {
            terminal::print(&format!("\n{}: {error}", plugin.id))?;
        }
    }
    let folders: Vec<_> = config.plugins.dirs.iter().map(|dir| dir.display().to_string()).collect();
    terminal::note(&format!("\nSearched {}. A * marks the selected provider and planner.", folders.join(", ")));
    Ok(())
}

fn row(plugin: &Description) -> Vec<String> {
    let kinds = [(plugin.provider, "provider"), (plugin.planner, "planner"), (plugin.hooks, "hooks")];
    let kinds = Vec::from_iter(kinds.into_iter().filter_map(|(has, kind)| has.then_some(kind)));
    let missing = plugin.needs.iter().filter(|need| !plugin.granted.contains(need)).map(|need| format!("needs {need}"));
    let grants = Vec::from_iter(plugin.granted.iter().map(|grant| grant.to_string()).chain(missing));
    let grants = if grants.is_empty() { "-".into() } else { grants.join(", ") };
    let or_dash = |text: &Option<String>| text.clone().filter(|text| !text.is_empty()).unwrap_or_else(|| "-".into());
    vec![
        format!("{}{}", plugin.id, if plugin.selected { " *" } else { "" }),
        or_dash(&plugin.version),
        or_dash(&plugin.label),
        if kinds.is_empty() { "unusable".into() } else { kinds.join(", ") },
        grants,
        plugin.file.clone().unwrap_or_else(|| "(bundled)".into()),
    ]
}
