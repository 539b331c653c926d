//! An evaluation as one HTML page, with no script and nothing fetched.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use html_escape::encode_safe as escape;
use recap_core::text::{chars, thousands};
use recap_core::{Error, Result};

use super::names::names;
use super::scores::share_text;
use super::{Compared, Evaluation, FailedProbe, Outcome, PARAPHRASE_NOTE};

const DOCTYPE: &str = "<!doctype html>";
/// The policy keeps a page from loading or running anything, whatever a conversation has put into it.
pub(super) const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">"#;
/// A page has its title within this many bytes.
const MARK_BYTES: u64 = 500;
/// Okabe and Ito's palette, which readers with any colour vision can tell apart.
const COLOURS: [&str; 6] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"];
const PLOT_WIDTH: f64 = 600.0;
const PLOT_HEIGHT: f64 = 280.0;

/// Fails if a page would replace a file that recap did not write.
pub fn check_path(path: &Path) -> Result<()> {
    let start = |file: File| std::io::read_to_string(file.take(MARK_BYTES));
    let is_page = |start: String| start.is_empty() || start.starts_with(DOCTYPE) && start.contains("<title>recap ");
    match !path.exists() || File::open(path).and_then(start).is_ok_and(is_page) {
        true => Ok(()),
        false => Err(Error::input(format!(
            "{} exists and is no earlier page. Choose another name for --html",
            path.display()
        ))),
    }
}

pub fn render(evaluation: &Evaluation) -> String {
    let row = |(position, cells): (usize, &Vec<String>)| {
        let tag = if position == 0 { "th" } else { "td" };
        let key = position
            .checked_sub(1)
            .map_or(String::new(), |it| format!(r#"<span style="color:{}">●</span>"#, colour(it)));
        format!("<tr><td>{key}</td>{}</tr>", join(cells, |cell| format!("<{tag}>{}</{tag}>", escape(cell))))
    };
    format!(
        include_str!("page.html"),
        head = HEAD,
        style = include_str!("page.css"),
        table = join(evaluation.table().iter().enumerate(), row),
        by_agent = join(&evaluation.by_agent, |part| {
            format!("<p>{}</p><table>{}</table>", escape(&part.title()), join(part.table().iter().enumerate(), row))
        }),
        note = if evaluation.cases.iter().any(|case| case.agent.is_some()) { PARAPHRASE_NOTE } else { "" },
        plot = plot(evaluation),
        cases = join(evaluation.cases.iter().enumerate(), |(position, it)| case(it, position == 0)),
    )
}

fn plot(evaluation: &Evaluation) -> String {
    let size = |outcome: &Outcome| outcome.summary.as_deref().map_or(0, chars);
    let largest =
        evaluation.cases.iter().flat_map(Compared::outcomes).map(size).max().unwrap_or(0).max(1).next_multiple_of(4000);
    let (x, y) = (|chars: f64| chars / largest as f64 * PLOT_WIDTH, |kept: f64| (1.0 - kept) * PLOT_HEIGHT);
    let grid = join(0..=4, |quarter| {
        let (share, chars) = (quarter as f64 / 4.0, largest * quarter / 4);
        let (x, y, below) = (x(chars as f64), y(share), PLOT_HEIGHT + 20.0);
        format!(
            r#"<path d="M0 {y}H{PLOT_WIDTH}M{x} 0V{PLOT_HEIGHT}"/><text x="-24" y="{y}">{share:.2}</text><text x="{x}" y="{below}">{}</text>"#,
            thousands(chars)
        )
    });
    let dot = |position: usize, class: &str, chars: f64, kept: Option<f64>, title: &str| {
        kept.map_or(String::new(), |kept| {
            let (x, y, colour, title) = (x(chars), y(kept), colour(position), escape(title));
            let radius = if class == "mean" { 8 } else { 4 };
            format!(r#"<circle class="{class}" cx="{x:.1}" cy="{y:.1}" r="{radius}" fill="{colour}"><title>{title}: {kept:.2}</title></circle>"#)
        })
    };
    let cases = join(&evaluation.cases, |case| {
        join(case.outcomes().enumerate(), |(position, it)| dot(position, "case", size(it) as f64, it.kept, &case.label))
    });
    let means = evaluation.scores().enumerate();
    grid + &cases + &join(means, |(position, it)| dot(position, "mean", it.chars.unwrap_or(0.0), it.kept, &it.id))
}

fn case(case: &Compared, is_open: bool) -> String {
    let column = |(position, outcome): (usize, &Outcome)| {
        let missed = crossed_out("Names missed", &outcome.missed);
        let unwanted = crossed_out("It must not hold", &outcome.unwanted);
        let failed = join(&outcome.failed_probes, failed_probe);
        let failed =
            if failed.is_empty() { failed } else { format!("<h4>Questions that it failed</h4><dl>{failed}</dl>") };
        let text = match (&outcome.summary, &outcome.error) {
            (Some(summary), _) => marked(summary, &case.needed),
            (None, error) => format!("Failed: {}", escape(error.as_deref().unwrap_or_default())),
        };
        format!(
            r#"<section style="border-color:{}"><h3>{}: kept {}</h3>{failed}{unwanted}{missed}<pre>{text}</pre></section>"#,
            colour(position),
            escape(&outcome.summarizer),
            share_text(outcome.kept),
        )
    };
    format!(
        r#"<details{}><summary>{}</summary><div class="columns">{}</div></details>"#,
        if is_open { " open" } else { "" },
        escape(&case.label),
        join(case.outcomes().enumerate(), column),
    )
}

fn failed_probe(probe: &FailedProbe) -> String {
    let given = join(&probe.given, |given| format!("<dd>From the summary: {}</dd>", escape(given)));
    let (question, answer) = (escape(&probe.question), escape(&probe.answer));
    format!("<dt>{question} ({:.2})</dt><dd>Right: {answer}</dd>{given}", probe.score)
}

pub(super) fn crossed_out(label: &str, words: &[String]) -> String {
    let words = join(words, |word| format!(r#" <mark class="missed">{}</mark>"#, escape(word)));
    if words.is_empty() { words } else { format!("<p>{label}:{words}</p>") }
}

pub(super) fn marked(summary: &str, needed: &[String]) -> String {
    let (mut html, mut copied) = (String::new(), 0);
    for name in names(summary).filter(|name| needed.iter().any(|it| it == name)) {
        let start = name.as_ptr().addr() - summary.as_ptr().addr();
        html += &format!("{}<mark>{}</mark>", escape(&summary[copied..start]), escape(name));
        copied = start + name.len();
    }
    html + &escape(&summary[copied..])
}

pub(super) fn colour(position: usize) -> &'static str {
    COLOURS[position % COLOURS.len()]
}

pub(super) fn join<T>(items: impl IntoIterator<Item = T>, html: impl Fn(T) -> String) -> String {
    items.into_iter().map(html).collect()
}
