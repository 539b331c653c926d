//! The modules that a script may import: its own, and recap's runtime for its language.

use crate::{CodeKind, Failure, ScriptLanguage};

/// A script's size is limited because it is parsed again in every call.
const MAX_SCRIPT_BYTES: usize = 8 << 20;
const JS_PREFIX: &str = "recap:runtime/";
const JS_RUNTIME: [(&str, &str); 8] = [
    ("main.js", include_str!("js/main.js")),
    ("host.js", include_str!("js/host.js")),
    ("loop.js", include_str!("js/loop.js")),
    ("errors.js", include_str!("js/errors.js")),
    ("globals.js", include_str!("js/globals.js")),
    ("fetch.js", include_str!("js/fetch.js")),
    ("api.js", include_str!("js/api.js")),
    ("source_map.js", include_str!("js/source_map.js")),
];
const PYTHON_RUNTIME: [(&str, &str); 6] = [
    ("recap_main.py", include_str!("python/recap_main.py")),
    ("recap_tasks.py", include_str!("python/recap_tasks.py")),
    ("recap_host.py", include_str!("python/recap_host.py")),
    ("recap_loop.py", include_str!("python/recap_loop.py")),
    ("recap_errors.py", include_str!("python/recap_errors.py")),
    ("recap.py", include_str!("python/recap.py")),
];

pub struct Sources {
    pub language: ScriptLanguage,
    /// The name of the script's module.
    pub entry: String,
    pub script: String,
}

impl Sources {
    pub fn new(id: &str, language: ScriptLanguage, bytes: &[u8]) -> Result<Self, Failure> {
        if bytes.len() > MAX_SCRIPT_BYTES {
            return Err(Failure::load(format!("it is over a script's limit of {} MiB", MAX_SCRIPT_BYTES >> 20)));
        }
        let text = str::from_utf8(bytes).map_err(|cause| Failure::load(format!("{cause}. Save it as UTF-8")))?;
        // With a folder in front, no id can take the place of a module such as `json` or `recap`.
        let entry = format!("./{id}.{}", CodeKind::Script(language).extension());
        Ok(Self { language, entry, script: text.trim_start_matches('\u{feff}').into() })
    }

    pub(super) fn runtime_entry(&self) -> &'static str {
        match self.language {
            ScriptLanguage::JavaScript => "recap:runtime/main.js",
            ScriptLanguage::Python => "recap_main.py",
        }
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        let (runtime, own_name) = match self.language {
            ScriptLanguage::JavaScript => (&JS_RUNTIME[..], name.strip_prefix(JS_PREFIX)),
            ScriptLanguage::Python => (&PYTHON_RUNTIME[..], Some(name)),
        };
        let of_runtime = runtime.iter().find(|(file, _)| Some(*file) == own_name).map(|(_, text)| *text);
        of_runtime.or((name == self.entry).then_some(&self.script))
    }

    /// Resolves a JavaScript import. Python finds its modules itself.
    pub(super) fn resolve(&self, importer: &str, name: &str) -> Result<String, String> {
        match name {
            _ if name == self.entry || name.starts_with(JS_PREFIX) => Ok(name.into()),
            _ if importer.starts_with(JS_PREFIX) => Ok(name.replacen("./", JS_PREFIX, 1)),
            "recap" => Ok(format!("{JS_PREFIX}api.js")),
            _ => Err(self.missing_import(importer, name)),
        }
    }

    fn missing_import(&self, importer: &str, name: &str) -> String {
        const NODE_MODULES: &str =
            "assert buffer child_process crypto events fs http https net os path process stream url util zlib";
        let is_its_line = |line: &str| {
            (line.contains("import") || line.contains("from")) && line.split(['"', '\'', '`']).any(|part| part == name)
        };
        let line = self.text(importer).and_then(|text| text.lines().position(is_its_line));
        let file = importer.trim_start_matches("./");
        let place = line.map_or(file.into(), |line| format!("{file}:{}", line + 1));
        let of_node = |module| name.split('/').next() == Some(module);
        let advice = if name.starts_with("node:") || NODE_MODULES.split(' ').any(of_node) {
            "a plugin runs without Node, and has no files, processes or sockets. \
             Take values from request.settings, and call HTTP APIs with fetch"
        } else if name.starts_with("recap:") {
            "a script gets recap's functions from \"recap\", as in: import { context, llm, state } from \"recap\""
        } else {
            "a script is one file, and imports only \"recap\". \
             For packages, start a project with `recap plugin new NAME --lang ts`"
        };
        format!("{place}: cannot import \"{name}\": {advice}")
    }
}
