//! The layers inside the program: a module imports only from those below its own, so no import can close a circle.
//! Between the three crates, Cargo sees to that.

use std::path::Path;

use regex::Regex;

use crate::support::*;

/// From the ground up.
const LAYERS: [&[&str]; 11] = [
    &["os"],
    &["config"],
    &["storage::database"],
    &["storage::tokens"],
    &["storage::transcript", "storage::archive", "storage::history", "engine::llm", "plugins::registry"],
    &["engine::summarizer", "plugins::capabilities", "plugins::oci"],
    &["engine::pipeline"],
    &["engine::session", "serve::proxy", "serve::mcp", "eval", "plugins::authoring", "agents::bridges"],
    &["serve::server", "agents::background_service"],
    &["agents::doctor"],
    &["agents::setup"],
];

/// The module that `path` is in, and its layer.
fn module_of(path: &str) -> Option<(&'static str, usize)> {
    let is_in = |module: &&&str| format!("{path}::").starts_with(&format!("{module}::"));
    LAYERS.iter().zip(0..).find_map(|(modules, layer)| Some((*modules.iter().find(is_in)?, layer)))
}

/// The paths in `code`, the source of the module `own`, that do not lead down. One that names no module never does.
fn wrong_imports(own: &str, code: &str) -> Vec<String> {
    let (module, layer) = module_of(own).unwrap_or_else(|| panic!("{own} is on no layer"));
    let paths = Regex::new(r"//.*|\b((?:crate::|(?:super::)+)[\w:]*)").unwrap();
    let absolute = |path: &str| {
        let parents = Vec::from_iter(own.split("::"));
        let kept = if path.starts_with("crate") { 0 } else { parents.len() - path.matches("super::").count() };
        let rest = path.trim_start_matches("crate::").trim_start_matches("super::");
        [&parents[..kept], &[rest]].concat().join("::")
    };
    let leads_down = |path: &String| module_of(path).is_some_and(|(theirs, below)| theirs == module || below < layer);
    let code = code.split("#[cfg(test)]").next().unwrap();
    let found = paths.captures_iter(code).filter_map(|found| found.get(1));
    found.map(|path| absolute(path.as_str())).filter(|path| !leads_down(path)).collect()
}

#[test]
fn every_import_goes_down() {
    let files = ignore::Walk::new(repo("host/app")).map(|entry| entry.unwrap().into_path());
    let mut checked = 0;
    for file in files.filter(|path| path.extension().is_some_and(|ending| ending == "rs")) {
        let path = file.strip_prefix(repo("host/app")).unwrap().with_extension("");
        let own = path.to_str().unwrap().trim_end_matches("/mod").replace('/', "::");
        let is_group = LAYERS.concat().iter().any(|module| module.starts_with(&format!("{own}::")));
        // The commands and the crate's roots are above all layers.
        if !(is_group || path.starts_with("cli") || [Path::new("lib"), Path::new("main")].contains(&&*path)) {
            assert_eq!(wrong_imports(&own, &std::fs::read_to_string(&file).unwrap()), [""; 0], "in {own}");
            checked += 1;
        }
    }
    assert!(checked > LAYERS.len());
}

#[test]
fn an_import_that_goes_up_or_sideways_is_found_however_it_is_written() {
    let cases = [
        ("use crate::engine::pipeline::Report;", 1),
        ("use crate::storage::archive::Archive;", 1),
        ("fn f() { format!(\"{}\", crate::cli::NAME); }", 1),
        ("use super::super::session::Session;", 1),
        ("use crate::Report;", 1),
        ("use crate::{os, engine::pipeline};", 1),
        ("use super::{Model, Reply}; pub(crate) use crate::os::env; // crate::cli", 0),
    ];
    for (code, wrong) in cases {
        assert_eq!(wrong_imports("engine::llm::chain", code).len(), wrong, "{code}");
    }
}
