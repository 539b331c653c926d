//! Script providers, and the interpreter that Python's need.

use std::process::Command;
use std::sync::OnceLock;

use super::*;

impl Home {
    /// Selects a script such as `mine.js` as the provider.
    pub fn script(&self, name: &str, source: impl AsRef<[u8]>) -> &Self {
        let (id, language) = name.split_once('.').unwrap();
        self.write(&format!(".recap/plugins/{name}"), source);
        self.interpreting(language).compaction("provider", id)
    }

    /// Selects the actor of tests/scripts, and tells it what to do.
    pub fn script_actor(&self, language: &str, act: &str) -> &Self {
        let source = std::fs::read(repo(&format!("tests/scripts/actor.{language}"))).unwrap();
        self.script(&format!("actor.{language}"), source).set("recap.plugins.actor.settings", act)
    }

    /// Selects a script as the planner of all agents.
    pub fn planner(&self, name: &str, source: impl AsRef<[u8]>) -> &Self {
        let (id, language) = name.split_once('.').unwrap();
        self.write(&format!(".recap/plugins/{name}"), source);
        self.interpreting(language).set("recap.planner", id)
    }

    pub fn interpreting(&self, language: &str) -> &Self {
        static SET_UP: OnceLock<()> = OnceLock::new();
        let interpreters = self.path(".recap/interpreters");
        if language == "py" && !interpreters.exists() {
            SET_UP.get_or_init(|| {
                let mut recap = Command::new(env!("CARGO_BIN_EXE_recap"));
                recap.args(["plugin", "setup", "python"]).env("HOME", scratch("python"));
                succeed(recap.env("XDG_CACHE_HOME", scratch("cache")));
            });
            std::fs::create_dir_all(self.path(".recap")).unwrap();
            std::os::unix::fs::symlink(scratch("python/.recap/interpreters"), interpreters).unwrap();
        }
        self
    }
}

/// A provider that counts a conversation's compactions in its state.
pub const COUNTER: &str = "import { state } from 'recap';
export function summarize() {
  const count = Number(state.load() ?? 0) + 1;
  state.save(String(count));
  return `Compaction ${count}.`;
}";
