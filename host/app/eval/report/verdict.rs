//! The report in a few sentences and tables, which the terminal and the page share.

use indicatif::DecimalBytes;
use itertools::Itertools;
use recap_core::text::{count, thousands};

use super::Report;
use super::compactions::Share;
use super::conversation::Route;
use super::totals::{Kept, OfAgent, OfPlanner};

const NOTHING: &str = "-";

/// A part of the verdict. Its table, if it has one, starts with the headings.
pub struct Section {
    pub title: &'static str,
    pub table: Vec<Vec<String>>,
    pub sentences: Vec<String>,
}

impl Report {
    /// Says what was read, and what was not.
    pub fn intro(&self) -> String {
        let mut intro =
            format!("Read {} ({}).", count(self.conversations.len(), "conversation"), DecimalBytes(self.totals.bytes));
        let damaged = self.conversations.iter().filter(|it| it.is_damaged).count();
        if damaged > 0 {
            intro += &format!(" {} of them had damaged or missing lines.", thousands(damaged));
        }
        let kinds = self.skipped.iter().map(|it| it.kind).sorted().dedup_with_count();
        let kinds = kinds.map(|(files, kind)| format!("{} {kind}", thousands(files))).join(", ");
        if !kinds.is_empty() {
            intro += &format!(" Skipped {}: {kinds}.", count(self.skipped.len(), "file"));
        }
        intro
    }

    pub fn sections(&self) -> Vec<Section> {
        [Some(self.waits()), self.summaries(), self.costs()].into_iter().flatten().collect()
    }

    /// Says what recap costs everywhere, where the other side does not.
    pub fn drawbacks(&self) -> Vec<String> {
        let longer = self.totals.agents.iter().filter(|it| it.recap.mean_chars > it.own.mean_chars).map(|it| {
            let times = it.recap.mean_chars as f64 / it.own.mean_chars.max(1) as f64;
            format!(
                "Its summaries are {times:.1} times as long as {}'s own, which every later request pays for.",
                it.agent
            )
        });
        let blind = self.totals.planners.iter().filter(|it| it.bill.blind_edits > 0).map(|it| {
            format!("With {}, the agent would have made {}.", it.label(), count(it.bill.blind_edits, "blind edit"))
        });
        longer.chain(blind).collect()
    }

    fn waits(&self) -> Section {
        let row = |it: &OfAgent| {
            let part = if it.timed < it.compactions { format!(" ({} timed)", it.timed) } else { String::new() };
            let [waited, elapsed] = [duration(it.waited_ms as f64) + &part, duration(it.elapsed_ms)]
                .map(|text| if it.timed > 0 { text } else { NOTHING.into() });
            vec![it.agent.into(), thousands(it.conversations), thousands(it.compactions), waited, elapsed]
        };
        let agents = &self.totals.agents;
        let through_recap: usize = agents.iter().map(|it| it.through_recap).sum();
        let sentence = match through_recap {
            0 if agents.iter().all(|it| it.compactions == 0) => {
                Some("No agent has compacted, so there are no summaries to compare.".into())
            }
            0 => None,
            _ => Some(format!("Not counted: {} that went through recap already.", count(through_recap, "compaction"))),
        };
        let headings = ["Agent", "Conversations", "Compactions", "You waited", "recap took"];
        Section {
            title: "Waiting",
            table: table(&headings, agents.iter().map(row)),
            sentences: Vec::from_iter(sentence),
        }
    }

    fn summaries(&self) -> Option<Section> {
        let row = |name: String, kept: &Kept, note: String| {
            vec![name, share(&kept.names), share(&kept.files), thousands(kept.mean_chars), note]
        };
        let (agents, mut rows) = (&self.totals.agents, Vec::new());
        for OfAgent { agent, compared, worse, recap, own, unreadable, recap_alone, .. } in agents {
            if *compared > 0 {
                rows.push(row(format!("recap, in {agent}"), recap, format!("{worse} of {compared}")));
                rows.push(row(format!("{agent}'s own"), own, String::new()));
            }
            if *unreadable > 0 {
                rows.push(row(format!("recap, in {agent}"), recap_alone, format!("unknown: {unreadable} encrypted")));
            }
        }
        let small: usize = agents.iter().map(|it| it.compactions - it.compared - it.unreadable).sum();
        let sentence = format!("Not compared: {} that replaced very little.", count(small, "compaction"));
        let sentences = Vec::from_iter((small > 0).then_some(sentence));
        let headings = ["Summaries", "Names needed later", "Changed files", "Characters", "Kept less than the agent"];
        let table = table(&headings, rows.into_iter());
        (table.len() + sentences.len() > 0).then_some(Section { title: "What the summaries kept", table, sentences })
    }

    fn costs(&self) -> Option<Section> {
        let planners = &self.totals.planners;
        let row = |it: &OfPlanner| {
            vec![
                it.label(),
                format!("{:.0}% as much", 100.0 * it.cost_ratio),
                format!("{} of {}", thousands(it.dearer), thousands(it.conversations)),
                format!("{} more", thousands(it.bill.compactions - it.recorded.compactions)),
                format!("{} of {}", thousands(it.bill.blind_edits), thousands(it.bill.edits)),
            ]
        };
        let replayed = planners.first()?.conversations;
        let mut sentences = Vec::from_iter((replayed < self.conversations.len()).then(|| {
            format!(
                "To save time, only the latest {} were replayed. Name a folder to replay others.",
                count(replayed, "conversation")
            )
        }));
        for OfPlanner { id, bill, .. } in planners.iter().filter(|it| it.route == Route::Proxy) {
            sentences.extend(
                bill.error.as_ref().map(|error| format!("{id} failed in {}: {error}", count(bill.failures, "call"))),
            );
        }
        sentences
            .push("A blind edit changes a file that is out of view. A planner is off until you choose one.".into());
        let headings = ["Planner", "Would have cost", "Dearer conversations", "Compactions", "Blind edits"];
        Some(Section {
            title: "What a planner would have cost",
            table: table(&headings, planners.iter().map(row)),
            sentences,
        })
    }
}

fn table(headings: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Vec<Vec<String>> {
    let mut rows = rows.peekable();
    let headings = rows.peek().map(|_| headings.iter().map(|&it| it.into()).collect());
    headings.into_iter().chain(rows).collect()
}

/// The percentage is rounded down, so that 100% means all.
fn share(Share { kept, total, .. }: &Share) -> String {
    (100 * kept).checked_div(*total).map_or(NOTHING.into(), |percent| format!("{percent}% of {}", thousands(*total)))
}

pub fn duration(milliseconds: f64) -> String {
    match (milliseconds / 1000.0).round() as u64 {
        ..10 => format!("{:.2} s", milliseconds / 1000.0),
        seconds @ ..60 => format!("{seconds} s"),
        seconds @ ..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_have_two_units_at_most() {
        let cases = [
            (40.0, "0.04 s"),
            (9_600.0, "10 s"),
            (59_600.0, "1 min 0 s"),
            (500_000.0, "8 min 20 s"),
            (3_725_000.0, "1 h 2 min"),
        ];
        for (milliseconds, text) in cases {
            assert_eq!(duration(milliseconds), text);
        }
    }
}
