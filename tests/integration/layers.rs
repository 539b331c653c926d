//! The code's layers: a module imports only from those below its own, so no import can close a circle.

use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};

use crate::support::*;

/// From the ground up, as in docs/development.md.
const LAYERS: [&[&str]; 10] = [
    &["base"],
    &["conversation"],
    &["config", "formats"],
    &["compaction"],
    &["transcript", "llm", "sandbox"],
    &["summarizer", "registry", "capabilities", "archive", "history"],
    &["pipeline"],
    &["session", "proxy", "mcp", "eval", "authoring", "bridges", "service"],
    &["server"],
    &["cli"],
];

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

/// What follows each path that reaches the crate's root from `depth` modules down.
fn taken_from_root(code: TokenStream, depth: usize, taken: &mut Vec<String>) {
    let is_separator = |token: &TokenTree| token.to_string() == ":";
    let mut tokens = code.into_iter().peekable();
    let mut climbed = 0;
    while let Some(token) = tokens.next() {
        if let TokenTree::Group(group) = &token {
            taken_from_root(group.stream(), depth.saturating_sub(climbed), taken);
        }
        let is_path = tokens.next_if(is_separator).is_some() && tokens.next_if(is_separator).is_some();
        climbed = match token.to_string().as_str() {
            "crate" if is_path => depth,
            "super" if is_path => climbed + 1,
            _ => 0,
        };
        if climbed == depth {
            taken.extend(tokens.next().map(|next| next.to_string()));
            climbed = 0;
        }
    }
}

/// The imports in `code`, the file at `path` under host/, that do not go down.
/// The root's re-exports have no layer, so they cannot hide one.
fn wrong_imports(path: &Path, code: &str) -> Vec<String> {
    let own = path.iter().next().unwrap().to_str().unwrap();
    let own_layer = layer(own).unwrap_or_else(|| panic!("{own} is on no layer"));
    let mut taken = Vec::new();
    taken_from_root(code.parse().unwrap(), path.iter().count() - usize::from(path.ends_with("mod.rs")), &mut taken);
    taken.retain(|module| module != own && layer(module).is_none_or(|theirs| theirs >= own_layer));
    taken
}

fn sources(folder: &str) -> Vec<(std::path::PathBuf, String)> {
    let files = ignore::Walk::new(repo(folder)).map(|entry| entry.unwrap().into_path());
    let files = files.filter(|path| path.extension().is_some_and(|ending| ending == "rs"));
    files
        .map(|path| (path.strip_prefix(repo(folder)).unwrap().into(), std::fs::read_to_string(path).unwrap()))
        .collect()
}

#[test]
fn every_import_goes_down() {
    let mut sources = sources("host");
    sources.retain(|(path, _)| path != Path::new("lib.rs") && path != Path::new("main.rs"));
    assert!(sources.len() > LAYERS.len());
    for (path, code) in sources {
        assert_eq!(wrong_imports(&path, &code), [""; 0], "in {}", path.display());
    }
}

#[test]
fn an_import_that_goes_up_or_sideways_is_found_however_it_is_written() {
    let cases = [
        ("llm/chain.rs", "use crate::pipeline::Report;", 1),
        ("llm/chain.rs", "use crate::sandbox::Plugin;", 1),
        ("llm/chain.rs", "fn f() { format!(\"{}\", crate::cli::NAME); }", 1),
        ("llm/chain.rs", "use super::super::session::Session;", 1),
        ("llm/chain.rs", "use super::{Model, super::session::Session};", 1),
        ("llm/mod.rs", "use super::session::Session;", 1),
        ("llm/chain.rs", "use crate::Report;", 1),
        ("llm/chain.rs", "use crate::{base, pipeline};", 1),
        ("llm/chain.rs", "use super::Model; pub(crate) use crate::base::Error; // crate::cli", 0),
    ];
    for (path, code, wrong) in cases {
        assert_eq!(wrong_imports(Path::new(path), code).len(), wrong, "{code}");
    }
}
