//! Having OpenClaw load its bridge. Its own commands would take every comment out of its config.

use anyhow::{Result, bail, ensure};
use recap_core::json::list;

use super::change::Change;
use super::config_file::{ConfigFile, Edit};
use super::{NotReady, Offer, Part, Setup, shown};
use crate::agents::bridges::ID;
use crate::config::{Agent, EXTRACTIVE, HYBRID, Scope};
use crate::plugins::registry;
use crate::storage::archive::TOOL_NAME;

const PROVIDER_KEY: [&str; 4] = ["agents", "defaults", "compaction", "provider"];

pub fn plan(setup: &Setup) -> Result<Part> {
    let Some(path) = setup.config.places.config.as_ref().filter(|path| path.exists()) else {
        bail!(NotReady("it has no openclaw.json. Run `openclaw onboard`, and then `recap setup` again"));
    };
    let (file, with_includes) = (ConfigFile::read(path)?, setup.config.of_openclaw()?);
    let (mut part, mut edits) = (Part::of(Agent::Openclaw), Vec::new());
    if let Some(dir) = setup.add_bridge(&mut part)? {
        edits.push(Edit::add_item(&["plugins", "load", "paths"], &dir.to_string_lossy()));
    }
    let plugins = &with_includes["plugins"];
    if plugins["entries"][ID]["enabled"].is_null() {
        edits.push(Edit::set(&["plugins", "entries", ID, "enabled"], true));
    }
    if list(&plugins["allow"]).next().is_some() && list(&plugins["allow"]).all(|id| id != ID) {
        edits.push(Edit::add_item(&["plugins", "allow"], ID));
    }

    let config = setup.config.scoped(&Scope::OPENCLAW);
    let chosen = |current: &str| match *setup.choices.get(&Offer::Hybrid)? {
        true => Some(HYBRID),
        false => (current == HYBRID).then_some(EXTRACTIVE),
    };
    match with_includes["agents"]["defaults"]["compaction"]["provider"].as_str().and_then(|id| config.expand(id)) {
        Some(id) if !id.trim().is_empty() => {
            let (id, files) = (id.trim(), registry::files(&config.plugins.dirs));
            let is_recaps = registry::is_reserved(id) || !registry::candidates(id, &files).is_empty();
            ensure!(is_recaps, "its compaction provider {id} is none of recap's, and the bridge would take its place");
            edits.extend(chosen(id).filter(|other| *other != id).map(|other| Edit::set(&PROVIDER_KEY, other)));
        }
        _ => {
            let usual = config.provider_for_bridge();
            edits.push(Edit::set(&PROVIDER_KEY, chosen(usual).unwrap_or(usual)));
        }
    }

    // A profile or a list of its own keeps a plugin's tool from the model. OpenClaw refuses both lists together.
    let tools = &with_includes["tools"];
    let has_profile = tools["profile"].as_str().is_some_and(|profile| profile != "full");
    let allowing =
        if list(&tools["allow"]).next().is_some() { Some("allow") } else { has_profile.then_some("alsoAllow") };
    let allowing =
        allowing.filter(|key| setup.archives(Agent::Openclaw) && list(&tools[key]).all(|it| it != TOOL_NAME));
    edits.extend(allowing.map(|key| Edit::add_item(&["tools", key], TOOL_NAME)));

    let is_included = edits.iter().flat_map(|edit| edit.objects_in(&file.value)).any(|it| it.get("$include").is_some());
    ensure!(!is_included, "{} takes these settings from other files", shown(path));
    part.changes.extend(Change::edit(&file, edits)?);
    Ok(part)
}
