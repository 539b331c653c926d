//! The filters of `recap history`.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use jiff::civil::Date;

use crate::serve::proxy::is_named;
use crate::storage::history::{History, Record};

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Filters, which the totals follow too")]
pub struct Filter {
    /// An agent, such as claude-code, or a proxy's name
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// The name of a token from `recap token list`
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
    /// A folder such as `.` with those inside it, or a project's name as it is listed
    #[arg(long, value_name = "DIR|NAME")]
    project: Option<PathBuf>,
    /// The first day, as 2026-03-09, `today`, `yesterday`, or `7d` for a week ago
    #[arg(long, value_name = "DAY", value_parser = day)]
    since: Option<Date>,
    /// The last day, in the same forms
    #[arg(long, value_name = "DAY", value_parser = day)]
    until: Option<Date>,
    /// The agent's id for one session
    #[arg(long, value_name = "ID")]
    conversation: Option<String>,
}

impl Filter {
    fn is_set(&self) -> bool {
        *self != Self::default()
    }

    pub fn apply(&self, history: History) -> anyhow::Result<History> {
        if let Some(id) = &self.conversation {
            let is_known = history.records.iter().any(|record| record.conversation.as_ref() == Some(id));
            ensure!(is_known, "no compaction has that conversation. `recap history` shows their ids");
        }
        // An agent may have reported its folder with or without the links in it.
        let folders = self.project.iter().flat_map(|folder| [std::path::absolute(folder), folder.canonicalize()]);
        let folders = Vec::from_iter(folders.flatten());
        Ok(if self.is_set() { history.filtered(|record| self.passes(record, &folders)) } else { history })
    }

    fn passes(&self, record: &Record, folders: &[PathBuf]) -> bool {
        let day = record.local_time().map(|time| time.date());
        let is_in = |name: &Path| {
            let project = record.project.as_deref().map(Path::new);
            project.is_some_and(|it| it.ends_with(name) || folders.iter().any(|folder| it.starts_with(folder)))
        };
        self.agent.as_ref().is_none_or(|name| is_named(&record.agent, name))
            && (self.caller.is_none() || record.caller == self.caller)
            && self.project.as_deref().is_none_or(is_in)
            && self.since.is_none_or(|first| day.is_some_and(|day| day >= first))
            && self.until.is_none_or(|last| day.is_some_and(|day| day <= last))
            && (self.conversation.is_none() || record.conversation == self.conversation)
    }
}

fn day(text: &str) -> Result<Date, &'static str> {
    day_seen_from(crate::os::local_time(jiff::Timestamp::now()).date(), text)
        .ok_or("expected a day such as 2026-03-09, `today`, `yesterday`, or `7d` for a week ago")
}

fn day_seen_from(today: Date, text: &str) -> Option<Date> {
    let days_ago = match text {
        "today" => 0,
        "yesterday" => 1,
        _ => match text.strip_suffix('d') {
            Some(days) => days.parse::<u16>().ok()?,
            None => return Date::strptime("%F", text).ok(),
        },
    };
    today.checked_sub(jiff::Span::new().days(i32::from(days_ago))).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_is_a_date_or_counts_back_from_today() {
        let cases = [
            ("2026-01-31", Some("2026-01-31")),
            ("today", Some("2026-03-02")),
            ("yesterday", Some("2026-03-01")),
            ("7d", Some("2026-02-23")),
            ("2026-02-30", None),
            ("2026-01-31T10:00", None),
            ("-1d", None),
            ("monday", None),
        ];
        for (text, expected) in cases {
            let day = day_seen_from(jiff::civil::date(2026, 3, 2), text);
            assert_eq!(day.map(|day| day.to_string()).as_deref(), expected, "{text}");
        }
    }
}
