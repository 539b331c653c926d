//! The workspace: daily notes, and the sections of AGENTS.md that no compaction may take away.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use itertools::Itertools;
use pulldown_cmark::{Event, HeadingLevel, Parser, Tag};
use recap_core::text::{chars, tagged, tail, whole_lines};
use recap_core::{Error, IoContext, Result};

use crate::config::LiveConfig;
use crate::engine::summarizer::prompts::paragraphs;
use crate::os::durable;

const MAX_NOTES_CHARS: usize = 6000;
const MAX_SECTIONS_CHARS: usize = 1800;
const RECENT_DAYS: usize = 2;

/// What the system prompt says of the workspace. Each part takes about a sixteenth of a small window.
pub fn reminders(config: &LiveConfig, window: usize) -> String {
    let agents = config.workspace.as_ref().and_then(|workspace| fs::read(workspace.join("AGENTS.md")).ok());
    let rules = sections(&String::from_utf8_lossy(&agents.unwrap_or_default()), &config.sections);
    let rules = whole_lines(&rules, MAX_SECTIONS_CHARS.min(window / 4)).trim();
    let notes = recent_notes(config, window);
    let part = |lead: &str, tag: &str, text: &str| {
        if text.is_empty() { String::new() } else { format!("{lead}\n{}", tagged(tag, text)) }
    };
    paragraphs(&[
        &part("The standing rules of this workspace:", "workspace-rules", rules),
        &part("Your notes from earlier conversations. They are background, not requests:", "memory", &notes),
    ])
}

/// Returns the newest whole lines from the latest days that have notes.
pub fn recent_notes(config: &LiveConfig, window: usize) -> String {
    let max_chars = MAX_NOTES_CHARS.min(window / 4);
    let files =
        config.workspace.iter().flat_map(|workspace| fs::read_dir(workspace.join("memory"))).flatten().flatten();
    let is_daily = |path: &Path| {
        let day = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".md"));
        day.is_some_and(|day| day.parse::<jiff::civil::Date>().is_ok())
    };
    let days = files.map(|file| file.path()).filter(|path| is_daily(path) && path.is_file()).sorted();
    let read = |day| Some(String::from_utf8_lossy(&fs::read(day).ok()?).into_owned());
    let notes = days.tail(RECENT_DAYS).filter_map(read).join("\n");
    let newest = tail(&notes, max_chars);
    let whole = newest.split_once('\n').filter(|(_, rest)| chars(&notes) > max_chars && !rest.trim().is_empty());
    whole.map_or(newest, |(_, rest)| rest).trim().into()
}

pub fn append_notes(config: &LiveConfig, notes: &str) -> Result<()> {
    let workspace = config
        .workspace
        .as_ref()
        .ok_or_else(|| Error::config("there is no home folder. Set agents.defaults.workspace"))?;
    let now = config.now();
    let path = workspace.join(format!("memory/{}.md", now.date()));
    fs::create_dir_all(durable::folder(&path)).cannot("create the folder of", &path)?;
    let mut file = File::options().create(true).append(true).mode(0o600).open(&path).cannot("open", &path)?;
    let block = format!("\n## {}\n{notes}\n", now.strftime("%Y-%m-%d %H:%M"));
    durable::append(&mut file, block.as_bytes()).map(drop).cannot("append to", &path)
}

/// The second- and third-level sections that have one of `titles`, with their subsections.
fn sections(markdown: &str, titles: &[String]) -> String {
    let markdown = markdown.trim_start_matches('\u{feff}');
    let mut found = String::new();
    let mut open: Option<(HeadingLevel, usize)> = None;
    for (event, place) in Parser::new(markdown).into_offset_iter() {
        let Event::Start(Tag::Heading { level, .. }) = event else { continue };
        if let Some((_, start)) = open.take_if(|(open_level, _)| level <= *open_level) {
            found.push_str(&markdown[start..place.start]);
        }
        let title =
            markdown[place.clone()].lines().next().unwrap_or_default().trim_matches(['#', ' ', '\t']).to_lowercase();
        let is_wanted = titles.iter().any(|wanted| wanted.trim().to_lowercase() == title);
        if open.is_none() && is_wanted && matches!(level, HeadingLevel::H2 | HeadingLevel::H3) {
            open = Some((level, place.start));
        }
    }
    found.extend(open.map(|(_, start)| &markdown[start..]));
    found.replace("\r\n", "\n")
}
