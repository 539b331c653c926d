//! The report as one HTML page, with no script and nothing fetched.

use html_escape::encode_safe as escape;
use itertools::Itertools;
use recap_core::text::{count, printable, thousands};

use super::compactions::{Compaction, Share, Written};
use super::conversation::Conversation;
use super::totals::OfPlanner;
use super::verdict::{Section, duration};
use super::{Report, chart};
use crate::eval::page::{HEAD, colour, crossed_out, join, marked};
use recap_core::text::base_name;

pub fn render(report: &Report) -> String {
    let labels = report.totals.planners.iter().map(OfPlanner::label).collect_vec();
    let planners = labels.iter().map(String::as_str).collect_vec();
    // The conversations that say most come first. Those that are alike stay in order, the latest first.
    let conversations =
        report.conversations.iter().sorted_by_key(|it| std::cmp::Reverse(compared(it).min(1))).collect_vec();
    let is_worse = |it: &Conversation| !setbacks(it, &planners).is_empty();
    let link = |(number, it): (usize, &&Conversation)| {
        let setbacks = escape(&setbacks(it, &planners).join("; ")).into_owned();
        format!(r##"<li><a href="#c{number}">{}</a>: {setbacks}</li>"##, escape(&name(it)))
    };
    let worse = join(report.drawbacks(), |it| format!("<li>{}</li>", escape(&it)))
        + &join(conversations.iter().enumerate().filter(|(_, it)| is_worse(it)), link);
    let key = |(position, id): (usize, &&str)| {
        format!(r#"<span><i style="background:{}"></i>with {}</span>"#, colour(position), escape(id))
    };
    let skipped =
        join(&report.skipped, |it| format!("<li>{} ({}): {}</li>", escape(&it.file), it.kind, escape(&it.reason)));
    printable(&format!(
        include_str!("page.html"),
        head = HEAD,
        style = include_str!("page.css"),
        intro = escape(&report.intro()),
        sections = join(report.sections(), section),
        worse =
            if worse.is_empty() { "<p>Nowhere, by these measures.</p>".into() } else { format!("<ul>{worse}</ul>") },
        keys = join(planners.iter().enumerate(), key),
        conversations = join(conversations.iter().enumerate(), |(number, it)| conversation(it, number, &planners)),
        skipped = if skipped.is_empty() {
            skipped
        } else {
            format!("<h2>Skipped files</h2><ul class=\"files\">{skipped}</ul>")
        },
    ))
}

fn section(Section { title, table, sentences }: Section) -> String {
    // On a phone a row becomes a list, in which each cell shows its heading.
    let cell = |(heading, text): (&String, &String)| {
        format!(r#"<td data-heading="{}">{}</td>"#, escape(heading), escape(text))
    };
    let table = table.split_first().map_or(String::new(), |(headings, rows)| {
        let rows = join(rows, |row| format!("<tr>{}</tr>", join(headings.iter().zip(row), cell)));
        format!(
            "<table><thead><tr>{}</tr></thead>{rows}</table>",
            join(headings, |it| format!("<th>{}</th>", escape(it)))
        )
    });
    format!("<h2>{title}</h2>{table}{}", join(sentences, |it| format!("<p>{}</p>", escape(&it))))
}

fn compared(conversation: &Conversation) -> usize {
    conversation.compactions.iter().filter(|it| it.pair().is_some()).count()
}

fn setbacks(conversation: &Conversation, planners: &[&str]) -> Vec<String> {
    let worse = conversation.compactions.iter().filter(|it| it.is_worse()).count();
    let summaries = (worse > 0).then(|| format!("its summary has less at {}", count(worse, "compaction")));
    let dearer = (0..planners.len()).filter(|&position| conversation.is_dearer_with(position));
    summaries.into_iter().chain(dearer.map(|position| cost(conversation, position, planners))).collect()
}

fn cost(conversation: &Conversation, position: usize, planners: &[&str]) -> String {
    let share = 100.0 * conversation.planners[position].cost / conversation.recorded.cost;
    format!("{} would have cost {share:.0}% as much", planners[position])
}

fn name(conversation: &Conversation) -> String {
    let stored = conversation.session.as_deref().unwrap_or(base_name(&conversation.file));
    if conversation.opening.is_empty() { stored } else { &conversation.opening }.into()
}

fn conversation(it: &Conversation, number: usize, planners: &[&str]) -> String {
    let [started, ended] = [&it.started, &it.ended].map(|time| local(time.as_deref()));
    let facts = [it.agent.into()].into_iter().chain(it.project.as_deref().map(|folder| base_name(folder).to_owned()));
    let facts = facts.chain([count(it.compacted_after.len(), "compaction")]);
    let facts = facts.chain((0..it.planners.len()).map(|position| cost(it, position, planners))).join(" · ");
    let compactions = it.compactions.iter().enumerate();
    format!(
        r#"<article id="c{number}"><h3>{}</h3><p class="facts">{}</p>{}{}<p class="files">{}</p></article>"#,
        escape(&name(it)),
        escape(&facts),
        chart::render(it, [&started, &ended]),
        join(compactions, |(place, compaction)| summaries(compaction, it.agent, number == 0 && place == 0)),
        escape(&[&it.file].into_iter().chain(&it.session).join(", session ")),
    )
}

fn summaries(compaction: &Compaction, agent: &str, is_open: bool) -> String {
    let Some(ours) = &compaction.recap else { return String::new() };
    let column = |title: &str, time: Option<f64>, written: &Written| {
        let of = |share: &Share, what: &str| {
            (share.total > 0).then(|| format!("{} of {}", share.kept, count(share.total, what)))
        };
        let size = Some(format!("{} characters", thousands(written.chars)));
        let facts = [time.map(duration), size, of(&written.names, "needed name"), of(&written.files, "changed file")];
        let text = match &written.error {
            Some(error) => format!("Failed: {}", escape(error)),
            None => marked(&written.text, &compaction.needed),
        };
        let missed = crossed_out(
            "It lacks",
            &[&written.names.missed[..], &written.files.missed].concat().into_iter().unique().collect_vec(),
        );
        let facts = facts.into_iter().flatten().join(" · ");
        format!(
            r#"<section><h4>{title}</h4><p class="facts">{facts}</p><pre tabindex="0">{text}</pre>{missed}</section>"#
        )
    };
    let own = match &compaction.own {
        Some(own) => column(&format!("{agent}'s own"), compaction.waited_ms.map(|it| it as f64), own),
        None => format!("<section><h4>{agent}'s own</h4><p>It is encrypted or missing.</p></section>"),
    };
    format!(
        r#"<details{}><summary>The summaries of {}{}</summary><div class="pair">{}{own}</div></details>"#,
        if is_open { " open" } else { "" },
        local(compaction.time.as_deref()),
        if compaction.is_worse() { r#" <b class="worse">recap did worse</b>"# } else { "" },
        column("recap", compaction.elapsed_ms, ours),
    )
}

fn local(time: Option<&str>) -> String {
    time.and_then(|time| time.parse().ok()).map_or("an unknown time".into(), crate::os::local_minute)
}
