//! A new plugin's files.

use std::fs;
use std::path::Path;

use anyhow::{bail, ensure};
use recap_core::IoContext;
use recap_sandbox::ScriptLanguage;

use super::Language;
use crate::os::durable::{self, Access};

/// A file's path in the project, and its template.
type Template = (&'static str, &'static str);

const SHARED: &[Template] = &[
    ("wit/deps/recap/compaction.wit", include_str!("../../../../wit/compaction.wit")),
    ("wit/deps/recap-context/context.wit", include_str!("../../../../wit/context/context.wit")),
    ("wit/deps/recap-state/state.wit", include_str!("../../../../wit/state/state.wit")),
    ("wit/deps/recap-batch/batch.wit", include_str!("../../../../wit/batch/batch.wit")),
    ("wit/deps/recap-manifest/manifest.wit", include_str!("../../../../wit/manifest/manifest.wit")),
    ("wit/deps/recap-planner/planner.wit", include_str!("../../../../wit/planner/planner.wit")),
    (".gitignore", include_str!("templates/gitignore")),
];
const PROVIDER_WORLD: Template = ("wit/world.wit", include_str!("templates/world.wit"));
const RUST: &[Template] = &[
    // The template has another name, because `cargo package` leaves out a folder that holds a Cargo.toml.
    ("Cargo.toml", include_str!("templates/rust/Cargo.toml.tmpl")),
    ("README.md", include_str!("templates/rust/README.md")),
];
const RUST_PROVIDER: &[Template] = &[PROVIDER_WORLD, ("src/lib.rs", include_str!("templates/rust/lib.rs"))];
const RUST_PLANNER: &[Template] = &[
    ("wit/world.wit", include_str!("templates/rust-planner/world.wit")),
    ("src/lib.rs", include_str!("templates/rust-planner/lib.rs")),
];
const JS: &[Template] = &[
    ("package.json", include_str!("templates/js/package.json.tmpl")),
    ("tsconfig.json", include_str!("templates/js/tsconfig.json.tmpl")),
    ("README.md", include_str!("templates/js/README.md")),
    ("src/provider.js", include_str!("templates/js/provider.js")),
    ("src/summary.js", include_str!("templates/js/summary.js")),
    ("src/summary.test.js", include_str!("templates/js/summary.test.js")),
];
const PYTHON: &[Template] = &[
    ("requirements.txt", include_str!("templates/python/requirements.txt")),
    ("pyproject.toml", include_str!("templates/python/pyproject.toml.tmpl")),
    ("README.md", include_str!("templates/python/README.md")),
    ("app.py", include_str!("templates/python/app.py")),
    ("summary.py", include_str!("templates/python/summary.py")),
    ("test_summary.py", include_str!("templates/python/test_summary.py")),
];

#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Provider,
    Planner,
}

/// Writes a project into `dir`, which must be new or hold only hidden files such as `.git`. Returns its id.
pub fn create(dir: &Path, language: Language, kind: Kind) -> anyhow::Result<String> {
    let id = super::id_of(dir)?;
    let mut present = fs::read_dir(dir).into_iter().flatten().flatten();
    ensure!(
        present.all(|entry| entry.file_name().as_encoded_bytes().starts_with(b".")),
        "{} is not empty. Choose a new folder",
        dir.display()
    );
    let own = match (language, kind) {
        (Language::Rust, Kind::Provider) => [RUST, RUST_PROVIDER],
        (Language::Rust, Kind::Planner) => [RUST, RUST_PLANNER],
        (Language::Js, Kind::Provider) => [JS, &[PROVIDER_WORLD]],
        (Language::Python, Kind::Provider) => [PYTHON, &[PROVIDER_WORLD]],
        (_, Kind::Planner) => bail!("a planner in that language is a script. Name it {id}.js or {id}.py"),
    };
    for (name, template) in SHARED.iter().chain(own.into_iter().flatten()).filter(|(name, _)| !dir.join(name).exists())
    {
        let path = dir.join(name);
        fs::create_dir_all(durable::folder(&path)).cannot("create the folder of", &path)?;
        fs::write(&path, template.replace("{{id}}", &id).replace("{{kind}}", &kind.to_string()))
            .cannot("write", &path)?;
    }
    Ok(id)
}

/// Writes a script, with the declarations for its editor beside it. Returns its id.
pub fn create_script(path: &Path, language: ScriptLanguage, kind: Kind) -> anyhow::Result<String> {
    let id = path.file_stem().unwrap_or_default().to_string_lossy();
    super::check_id(&id)?;
    let script = match (language, kind) {
        (ScriptLanguage::JavaScript, Kind::Provider) => include_str!("templates/script/provider.js"),
        (ScriptLanguage::JavaScript, Kind::Planner) => include_str!("templates/script/planner.js"),
        (ScriptLanguage::Python, Kind::Provider) => include_str!("templates/script/provider.py"),
        (ScriptLanguage::Python, Kind::Planner) => include_str!("templates/script/planner.py"),
    };
    let (name, declarations) = match language {
        ScriptLanguage::JavaScript => ("recap.d.ts", include_str!("templates/script/recap.d.ts")),
        ScriptLanguage::Python => ("recap.pyi", include_str!("templates/script/recap.pyi")),
    };
    durable::refuse_existing(path)?;
    durable::replace(&path.with_file_name(name), Access::Public, declarations.as_bytes())?;
    durable::create(path, Access::Public, |file| file.write_all(script.as_bytes()))?;
    Ok(id.into())
}
