//! A question to the archive, and its answer. The server, `recap mcp` and `recap recall` all ask through here.

use std::ops::RangeInclusive;

use recap_core::text::{chars, one_line};
use recap_core::{Error, ErrorKind, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::entry::{MAX_NUMBER, Match, root_of};
use super::lineage::{Among, Lineage, Owners};
use super::search::{self, Ranking};
use super::{Archive, context, quote};

const MAX_QUERY_CHARS: usize = 1000;
const USUAL_LIMIT: usize = 5;
const LIMITS: RangeInclusive<usize> = 1..=50;
/// The default size of a search's answer. OpenClaw cuts a tool's result at 16,000 characters.
const SEARCH_CHARS: usize = 15_000;
/// The allowed range of `maxChars`. The minimum holds any one entry.
const CHARS: RangeInclusive<usize> = 5_000..=200_000;
/// The room for the text before and after the quotations, and for the heading of each result.
const NOTES_CHARS: usize = 600;
const HEADING_CHARS: usize = 16;

/// A search of what a summary left out, or one entry of it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RecallRequest {
    /// The handle in the summary's recall line: `recap:` and 32 hex digits.
    pub handle: String,
    /// What to search for: words, a name, a path or a question.
    #[schemars(length(max = MAX_QUERY_CHARS))]
    pub query: Option<String>,
    /// The `entryId` to open with its neighbours, as a number or as text. It wins over a query.
    #[serde(default)]
    #[schemars(with = "Option<u32>")]
    pub entry: Value,
    /// The most results to return. By default 5.
    #[schemars(range(min = *LIMITS.start(), max = *LIMITS.end()))]
    pub limit: Option<usize>,
    /// The limit of the answer's `text`, and so of its matches, in UTF-16 units. By default 15,000 for a search, and 5,000 for an entry.
    #[schemars(range(min = *CHARS.start(), max = *CHARS.end()))]
    pub max_chars: Option<usize>,
}

/// The archive's answer to a recall request.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RecallResponse {
    /// The matches, the best first.
    pub matches: Vec<Match>,
    /// Whether further entries match, past `limit` or `maxChars`.
    pub has_more: bool,
    /// All of the matches as text, marked as quotations, to give to a model.
    pub text: String,
}

enum Wanted<'a> {
    Search(&'a str),
    Entry(u32),
}

impl RecallRequest {
    pub fn read(json: Value) -> Result<Self> {
        serde_path_to_error::deserialize(json).map_err(|cause| {
            Error::input(format!("{}. Send {{handle, query}} or {{handle, entry}}", one_line(&cause.to_string(), 300)))
        })
    }

    /// Decides what is asked for. Some models fill in every parameter, with "" or 0 for those that they do not mean.
    fn wanted(&self) -> Result<Wanted<'_>> {
        let entry = self.entry.as_str().map_or_else(|| self.entry.to_string(), |text| text.trim().into());
        match self.query.as_deref().map(str::trim).unwrap_or_default() {
            _ if !["null", "", "0"].contains(&entry.as_str()) => {
                entry.parse().map(Wanted::Entry).map_err(|_| Error::input("entry must be the number of one entry"))
            }
            "" => Err(Error::input("give a query to search for, or the number of an entry to open, from 1")),
            query => check_length(query).map(|()| Wanted::Search(query)),
        }
    }
}

pub(super) fn check_length(query: &str) -> Result<()> {
    match chars(query) > MAX_QUERY_CHARS {
        true => Err(Error::input(format!("the query is over the limit of {MAX_QUERY_CHARS} characters. Shorten it"))),
        false => Ok(()),
    }
}

