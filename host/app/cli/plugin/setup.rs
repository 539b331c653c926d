//! `recap plugin setup`.

use anyhow::Context;
use recap_sandbox::python;

use super::trial;
use crate::cli::GlobalOptions;
use crate::cli::terminal::Spinner;
use crate::os::durable;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Interpreter {
    /// It takes Python 3.10 or newer, PyPI and about half a minute
    Python,
}

pub async fn python(options: &GlobalOptions) -> anyhow::Result<()> {
    let limits = options.config()?.plugins.get("python").limits;
    let path = python::path().context("there is no home folder to keep the interpreter in. Set HOME")?;
    let (work, spinner) = (tempfile::tempdir()?, Spinner::start("building the interpreter"));
    let bytes = trial::build(work.path()).python_interpreter().await?;
    Spinner::step("compiling the interpreter to machine code");
    python::compile(bytes.clone(), limits).await?;
    durable::replace(&path, durable::Access::Public, &bytes)?;
    drop(spinner);
    let text = format!("Built {}. Python scripts now run, and need no Python on this machine.", path.display());
    options.print(&serde_json::json!({ "file": path.to_string_lossy() }), &text)
}
