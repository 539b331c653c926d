//! A new plugin's files.

use std::fs;
use std::path::Path;

use anyhow::{bail, ensure};
use recap_sandbox::ScriptLanguage;

use super::Language;
use crate::os::durable::{self, Access};

/// A file's path in the project, and its template.
type Template = (&'static str, &'static str);

const DECLARATIONS_JS: Template = ("recap.d.ts", include_str!("templates/script/recap.d.ts"));
const DECLARATIONS_PYTHON: Template = ("recap.pyi", include_str!("templates/script/recap.pyi"));
const SHARED: &[Template] = &[
    ("README.md", include_str!("templates/README.md")),
    (".gitignore", include_str!("templates/gitignore")),
    (".github/workflows/ci.yml", include_str!("templates/ci.yml")),
    ("conversations/sample.jsonl", super::cases::SAMPLE),
];
const RUST: &[Template] = &[
    // The template has another name, because `cargo package` leaves out a folder that holds a Cargo.toml.
    ("Cargo.toml", include_str!("templates/rust/Cargo.toml.tmpl")),
    ("wit/deps/recap/compaction.wit", include_str!("../../../../wit/compaction.wit")),
    ("wit/deps/recap-context/context.wit", include_str!("../../../../wit/context/context.wit")),
    ("wit/deps/recap-state/state.wit", include_str!("../../../../wit/state/state.wit")),
    ("wit/deps/recap-batch/batch.wit", include_str!("../../../../wit/batch/batch.wit")),
    ("wit/deps/recap-providers/providers.wit", include_str!("../../../../wit/providers/providers.wit")),
    ("wit/deps/recap-manifest/manifest.wit", include_str!("../../../../wit/manifest/manifest.wit")),
    ("wit/deps/recap-planner/planner.wit", include_str!("../../../../wit/planner/planner.wit")),
];
const RUST_PROVIDER: &[Template] = &[
    ("src/lib.rs", include_str!("templates/rust/lib.rs")),
    ("wit/world.wit", include_str!("templates/rust/world.wit")),
];
const RUST_PLANNER: &[Template] = &[
    ("src/lib.rs", include_str!("templates/rust-planner/lib.rs")),
    ("wit/world.wit", include_str!("templates/rust-planner/world.wit")),
];
const NPM: &[Template] = &[
    DECLARATIONS_JS,
    ("package.json", include_str!("templates/js/package.json.tmpl")),
    ("tsconfig.json", include_str!("templates/js/tsconfig.json.tmpl")),
    ("tests/recap.js", include_str!("templates/js/recap.js")),
    ("tests/provider.test.js", include_str!("templates/js/provider.test.js")),
];
const PYTHON: &[Template] = &[
    DECLARATIONS_PYTHON,
    ("requirements.txt", include_str!("templates/python/requirements.txt")),
    ("pyproject.toml", include_str!("templates/python/pyproject.toml.tmpl")),
    ("tests/__init__.py", include_str!("templates/python/fake_host.py")),
    ("tests/test_app.py", include_str!("templates/python/test_app.py")),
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
    super::check_id(&id)?;
    let mut present = fs::read_dir(dir).into_iter().flatten().flatten();
    ensure!(
        present.all(|entry| entry.file_name().as_encoded_bytes().starts_with(b".")),
        "{} is not empty. Choose a new folder",
        dir.display()
    );
    // The first of a project's own files is the one to start in.
    let (common, own): (_, &[Template]) = match (language, kind) {
        (Language::Rust, Kind::Provider) => (RUST, RUST_PROVIDER),
        (Language::Rust, Kind::Planner) => (RUST, RUST_PLANNER),
        (_, Kind::Planner) => bail!("a planner in that language starts as a script. Name it {id}.js or {id}.py"),
        (Language::Js, _) => (NPM, &[("src/provider.js", include_str!("templates/js/provider.js"))]),
        (Language::Ts, _) => (NPM, &[("src/provider.ts", include_str!("templates/js/provider.ts"))]),
        (Language::Python, _) => (PYTHON, &[("src/app.py", include_str!("templates/python/app.py"))]),
    };
    let (setup, test) = match language {
        Language::Rust => ("rustup target add wasm32-wasip2", "cargo test"),
        Language::Js | Language::Ts => ("npm install", "npm test"),
        Language::Python => ("recap plugin setup python", "python3 -m unittest"),
    };
    let gate = if kind == Kind::Planner { "--planner ." } else { "--provider . --no-worse-than extractive" };
    let values = [
        ("id", &*id),
        ("kind", &kind.to_string()),
        ("entry", own[0].0),
        ("setup", setup),
        ("test", test),
        ("gate", gate),
    ];
    for (name, template) in [SHARED, common, own].concat().into_iter().filter(|(name, _)| !dir.join(name).exists()) {
        let text = values
            .iter()
            .fold(template.to_owned(), |text, (key, value)| text.replace(&format!("{{{{{key}}}}}"), value));
        durable::replace(&dir.join(name), Access::Public, text.as_bytes())?;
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
    let (name, declarations) = if language == ScriptLanguage::Python { DECLARATIONS_PYTHON } else { DECLARATIONS_JS };
    durable::refuse_existing(path)?;
    durable::replace(&path.with_file_name(name), Access::Public, declarations.as_bytes())?;
    durable::create(path, Access::Public, |file| file.write_all(script.as_bytes()))?;
    Ok(id.into())
}
