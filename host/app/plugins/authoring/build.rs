//! Building a plugin with its language's own tools.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, bail, ensure};
use cargo_metadata::Message;
use recap_core::IoContext;
use recap_sandbox::python;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::Command;

use super::Language;
use super::python_bundle::{self, PACKAGES};
use crate::os::durable::{self, Access};

const GET_RUST: &str = "curl --proto '=https' -sSf https://sh.rustup.rs | sh, then: rustup target add wasm32-wasip2";
const GET_NODE: &str = "brew install node, or Node 24 from https://nodejs.org";
const GET_PYTHON: &str = "apt install python3-venv python3-pip, or brew install python";

pub struct Build<'a> {
    pub dir: &'a Path,
    /// It is given each command before that runs.
    pub on_command: fn(&str),
    /// It is given each line that a command prints.
    pub on_output: fn(&str),
}

impl Build<'_> {
    /// Returns the path of the component or the script. Dropping the future stops the tool that is running.
    pub async fn run(&self) -> anyhow::Result<PathBuf> {
        match Language::of(self.dir)? {
            Language::Rust => self.rust().await,
            Language::Js | Language::Ts => self.js().await,
            Language::Python => self.python().await,
        }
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

    async fn js(&self) -> anyhow::Result<PathBuf> {
        self.install(
            "package.json",
            "node_modules",
            self.tool("npm install --no-audit --no-fund --loglevel error", GET_NODE),
        )
        .await?;
        let outputs = ["dist/plugin.js", "dist/plugin.wasm"].map(|name| self.dir.join(name));
        // An earlier build's file must not pass for this one's.
        outputs.iter().for_each(|output| _ = fs::remove_file(output));
        self.tool("npm run --silent build", GET_NODE).await?;
        let output = outputs.into_iter().find(|output| output.is_file());
        output.context("the build wrote neither dist/plugin.js nor dist/plugin.wasm. Correct it in package.json")
    }

    async fn python(&self) -> anyhow::Result<PathBuf> {
        let pip = async {
            // pip would leave a package that is no longer required.
            let _ = fs::remove_dir_all(self.dir.join(PACKAGES));
            self.tool(&format!("python3 -m pip install -qq --no-compile -t {PACKAGES} -r requirements.txt"), GET_PYTHON)
                .await
        };
        self.install("requirements.txt", PACKAGES, pip).await?;
        let output = self.dir.join("dist/plugin.py");
        durable::replace(&output, Access::Public, python_bundle::pack(self.dir)?.as_bytes())?;
        Ok(output)
    }

    /// Builds the interpreter for Python scripts, using the folder as scratch space.
    pub async fn python_interpreter(&self) -> anyhow::Result<Vec<u8>> {
        python::SOURCES.into_iter().try_for_each(|(name, text)| fs::write(self.dir.join(name), text))?;
        for step in [
            "python3 -m venv .venv",
            ".venv/bin/pip install -qq componentize-py==0.25.1",
            ".venv/bin/componentize-py --quiet -d interpreters.wit -w interpreter componentize interpreter -o python.wasm",
        ] {
            self.tool(step, GET_PYTHON).await?;
        }
        Ok(fs::read(self.dir.join("python.wasm"))?)
    }

    /// Runs `step` unless `folder` already holds what this version of `manifest` asks for.
    async fn install<T>(
        &self,
        manifest: &str,
        folder: &str,
        step: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<()> {
        let (manifest, record) = (self.dir.join(manifest), self.dir.join(folder).join(".recap-installed"));
        let wanted = fs::read(&manifest).cannot("read", &manifest)?;
        if fs::read(&record).ok().as_ref() != Some(&wanted) {
            step.await?;
            durable::replace(&record, Access::Public, &wanted)?;
        }
        Ok(())
    }

    /// Runs a command whose words need no quoting. Reports what it prints, and returns its standard output.
    async fn tool(&self, line: &str, get: &str) -> anyhow::Result<Vec<String>> {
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
        ensure!(
            !stderr.iter().any(|line| line.contains("No module named pip")),
            "pip is not installed. Get it with: {get}"
        );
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
