//! The sums over all conversations.

use itertools::Itertools;
use serde::Serialize;
use strum::VariantArray;

use super::compactions::{Compaction, Share, Written};
use super::conversation::{Conversation, Route};
use crate::eval::replay::Bill;

#[derive(Serialize)]
pub struct Totals {
    pub bytes: u64,
    pub agents: Vec<OfAgent>,
    pub planners: Vec<OfPlanner>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OfAgent {
    pub agent: &'static str,
    pub conversations: usize,
    /// Those that the agent summarized itself.
    pub compactions: usize,
    pub through_recap: usize,
    /// The compactions whose wait is known, and their sum.
    pub timed: usize,
    pub waited_ms: i64,
    /// What recap took for the same ones.
    pub elapsed_ms: f64,
    /// The compactions at which there are two summaries, and those of them at which recap's has less.
    pub compared: usize,
    pub worse: usize,
    pub recap: Kept,
    pub own: Kept,
    /// The compactions whose own summary cannot be read, and what recap's has there.
    pub unreadable: usize,
    pub recap_alone: Kept,
}

/// What some summaries have.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Kept {
    pub names: Share,
    pub files: Share,
    pub mean_chars: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OfPlanner {
    pub id: String,
    pub route: Route,
    /// The conversations that were replayed, and those of them that would have cost more.
    pub conversations: usize,
    pub dearer: usize,
    /// Its cost, divided by that of the same conversations as they were.
    pub cost_ratio: f64,
    #[serde(flatten)]
    pub bill: Bill,
    pub recorded: Bill,
}

impl Totals {
    pub fn of(conversations: &[Conversation], planners: &[String], bytes: u64) -> Self {
        let by_agent = conversations.iter().into_group_map_by(|it| it.agent).into_iter();
        let agents = by_agent.map(|(agent, own)| OfAgent::of(agent, &own));
        let replayed = conversations.iter().filter(|it| !it.planners.is_empty());
        let of_planner = |(position, (id, &route)): (usize, (&String, &Route))| {
            let bill = Bill::sum(replayed.clone().map(move |it| &it.planners[position]));
            let recorded = Bill::sum(replayed.clone().map(|it| &it.recorded));
            let dearer = replayed.clone().filter(|it| it.is_dearer_with(position)).count();
            let (conversations, cost_ratio) = (replayed.clone().count(), bill.cost / recorded.cost);
            OfPlanner { id: id.clone(), route, conversations, dearer, cost_ratio, bill, recorded }
        };
        Self {
            bytes,
            agents: agents.sorted_by_key(|it| (std::cmp::Reverse(it.conversations), it.agent)).collect(),
            planners: planners
                .iter()
                .cartesian_product(Route::VARIANTS)
                .enumerate()
                .map(of_planner)
                .filter(|it| it.recorded.requests > 0)
                .collect(),
        }
    }
}

impl OfPlanner {
    pub fn label(&self) -> String {
        format!("{} {}", self.id, self.route)
    }
}

impl OfAgent {
    fn of(agent: &'static str, conversations: &[&Conversation]) -> Self {
        let all = conversations.iter().flat_map(|it| &it.compactions);
        let (through_recap, own): (Vec<&Compaction>, Vec<_>) = all.partition(|it| it.is_by_recap);
        let timed = own.iter().filter_map(|it| it.waited_ms.zip(it.elapsed_ms)).collect_vec();
        let pairs = own.iter().filter_map(|it| it.pair()).collect_vec();
        let [recap, theirs] = [0, 1].map(|side| Kept::of(&pairs.iter().map(|pair| pair[side]).collect_vec()));
        let alone = own.iter().filter(|it| it.own.is_none()).filter_map(|it| it.recap.as_ref()).collect_vec();
        Self {
            agent,
            conversations: conversations.len(),
            compactions: own.len(),
            through_recap: through_recap.len(),
            timed: timed.len(),
            waited_ms: timed.iter().map(|(waited, _)| waited).sum(),
            elapsed_ms: timed.iter().fold(0.0, |sum, (_, elapsed)| sum + elapsed),
            compared: pairs.len(),
            worse: own.iter().filter(|it| it.is_worse()).count(),
            recap,
            own: theirs,
            unreadable: alone.len(),
            recap_alone: Kept::of(&alone),
        }
    }
}

impl Kept {
    fn of(summaries: &[&Written]) -> Self {
        Self {
            names: Share::sum(summaries.iter().map(|it| &it.names)),
            files: Share::sum(summaries.iter().map(|it| &it.files)),
            mean_chars: summaries.iter().map(|it| it.chars).sum::<usize>() / summaries.len().max(1),
        }
    }
}
