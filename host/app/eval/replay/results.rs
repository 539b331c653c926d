//! The figures of replays, and their tables.

use recap_core::text::thousands;
use recap_sandbox::Failure;
use serde::Serialize;

use crate::eval::scores::mean;

pub const NOTE: &str = "Cost is the share of the recorded run's that it would have been. A blind edit changes a file \
    that the agent could no longer see. A replay cannot tell what else the agent would have done differently.";
const RECORDED: &str = "(as recorded)";

/// What one way of running a conversation comes to.
#[derive(Default, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Bill {
    /// In the price of an input token.
    pub cost: f64,
    pub requests: usize,
    /// The pauses in which the cache expired.
    pub pauses: usize,
    /// Those that were recorded count too, since a replay starts again at each.
    pub compactions: usize,
    pub stubs: usize,
    pub edits: usize,
    pub blind_edits: usize,
    /// The score of the last context on the probes. For the recorded run, that follows one compaction at its end.
    pub probes: Option<f64>,
    /// The planner's calls that failed, and the first one's message.
    pub failures: usize,
    pub error: Option<String>,
    /// The size of each request in tokens.
    #[serde(skip)]
    pub sizes: Vec<usize>,
    /// The cost and the [`Self::counts`] as they stood after each request.
    #[serde(skip)]
    pub subtotals: Vec<(f64, [usize; 6])>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OfPlanner {
    pub id: String,
    /// Its cost, divided by that of the recorded run.
    pub cost_ratio: f64,
    #[serde(flatten)]
    pub bill: Bill,
}

/// One conversation, or all together.
#[derive(Serialize)]
pub struct Replayed {
    label: String,
    pub planners: Vec<OfPlanner>,
    recorded: Bill,
}

#[derive(Serialize)]
pub struct Replays {
    pub total: Replayed,
    conversations: Vec<Replayed>,
}

impl Bill {
    fn counts(&mut self) -> [&mut usize; 6] {
        [
            &mut self.requests,
            &mut self.pauses,
            &mut self.compactions,
            &mut self.stubs,
            &mut self.edits,
            &mut self.blind_edits,
        ]
    }

    pub fn note_subtotal(&mut self) {
        let subtotal = (self.cost, self.counts().map(|count| *count));
        self.subtotals.push(subtotal);
    }

    /// Takes the first `requests` off the figures. Their sizes stay, for the chart.
    pub fn leave_out(&mut self, requests: usize) {
        let Some(&(cost, counts)) = self.subtotals[..requests].last() else { return };
        self.cost -= cost;
        self.counts().into_iter().zip(counts).for_each(|(total, count)| *total -= count);
    }

    pub fn note_failure(&mut self, failure: Option<&Failure>) {
        self.failures += usize::from(failure.is_some());
        self.error = self.error.take().or(failure.map(Failure::to_string));
    }

    pub fn sum<'a>(bills: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let sum = |figure: fn(&Self) -> usize| bills.clone().map(figure).sum();
        Self {
            cost: bills.clone().map(|it| it.cost).sum(),
            requests: sum(|it| it.requests),
            pauses: sum(|it| it.pauses),
            compactions: sum(|it| it.compactions),
            stubs: sum(|it| it.stubs),
            edits: sum(|it| it.edits),
            blind_edits: sum(|it| it.blind_edits),
            probes: mean(bills.clone().filter_map(|it| it.probes)),
            failures: sum(|it| it.failures),
            error: bills.clone().find_map(|it| it.error.clone()),
            sizes: Vec::new(),
            subtotals: Vec::new(),
        }
    }
}

impl Replayed {
    pub fn new(label: &str, planners: &[String], bills: Vec<Bill>, recorded: Bill) -> Self {
        let of_planner =
            |(id, bill): (&String, Bill)| OfPlanner { id: id.clone(), cost_ratio: bill.cost / recorded.cost, bill };
        Self { label: label.into(), planners: planners.iter().zip(bills).map(of_planner).collect(), recorded }
    }

    /// Returns the headings, a row for each planner, and one for the recorded run.
    pub fn table(&self) -> Vec<Vec<String>> {
        let row = |name: &str, cost_ratio: f64, bill: &Bill| {
            let blind = format!("{} of {}", thousands(bill.blind_edits), thousands(bill.edits));
            let cells =
                [name.into(), format!("{cost_ratio:.2}"), thousands(bill.compactions), thousands(bill.stubs), blind];
            Vec::from_iter(cells.into_iter().chain(bill.probes.map(|score| format!("{score:.3}"))))
        };
        let headings = ["Planner", "Cost", "Compactions", "Stubs", "Blind edits"];
        let headings = headings.into_iter().chain(self.recorded.probes.map(|_| "Probes")).map(String::from).collect();
        let planners = self.planners.iter().map(|it| row(&it.id, it.cost_ratio, &it.bill));
        [headings].into_iter().chain(planners).chain([row(RECORDED, 1.0, &self.recorded)]).collect()
    }
}

impl Replays {
    pub fn new(planners: &[String], conversations: Vec<Replayed>) -> Self {
        let of_planner = |number: usize| Bill::sum(conversations.iter().map(move |it| &it.planners[number].bill));
        let recorded = Bill::sum(conversations.iter().map(|it| &it.recorded));
        Self {
            total: Replayed::new("all", planners, (0..planners.len()).map(of_planner).collect(), recorded),
            conversations,
        }
    }

    /// Returns a row for each conversation, with each planner's cost.
    pub fn by_conversation(&self) -> Vec<Vec<String>> {
        let headings = ["Conversation", "Requests", "Pauses"].map(String::from).into_iter();
        let headings = headings.chain(self.total.planners.iter().map(|it| format!("Cost with {}", it.id))).collect();
        let row = |Replayed { label, planners, recorded }: &Replayed| {
            let cells = [label.clone(), thousands(recorded.requests), thousands(recorded.pauses)].into_iter();
            cells.chain(planners.iter().map(|it| format!("{:.2}", it.cost_ratio))).collect()
        };
        [headings].into_iter().chain(self.conversations.iter().map(row)).collect()
    }
}
