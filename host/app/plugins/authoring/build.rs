//! Building a plugin with its language's own tools.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, bail};
use cargo_metadata::Message;
use recap_sandbox::python;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::Command;

use super::Language;
use crate::os::durable::{self, Access};

/// Where the JavaScript and Python projects put their component.
const OUTPUT: &str = "dist/plugin.wasm";
const GET_RUST: &str = "curl --proto '=https' -sSf https://sh.rustup.rs | sh, then: rustup target add wasm32-wasip2";
pub(super) const GET_NODE: &str = "brew install node, or Node 24 from https://nodejs.org";
const GET_PYTHON: &str = "apt install python3-venv, or brew install python";

pub struct Build<'a> {
    pub dir: &'a Path,
    /// It is given each command before that runs.
    pub on_command: fn(&str),
    /// It is given each line that a command prints.
    pub on_output: fn(&str),
}

impl Build<'_> {
    /// Returns the component's path. Dropping the future stops the tool that is running.
    pub async fn run(&self) -> anyhow::Result<PathBuf> {
        match Language::of(self.dir)? {
            Language::Rust => return self.rust().await,
            Language::Js => self.js().await?,
            Language::Python => self.python().await?,
        }
        let output = self.dir.join(OUTPUT);
        anyhow::ensure!(
            output.is_file(),
            "the build did not write {}. Make it put the component there",
            output.display()
        );
        Ok(output)
    }

    async fn rust(&self) -> anyhow::Result<PathBuf> {
        let build = "cargo build --release --target wasm32-wasip2 --message-format json-render-diagnostics";
        let output = self.tool(build, GET_RUST).await?.join("\n");
        let mut component = None;
        for message in Message::parse_stream(output.as_bytes()) {
            if let Message::CompilerArtifact(artifact) = message? {
                component = artifact.filenames.into_iter().rfind(|file| file.extension() == Some("wasm")).or(component);
            }
        }
        component
            .map(PathBuf::from)
            .context(r#"cargo built no .wasm file. Put crate-type = ["cdylib"] under [lib] in Cargo.toml"#)
    }

    async fn js(&self) -> anyhow::Result<()> {
        self.install_js().await?;
        self.tool("npm run --silent build", GET_NODE).await.map(drop)
    }

    pub(super) async fn install_js(&self) -> anyhow::Result<()> {
        self.install("package.json", "node_modules", &["npm install --no-audit --no-fund"], GET_NODE).await
    }

    async fn python(&self) -> anyhow::Result<()> {
        self.prepare_python().await?;
        self.generate("recap/recap_entry.py", include_str!("helpers/recap_entry.py"))?;
        self.generate("recap/recap_loop.py", python::EVENT_LOOP)?;
        fs::create_dir_all(self.dir.join("dist"))?;
        self.componentize_py(&format!("-d wit -w plugin componentize recap_entry -p . -p generated/recap -o {OUTPUT}"))
            .await
    }

    /// Installs the requirements, and writes the bindings for the editor and mypy.
    pub(super) async fn prepare_python(&self) -> anyhow::Result<()> {
        self.install_python().await?;
        // The tool refuses to write over its own files.
        let _ = fs::remove_dir_all(self.dir.join("generated/wit_world"));
        self.componentize_py("-d wit -w plugin bindings generated").await
    }

    /// Builds the interpreter for Python scripts, using the folder as scratch space.
    pub async fn python_interpreter(&self) -> anyhow::Result<Vec<u8>> {
        let requirements = ("requirements.txt", include_str!("templates/python/requirements.txt"));
        for (name, text) in python::SOURCES.into_iter().chain([requirements]) {
            fs::write(self.dir.join(name), text)?;
        }
        self.install_python().await?;
        self.componentize_py("-d interpreters.wit -w interpreter componentize interpreter -o python.wasm").await?;
        Ok(fs::read(self.dir.join("python.wasm"))?)
    }

    async fn install_python(&self) -> anyhow::Result<()> {
        let steps =
            ["python3 -m venv .venv", ".venv/bin/pip install --quiet --disable-pip-version-check -r requirements.txt"];
        self.install("requirements.txt", ".venv", &steps, GET_PYTHON).await
    }

    async fn componentize_py(&self, arguments: &str) -> anyhow::Result<()> {
        let line = format!(".venv/bin/componentize-py --quiet {arguments}");
        self.tool(&line, "adding componentize-py to requirements.txt").await.map(drop)
    }

    pub(super) fn generate(&self, name: &str, text: &str) -> anyhow::Result<()> {
        Ok(durable::replace(&self.dir.join("generated").join(name), Access::Public, text.as_bytes())?)
    }

    /// Runs `steps` unless `folder` already holds what this version of `manifest` asks for.
    async fn install(&self, manifest: &str, folder: &str, steps: &[&str], get: &str) -> anyhow::Result<()> {
        let manifest = self.dir.join(manifest);
        let wanted = fs::read(&manifest).with_context(|| format!("cannot read {}", manifest.display()))?;
        let record = self.dir.join(folder).join(".recap-installed");
        if fs::read(&record).ok().as_ref() != Some(&wanted) {
            for step in steps {
                self.tool(step, get).await?;
            }
            fs::create_dir_all(self.dir.join(folder))?;
            fs::write(record, wanted)?;
        }
        Ok(())
    }

    /// Runs a command whose words need no quoting. Reports what it prints, and returns its standard output.
    pub(super) async fn tool(&self, line: &str, get: &str) -> anyhow::Result<Vec<String>> {
        (self.on_command)(line);
        let dir = std::path::absolute(self.dir)?;
        let (program, arguments) = line.split_once(' ').unwrap_or((line, ""));
        let mut command = Command::new(if program.contains('/') { dir.join(program) } else { program.into() });
        command.args(arguments.split(' ')).current_dir(&dir).env("VIRTUAL_ENV", dir.join(".venv"));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = match command.spawn() {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                bail!("{program} is not installed. Get it with: {get}")
            }
            child => child.with_context(|| format!("cannot run {program}"))?,
        };
        let (stdout, stderr) = tokio::join!(self.follow(child.stdout.take()), self.follow(child.stderr.take()));
        if child.wait().await?.success() {
            return Ok(stdout);
        }
        if stderr.iter().any(|line| line.contains("target may not be installed")) {
            bail!("Rust's WebAssembly target is missing. Get it with: rustup target add wasm32-wasip2");
        }
        bail!("the build failed at `{line}`")
    }

    async fn follow(&self, output: Option<impl AsyncRead + Unpin>) -> Vec<String> {
        let mut seen = Vec::new();
        let Some(mut lines) = output.map(|output| BufReader::new(output).split(b'\n')) else { return seen };
        while let Ok(Some(line)) = lines.next_segment().await {
            let line = String::from_utf8_lossy(&line).into_owned();
            if serde_json::from_str::<Message>(&line).is_err() {
                (self.on_output)(&line);
            }
            seen.push(line);
        }
        seen
    }
}
