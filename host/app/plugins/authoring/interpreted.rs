//! Collects a project's sources for an interpreter, which takes a second where a build takes half a minute.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use recap_core::text::pattern;
use recap_sandbox::{Project, ScriptLanguage, Sources, python};
use serde::Deserialize;
use serde_json::Value;

use super::Language;
use super::build::{Build, GET_NODE};

/// The interfaces that an interpreter can provide, as componentize-py names them.
const PYTHON_IMPORTS: [&str; 7] = ["__init__", "types", "host", "llm", "context", "state", "batch"];
const PYTHON_TOOLS: [&str; 4] = ["pip", "setuptools", "pkg_resources", "componentize_py"];

pub enum Shortcut {
    Sources(Sources),
    /// The project must be built. A reason is given if its author would expect otherwise.
    None(Option<&'static str>),
}

impl Build<'_> {
    pub async fn shortcut(&self) -> anyhow::Result<Shortcut> {
        match Language::of(self.dir)? {
            Language::Rust => Ok(Shortcut::None(None)),
            Language::Js => self.js_sources().await,
            Language::Python => self.python_sources().await,
        }
    }

    async fn js_sources(&self) -> anyhow::Result<Shortcut> {
        #[derive(Deserialize)]
        struct Bundle {
            code: String,
            lines: Vec<Option<String>>,
        }
        self.install_js().await?;
        let package: Value = json5::from_str(&fs::read_to_string(self.dir.join("package.json"))?)?;
        let usual = pattern(r"^(?:npm run types && )?(?:mkdir -p dist && )?jco componentize ([\w./-]+) ([\w ./-]*)$");
        let build = package["scripts"]["build"].as_str().filter(|_| package["scripts"]["prebuild"].is_null());
        let Some((_, [entry, flags])) = build.and_then(|build| usual.captures(build)).map(|found| found.extract())
        else {
            return Ok(Shortcut::None(Some("its build script has steps of its own")));
        };
        self.generate("recap/bundle.mjs", include_str!("helpers/bundle.mjs"))?;
        self.tool(&format!("node generated/recap/bundle.mjs {entry} generated/recap/bundle.json"), GET_NODE).await?;
        let Bundle { code, lines } = serde_json::from_slice(&fs::read(self.dir.join("generated/recap/bundle.json"))?)?;
        if code.contains("from \"wasi:") {
            return Ok(Shortcut::None(Some("it imports WASI itself")));
        }
        let entry = String::from("./bundle.js");
        Ok(Shortcut::Sources(Sources {
            language: ScriptLanguage::JavaScript,
            modules: [(entry.clone(), code)].into(),
            entry,
            project: Some(Project { lines, lacks_fetch: flags.split(' ').any(|flag| ["http", "all"].contains(&flag)) }),
        }))
    }

    async fn python_sources(&self) -> anyhow::Result<Shortcut> {
        if python::find().is_none() {
            return Ok(Shortcut::None(Some("there is no interpreter. To get one, run `recap plugin setup python`")));
        }
        self.prepare_python().await?;
        let pythons = fs::read_dir(self.dir.join(".venv/lib"))?.flatten();
        let packages = pythons.map(|python| python.path().join("site-packages"));
        let mut modules = BTreeMap::new();
        for folder in packages.chain([self.dir.join("generated"), self.dir.into()]) {
            if !add_modules(&folder, &mut modules) {
                return Ok(Shortcut::None(Some("one of its packages has compiled code")));
            }
        }
        let mut imports =
            modules.keys().filter_map(|file| file.strip_prefix("wit_world/imports/")?.strip_suffix(".py"));
        if !imports.all(|interface| PYTHON_IMPORTS.contains(&interface)) {
            return Ok(Shortcut::None(Some("it imports WASI itself")));
        }
        let (entry, project) = ("app.py".into(), Some(Project::default()));
        Ok(Shortcut::Sources(Sources { language: ScriptLanguage::Python, entry, modules, project }))
    }
}

/// Adds the Python files under `folder`. Returns false if it holds an extension module.
fn add_modules(folder: &Path, modules: &mut BTreeMap<String, String>) -> bool {
    let is_wanted = |entry: &ignore::DirEntry| {
        entry.depth() != 1 || !PYTHON_TOOLS.iter().chain(&["generated"]).any(|name| entry.file_name() == *name)
    };
    for entry in ignore::WalkBuilder::new(folder).standard_filters(false).hidden(true).filter_entry(is_wanted).build() {
        let Ok(path) = entry.map(ignore::DirEntry::into_path) else { continue };
        let name = path.strip_prefix(folder).unwrap_or(&path).to_string_lossy().into_owned();
        if name.ends_with("-wasi.so") {
            return false;
        }
        if let Some(Ok(text)) = name.ends_with(".py").then(|| fs::read_to_string(&path)) {
            modules.insert(name, text);
        }
    }
    true
}
