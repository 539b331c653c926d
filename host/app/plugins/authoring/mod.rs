//! What a plugin's author needs: a project to start from, its build, and requests to try it on.

pub mod build;
pub mod cases;
pub mod check;
pub mod planner_cases;
mod python_bundle;
pub mod scaffold;

use std::path::Path;

use anyhow::{Context, ensure};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Language {
    Rust,
    #[value(alias = "javascript")]
    Js,
    #[value(alias = "typescript")]
    Ts,
    #[value(alias = "py")]
    Python,
}

impl Language {
    pub fn of(dir: &Path) -> anyhow::Result<Self> {
        let markers = [("Cargo.toml", Self::Rust), ("package.json", Self::Js), ("requirements.txt", Self::Python)];
        let found = markers.into_iter().find(|(file, _)| dir.join(file).is_file());
        found.map(|(_, language)| language).with_context(|| {
            format!(
                "{} has no Cargo.toml, package.json or requirements.txt. Start a plugin with `recap plugin new`",
                dir.display()
            )
        })
    }
}

/// A plugin's id is the name of its folder.
pub fn id_of(dir: &Path) -> anyhow::Result<String> {
    let path = dir.canonicalize().or_else(|_| std::path::absolute(dir))?;
    Ok(path.file_name().unwrap_or_default().to_string_lossy().into_owned())
}

pub fn check_id(id: &str) -> anyhow::Result<()> {
    let is_plain = id.starts_with(|c: char| c.is_ascii_alphabetic())
        && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    ensure!(
        is_plain,
        "the name is the plugin's id, so \"{id}\" must start with a letter and hold only letters, digits, - and _"
    );
    ensure!(!crate::plugins::registry::is_reserved(id), "the id \"{id}\" is reserved. Choose another name");
    Ok(())
}
