//! All that the report says of one conversation.

use recap_core::Result;
use recap_core::conversation::{Message, Origin};
use recap_core::search::words::digest;
use recap_core::text::printable_line;
use serde::Serialize;

use super::compactions::Compaction;
use super::sources::{SkipKind, Skipped, Source};
use crate::config::{Agent, EXTRACTIVE, Scope};
use crate::engine::pipeline::Recap;
use crate::eval::cases;
use crate::eval::replay::{Bill, Moments, Recording, Replay, USUAL_PROMPT_TOKENS};
use crate::storage::transcript::{Need, Transcript};

const OPENING_CHARS: usize = 90;
/// A person's first words are among the first few messages.
const OPENING_MESSAGES: usize = 20;

/// The way by which a planner reaches an agent, which decides how often it is asked.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "lowercase")]
pub enum Route {
    #[strum(to_string = "through a bridge")]
    Bridge,
    #[strum(to_string = "behind the proxy")]
    Proxy,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Conversation {
    pub file: String,
    pub session: Option<String>,
    pub agent: &'static str,
    pub project: Option<String>,
    /// The start of a person's first message.
    #[serde(skip)]
    pub opening: String,
    pub started: Option<String>,
    pub ended: Option<String>,
    /// Whether some of its lines are damaged or missing.
    pub is_damaged: bool,
    pub compactions: Vec<Compaction>,
    /// How many requests came before each compaction.
    #[serde(skip)]
    pub compacted_after: Vec<usize>,
    /// What tells each request from those of other conversations. It is `None` if the reply has no time.
    #[serde(skip)]
    pub requests: Vec<Option<u64>>,
    pub recorded: Bill,
    /// The bills, in the order of the report's planners. It is empty if the conversation was not replayed.
    pub planners: Vec<Bill>,
}

impl Conversation {
    pub async fn read(source: &Source, recap: &Recap, planners: &[String]) -> Result<Self, Skipped> {
        let Source { path, session, .. } = source;
        let transcript = Transcript::open_any(path, session.as_deref(), Need::WHOLE_FILE);
        let transcript = transcript.map_err(|error| Skipped::unusable(path, error))?;
        let damaged = |error| Skipped::new(path, SkipKind::Damaged, error);
        let compactions = Compaction::all_in(&transcript, recap).await.map_err(damaged)?;
        let recording = Recording::of(&transcript).map_err(damaged)?;
        let (project, is_damaged) = (transcript.project(), transcript.is_damaged());
        drop(transcript);
        if recording.requests() == 0 {
            let kind = if is_damaged { SkipKind::Damaged } else { SkipKind::Empty };
            return Err(Skipped::new(path, kind, "it has no request that a model answered"));
        }

        let (planners, recorded) = bills(&recording, recap, planners).await.map_err(damaged)?;
        let times = || recording.stretches.iter().flat_map(|it| &it.messages).filter_map(Message::sent);
        let mut requests = 0;
        let ends = recording.stretches.iter().take(compactions.len()).map(|stretch| {
            requests += stretch.replies().count();
            requests
        });
        Ok(Self {
            file: path.display().to_string(),
            session: session.clone(),
            agent: recording.scope.title(),
            project,
            opening: opening(&recording),
            started: times().min().map(|time| time.to_string()),
            ended: times().max().map(|time| time.to_string()),
            is_damaged,
            compacted_after: ends.collect(),
            compactions,
            requests: fingerprints(&recording),
            recorded,
            planners,
        })
    }

    /// Whether the planner at `position` would have cost more, beyond what rounding hides.
    pub fn is_dearer_with(&self, position: usize) -> bool {
        self.planners.get(position).is_some_and(|bill| bill.requests > 0 && bill.cost > self.recorded.cost * 1.005)
    }
}

/// Returns the bill of each planner on each of the [`Route`]s, and that of the conversation as it was.
async fn bills(recording: &Recording, recap: &Recap, planners: &[String]) -> Result<(Vec<Bill>, Bill)> {
    let replay = Replay { recap, planners, provider: EXTRACTIVE, prompt_tokens: USUAL_PROMPT_TOKENS as usize };
    let (recorded, mut bills) = (replay.bill(recording, None).await?, Vec::new());
    for id in planners {
        let behind_proxy = replay.bill(recording, Some((id, Moments::EveryRequest))).await?;
        let through_bridge = match recording.scope {
            Scope::Agent(Agent::Pi) => behind_proxy.clone(),
            Scope::Agent(Agent::ClaudeCode) => replay.bill(recording, Some((id, Moments::BetweenTurns))).await?,
            _ => recorded.clone(),
        };
        bills.extend([through_bridge, behind_proxy]);
    }
    Ok((bills, recorded))
}

fn fingerprints(recording: &Recording) -> Vec<Option<u64>> {
    let replies = recording.stretches.iter().flat_map(|it| it.replies().map(|reply| &it.messages[reply]));
    let fingerprint = |reply: &Message| {
        let (time, calls) = (reply.sent()?.to_string(), reply.tool_calls.iter().map(|call| call.id.as_bytes()));
        Some(digest([time.as_bytes(), reply.text.as_bytes()].into_iter().chain(calls)))
    };
    replies.map(fingerprint).collect()
}

fn opening(recording: &Recording) -> String {
    let messages = &recording.stretches[0].messages;
    let first = cases::attributed(&messages[..messages.len().min(OPENING_MESSAGES)], &recording.scope);
    let is_request = |it: &&Message| it.origin == Origin::Person && !it.text.trim().is_empty();
    first.iter().find(is_request).map_or(String::new(), |message| printable_line(&message.text, OPENING_CHARS))
}
