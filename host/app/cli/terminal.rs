//! Writing to the terminal. Text from transcripts, plugins and servers is never let through as control codes.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use console::style;
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use parking_lot::Mutex;
use recap_core::text::printable;

use crate::engine::pipeline::{Event, Recap};

/// Without a terminal, a line of progress is printed at most this often.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

static SPINNER: Mutex<Option<ProgressBar>> = Mutex::new(None);

pub fn print(text: &str) -> anyhow::Result<()> {
    Ok(beside_spinner(|| writeln!(io::stdout(), "{}", printable(text)))?)
}

pub fn print_styled(text: &str, style: &console::Style) -> io::Result<()> {
    writeln!(io::stdout(), "{}", style.apply_to(printable(text)))
}

pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string_pretty(value)?)?)
}

/// Prints rows of a label and a value, with the values aligned.
pub fn print_fields(fields: &[(&str, String)]) -> anyhow::Result<()> {
    let width = fields.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
    fields.iter().try_for_each(|(label, value)| print(&format!("{label:width$}  {value}")))
}

pub fn table(rows: &[Vec<String>]) -> String {
    let width =
        |column| rows.iter().filter_map(|row| row.get(column)).map(|it: &String| console::measure_text_width(it)).max();
    let widths = Vec::from_iter((0..).map_while(width));
    let line = |row: &Vec<String>| {
        let pad = |(cell, &width)| console::pad_str(cell, width, console::Alignment::Left, None);
        row.iter().map(String::as_str).zip(&widths).map(pad).join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).join("\n")
}

pub fn note(text: &str) {
    to_stderr(&printable(text));
}

pub fn warning(text: &str) {
    to_stderr(&format!("{} {}", style("warning:").for_stderr().yellow().bold(), printable(text)));
}

pub fn error(text: &str) {
    to_stderr(&format!("{} {}", style("error:").for_stderr().red().bold(), printable(text)));
}

/// Asks whether to go on. Without a terminal, the answer is no.
pub fn confirm() -> io::Result<bool> {
    ask("Go on?", false)
}

/// Asks a question of yes or no. An empty line gives the `usual` answer, and so does the lack of a terminal.
pub fn ask(question: &str, usual: bool) -> io::Result<bool> {
    if !io::stdin().is_terminal() {
        return Ok(usual);
    }
    note(&format!("{question} {}", if usual { "[Y/n]" } else { "[y/N]" }));
    Ok(match io::stdin().lines().next().transpose()?.map(|line| line.trim().to_lowercase()).as_deref() {
        Some("") => usual,
        answer => matches!(answer, Some("y" | "yes")),
    })
}

fn to_stderr(line: &str) {
    let _ = beside_spinner(|| writeln!(io::stderr(), "{line}"));
}

fn beside_spinner(write: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    match SPINNER.lock().clone() {
        Some(spinner) => spinner.suspend(write),
        None => write(),
    }
}

/// Detects a closed pipe, so that `recap context FILE | head` does not count as a failure.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Shows that work is going on, until it is dropped.
pub struct Spinner;

impl Spinner {
    pub fn start(message: &str) -> Self {
        let spinner = ProgressBar::new_spinner().with_message(printable(message));
        if !spinner.is_hidden() {
            spinner.set_style(
                ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}").expect("the template is valid"),
            );
            spinner.enable_steady_tick(Duration::from_millis(120));
        }
        *SPINNER.lock() = Some(spinner);
        Self
    }

    /// Turns the spinner into a bar, which [`Self::advance`] fills.
    pub fn count_bytes(&self, total: u64) {
        let Some(bar) = SPINNER.lock().clone() else { return };
        let template = "{wide_bar} {decimal_bytes} of {decimal_total_bytes}, {eta} left";
        bar.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
        bar.set_length(total);
        bar.reset_eta();
    }

    pub fn advance(bytes: u64) {
        let Some(bar) = SPINNER.lock().clone() else { return };
        bar.inc(bytes);
        let [done, total] = [bar.position(), bar.length().unwrap_or(0)].map(indicatif::DecimalBytes);
        Self::say(&format!("read {done} of {total}"));
    }

    pub fn say(message: &str) {
        static LAST_LINE: Mutex<Option<Instant>> = Mutex::new(None);
        let Some(spinner) = SPINNER.lock().clone() else { return };
        spinner.set_message(printable(message));
        let mut last_line = LAST_LINE.lock();
        if spinner.is_hidden() && last_line.map_or(spinner.elapsed(), |at| at.elapsed()) >= PROGRESS_INTERVAL {
            *last_line = Some(Instant::now());
            note(message);
        }
    }

    /// Names a step that may be silent for long, so that it is shown without a terminal too.
    pub fn step(message: &str) {
        match SPINNER.lock().clone().filter(|spinner| !spinner.is_hidden()) {
            Some(spinner) => spinner.set_message(printable(message)),
            None => _ = writeln!(io::stderr(), "{}", printable(message)),
        }
    }

    /// Lets any spinner show what `recap` is busy with.
    pub fn follow(recap: &Recap) {
        recap.subscribe(|event| {
            if let Event::Progress(step) = event {
                Self::say(step);
            }
        });
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        if let Some(spinner) = SPINNER.lock().take() {
            spinner.finish_and_clear();
        }
    }
}

/// Names an agent together with the caller whose token it had, if any.
pub fn agent_of(agent: &str, caller: Option<&str>) -> String {
    caller.map_or_else(|| agent.into(), |caller| format!("{agent} ({caller})"))
}
