//! A user's machine in a temporary folder: one config, one plugin folder and one transcript.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use super::*;

pub const SESSION: &str = "session.jsonl";
pub const CONFIG: &str = ".recap/recap.json";

pub struct Home {
    dir: tempfile::TempDir,
    config: RefCell<Value>,
    /// Whether the archive goes into PostgreSQL, once the config mentions it.
    uses_postgres: bool,
    postgres: OnceCell<Postgres>,
}

pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Home {
    /// `RECAP_TEST_STORE` chooses its archive's store, so that one suite tests both.
    pub fn new() -> Self {
        Self { uses_postgres: std::env::var("RECAP_TEST_STORE").is_ok_and(|it| it == "postgres"), ..Self::on_sqlite() }
    }

    /// This is for a test of the archive's file.
    pub fn on_sqlite() -> Self {
        Self {
            dir: tempfile::tempdir().unwrap(),
            config: json!({}).into(),
            uses_postgres: false,
            postgres: OnceCell::new(),
        }
    }

    /// Its archive is on, and every server that starts in it is a replica.
    pub fn on_postgres() -> Self {
        let home = Self { uses_postgres: true, ..Self::on_sqlite() };
        home.set("recap.archive.enabled", true);
        home
    }

    pub fn postgres(&self) -> Option<&Postgres> {
        self.postgres.get()
    }

    pub fn with(messages: &[Value]) -> Self {
        let home = Self::new();
        home.write(SESSION, transcript(messages));
        home
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap()).into_owned()
    }

    /// Every file, link and folder under `names`, with its mode and its bytes.
    pub fn snapshot(&self, names: &[&str]) -> BTreeMap<PathBuf, (u32, String)> {
        let walk = |name: &&str| ignore::WalkBuilder::new(self.path(name)).standard_filters(false).build().flatten();
        let describe = |path: PathBuf| {
            let content = path.read_link().map(|target| target.display().to_string());
            let content = content.unwrap_or_else(|_| fs::read(&path).unwrap_or_default().escape_ascii().to_string());
            let mode = path.symlink_metadata().unwrap().permissions().mode();
            (path, (mode, content))
        };
        names.iter().flat_map(walk).map(|entry| describe(entry.into_path())).collect()
    }

    /// Sets a key such as `recap.limits.memory`.
    pub fn set(&self, key: &str, value: impl Into<Value>) -> &Self {
        let mut config = self.config.borrow_mut();
        *key.split('.').fold(&mut *config, |section, name| &mut section[name]) = value.into();
        if let Some(archive) =
            config.pointer_mut("/recap/archive").and_then(Value::as_object_mut).filter(|_| self.uses_postgres)
        {
            archive.entry("url").or_insert_with(|| self.postgres.get_or_init(Postgres::start).url().into());
            archive.entry("enabled").or_insert(false.into());
        }
        fs::rename(self.write(".recap/.staged", config.to_string()), self.path(CONFIG)).unwrap();
        self
    }

    pub fn compaction(&self, key: &str, value: impl Into<Value>) -> &Self {
        self.set(&format!("agents.defaults.compaction.{key}"), value)
    }

    pub fn install(&self, id: &str, component: impl AsRef<[u8]>) -> PathBuf {
        self.write(&format!(".recap/plugins/{id}.wasm"), component)
    }

    /// Selects the actor as the provider, and tells it what to do.
    pub fn actor(&self, script: &str) -> &Self {
        self.install("actor", guest("actor"));
        self.compaction("provider", "actor").set("recap.plugins.actor.settings", script)
    }

    /// Makes `mock/m` the conversation's model.
    pub fn model(&self, mock: &MockModel, window: usize) -> &Self {
        self.set("models.providers.mock", json!({ "baseUrl": format!("{}/v1", mock.url), "contextWindow": window }));
        self.set("agents.defaults.model", "mock/m")
    }

    pub fn unguarded(&self) -> &Self {
        self.compaction("qualityGuard.enabled", false)
    }

    pub fn source(&self) -> recap::ConfigSource {
        self.set("recap.pluginDirs", json!(["plugins"]));
        recap::ConfigSource::file(self.path(CONFIG))
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_recap"));
        command.args(args).current_dir(self.dir.path()).env_clear().env("HOME", self.dir.path());
        command.env("XDG_CACHE_HOME", scratch("cache")).env("TZ", "UTC");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, args: &[&str]) -> Finished {
        self.command(args).finish()
    }

    #[track_caller]
    pub fn compact(&self, args: &[&str]) -> Value {
        self.run(&[&["compact", SESSION, "--json"], args].concat()).json()
    }

    #[track_caller]
    pub fn summary(&self, args: &[&str]) -> String {
        let report = self.compact(args);
        assert_eq!(report["compacted"], true, "{report}");
        text(&report["summary"]).into()
    }

    /// Compacts, which must fail and change nothing. Returns what was said.
    #[track_caller]
    pub fn refusal(&self, args: &[&str]) -> String {
        let before = self.read(SESSION);
        let said = self.run(&[&["compact", SESSION], args].concat()).failed();
        assert_eq!(self.read(SESSION), before);
        said
    }

    #[track_caller]
    pub fn context(&self) -> Vec<Value> {
        self.run(&["context", SESSION, "--json"]).json().as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn status(&self, args: &[&str]) -> Value {
        self.run(&[&["status", SESSION, "--json"], args].concat()).json()
    }

    /// What `plugin list` says of one plugin.
    #[track_caller]
    pub fn listed(&self, id: &str) -> Value {
        let plugins = self.run(&["plugin", "list", "--json"]).json();
        plugins.as_array().unwrap().iter().find(|plugin| plugin["id"] == id).expect("it is listed").clone()
    }

    pub fn last_entry(&self) -> Value {
        serde_json::from_str(self.read(SESSION).lines().last().unwrap()).unwrap()
    }

    /// Carries the conversation on, as its agent would.
    pub fn say(&self, messages: &[Value]) {
        let first_id = self.read(SESSION).lines().count();
        append(&self.path(SESSION), &lines(&chain(messages, first_id, self.last_entry()["id"].clone())));
    }
}

pub fn append(path: &Path, text: &str) {
    fs::File::options().append(true).open(path).unwrap().write_all(text.as_bytes()).unwrap();
}

pub fn interrupt(child: &Child, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_child(child), signal).unwrap();
}

pub trait Finish {
    fn finish(self) -> Finished;
}

impl Finish for &mut Command {
    fn finish(self) -> Finished {
        self.output().unwrap().into()
    }
}

impl Finish for Command {
    fn finish(mut self) -> Finished {
        (&mut self).finish()
    }
}

impl Finish for Child {
    fn finish(self) -> Finished {
        self.wait_with_output().unwrap().into()
    }
}

impl From<Output> for Finished {
    fn from(output: Output) -> Self {
        let (stdout, stderr) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
        Self { code: output.status.code(), stdout, stderr }
    }
}

impl Finished {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, Some(0), "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok().stdout).unwrap()
    }

    /// All that a failed command said.
    #[track_caller]
    pub fn failed(self) -> String {
        assert_eq!(self.code, Some(1), "{}\n{}", self.stdout, self.stderr);
        self.stdout + &self.stderr
    }
}