impl Archive {
    /// The handle of a conversation that belongs to none of the `owners` is answered as an unknown one.
    pub fn recall(&self, request: &RecallRequest, owners: Owners) -> Result<RecallResponse> {
        let (handle, wanted) = (request.handle.parse()?, request.wanted()?);
        let limit = within("limit", request.limit.filter(|&limit| limit > 0).unwrap_or(USUAL_LIMIT), LIMITS)?;
        let usual_chars = if matches!(wanted, Wanted::Entry(_)) { *CHARS.start() } else { SEARCH_CHARS };
        let room = within("maxChars", request.max_chars.unwrap_or(usual_chars), CHARS)? - NOTES_CHARS;
        let answer = self.read(|database| {
            let lineage = Lineage::of(database, handle, owners)?.ok_or_else(|| self.unknown_handle())?;
            let mut answer = match wanted {
                Wanted::Search(query) => found(&lineage, query, limit, room - limit * HEADING_CHARS)?,
                Wanted::Entry(number) => opened(&lineage, number, room)?,
            };
            if matches!(wanted, Wanted::Entry(_)) && request.query.as_ref().is_some_and(|query| !query.is_empty()) {
                answer.text += " To search, send the query without an entry.";
            }
            if lineage.is_cut {
                answer.text += " The start of the conversation has passed the archive's limits, and is gone.";
            }
            Ok(answer)
        });
        answer?.ok_or_else(|| self.unknown_handle())
    }

    pub(super) fn unknown_handle(&self) -> Error {
        let causes = match self.config.is_enabled_for_any {
            true => "It may be mistyped, or it was forgotten or has passed the archive's limits",
            false => "This config has the archive off, so check that it is the server's",
        };
        let place = &self.database;
        Error::new(
            ErrorKind::NotFound,
            format!("{place} has nothing for this handle. {causes}. `recap archive list` shows what it has"),
        )
    }
}

fn found(lineage: &Lineage, query: &str, limit: usize, room: usize) -> Result<RecallResponse> {
    let Ranking { hits, only_found } = search::rank(std::slice::from_ref(lineage), query)?;
    let (matches, has_more) = context::of_hits(lineage, hits, limit, room)?;
    if matches.is_empty() {
        let text = format!("No entry has any of these words. Try others, or open an entry. {}", extent(lineage));
        return Ok(RecallResponse { matches, has_more, text });
    }
    let mut text = format!("{}\n", quote::NOTICE);
    if let Some(words) = only_found {
        let found =
            if words.is_empty() { " their pieces.".into() } else { format!(": {}", one_line(&words.join(", "), 100)) };
        text += &format!("Some of the query's words are in no entry. These results match only{found}\n");
    }
    for (rank, found) in (1..).zip(&matches) {
        text += &format!("\n## Result {rank}\n{}", quote::render(found, true));
    }
    let more = if has_more { "More entries match: add words, or raise the limit. " } else { "" };
    text += &format!("\n{more}Entries between these are left out: open one to see them. {}", extent(lineage));
    Ok(RecallResponse { matches, has_more, text })
}

fn opened(lineage: &Lineage, number: u32, room: usize) -> Result<RecallResponse> {
    let missing = || Error::new(ErrorKind::NotFound, format!("this handle has no entry {number}. {}", extent(lineage)));
    let entry = lineage.entry(root_of(lineage.last()) + i64::from(number))?.ok_or_else(missing)?;
    let opened = context::of_opened(lineage, entry, room)?;
    let last_shown = opened.after.last().unwrap_or(&opened.entry).id;
    let next = lineage.after(last_shown, Among::All, 1)?.pop();
    let next = next.map_or(String::new(), |next| format!("To read on, open entry {}. ", next.entry_id));
    let text = format!("{}\n\n{}\n{next}{}", quote::NOTICE, quote::render(&opened, false), extent(lineage));
    Ok(RecallResponse { matches: vec![opened], has_more: false, text })
}

fn extent(lineage: &Lineage) -> String {
    format!("The entries run from {} to {}.", lineage.first() & MAX_NUMBER, lineage.last() & MAX_NUMBER)
}

fn within(name: &str, value: usize, range: RangeInclusive<usize>) -> Result<usize> {
    let refusal = || Error::input(format!("{name} must be from {} to {}", range.start(), range.end()));
    Some(value).filter(|value| range.contains(value)).ok_or_else(refusal)
}
