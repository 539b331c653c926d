//! Sets up `tracing`. Other crates' logs stay off, because they could hold headers.

use std::fmt::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use recap_core::IoContext;
use recap_core::text::printable;
use tracing::field::Field;
use tracing::{Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::debug_fn;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use super::terminal;

/// How much of the log a person at the terminal is shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shown {
    Warnings,
    /// Warnings and everything that plugins log, for a plugin's author.
    Plugins,
    Everything,
}

/// Starts logging. `log` is the file for the whole log with timestamps, or `-` for stderr.
pub fn start(shown: Shown, log: Option<&Path>) -> recap_core::Result<()> {
    let to_stderr = log == Some(Path::new("-"));
    let for_people = match shown {
        _ if to_stderr => Targets::new(),
        Shown::Warnings => Targets::new().with_target("recap", Level::WARN),
        Shown::Plugins => Targets::new().with_target("recap", Level::WARN).with_target("recap::guest", Level::DEBUG),
        Shown::Everything => Targets::new().with_target("recap", Level::INFO).with_target("recap::guest", Level::DEBUG),
    };
    let writer = match log {
        Some(path) if !to_stderr => {
            let file = std::fs::File::options().create(true).append(true).mode(0o600).open(path);
            Some(BoxMakeWriter::new(file.cannot("open the log", path)?))
        }
        Some(_) => Some(BoxMakeWriter::new(std::io::stderr)),
        None => None,
    };
    let level = if shown == Shown::Everything { Level::DEBUG } else { Level::INFO };
    let timed = writer.map(|writer| {
        let lines = tracing_subscriber::fmt::layer().with_ansi(false).with_target(false).with_writer(writer);
        // Callers choose parts of some messages, and must not be able to start a line of their own.
        let one_line = debug_fn(|line, _, value| {
            line.write_str(&printable(
                &format!("{value:?}").replace(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'], " ⏎ "),
            ))
        });
        lines.fmt_fields(one_line).with_filter(Targets::new().with_target("recap", level))
    });
    tracing_subscriber::registry().with(ForPeople.with_filter(for_people)).with(timed).init();
    Ok(())
}

struct ForPeople;

impl<S: Subscriber> Layer<S> for ForPeople {
    fn on_event(&self, event: &tracing::Event, _: Context<S>) {
        let mut text = String::new();
        event.record(&mut |_: &Field, value: &dyn std::fmt::Debug| _ = write!(text, "{value:?}"));
        if *event.metadata().level() <= Level::WARN { terminal::warning(&text) } else { terminal::note(&text) }
    }
}
