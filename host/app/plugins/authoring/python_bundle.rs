//! Packs a Python project into one script.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use anyhow::ensure;
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::ZlibEncoder;
use ignore::WalkBuilder;
use recap_core::IoContext;

/// Where pip puts a project's packages.
pub const PACKAGES: &str = "generated/packages";
/// What cannot run in the sandbox, and the files in which pip notes this machine's paths.
const LEFT_OUT: [&str; 7] = [".so", ".dylib", ".pyc", ".pyi", "/RECORD", "/direct_url.json", "~"];

pub fn pack(dir: &Path) -> anyhow::Result<String> {
    let (sources, packages) = (dir.join("src"), dir.join(PACKAGES));
    // The script may be published, so it takes nothing that is hidden or that the project keeps out of git.
    let mut own = WalkBuilder::new(dir);
    let is_in_git = dir.canonicalize()?.ancestors().any(|folder| folder.join(".git").exists());
    own.require_git(is_in_git)
        .parents(is_in_git)
        .follow_links(true)
        .filter_entry(move |it| it.path().starts_with(&sources));
    let mut installed = WalkBuilder::new(&packages);
    installed.standard_filters(false).hidden(true).filter_entry(|it| it.depth() > 1 || it.file_name() != "bin");
    let mut files = BTreeMap::new();
    for (walk, root, mount) in [(own, dir, "/plugin"), (installed, &packages, "/plugin/packages")] {
        for entry in walk.build() {
            let path = entry?.into_path();
            let name = format!("{mount}/{}", path.strip_prefix(root)?.display());
            if path.is_file() && !LEFT_OUT.iter().any(|ending| name.ends_with(ending)) {
                let (bytes, mut packed) = (std::fs::read(&path).cannot("read", &path)?, Vec::new());
                ZlibEncoder::new(&bytes[..], Default::default()).read_to_end(&mut packed)?;
                files.insert(name, BASE64_STANDARD.encode(packed));
            }
        }
    }
    ensure!(
        files.contains_key("/plugin/src/app.py"),
        "there is no src/app.py, or git ignores it. For a project that uses wit_world, see the changelog"
    );
    // An object of strings is the same in JSON and in Python.
    Ok(include_str!("python_bundle.py").replacen("= {}", &format!("= {}", serde_json::to_string_pretty(&files)?), 1))
}
