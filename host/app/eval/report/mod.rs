//! `recap report`: what recap would have done on a user's own history. It calls no model, and writes nothing.

mod chart;
mod compactions;
mod conversation;
pub mod page;
pub mod sources;
mod totals;
mod verdict;

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use serde::Serialize;
use tokio::sync::Semaphore;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use crate::engine::pipeline::Recap;
use conversation::Conversation;
use sources::{Skipped, Source};
use totals::Totals;

const MAX_THREADS: usize = 4;
/// A file takes several times its size in memory, so only this many MiB are open at once. A larger file is read alone.
const MAX_OPEN_MIB: u32 = 48;
/// Asking a planner before each request takes far longer than reading it, so after this time no further replay starts.
const REPLAY_TIME: Duration = Duration::from_secs(25);

pub struct Reporter<'a> {
    pub recap: &'a Recap,
    pub planners: &'a [String],
    /// It is told the size of each conversation that is done.
    pub progress: &'a (dyn Fn(u64) + Sync),
}

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub totals: Totals,
    pub conversations: Vec<Conversation>,
    pub skipped: Vec<Skipped>,
}

impl Reporter<'_> {
    /// Reads the `sources` on threads of its own, and blocks until all are done.
    pub fn run(&self, sources: &[Source], mut skipped: Vec<Skipped>) -> Report {
        let (runtime, memory) = (tokio::runtime::Handle::current(), Semaphore::new(MAX_OPEN_MIB as usize));
        let (next, started) = (AtomicUsize::new(0), Instant::now());
        let work = async || {
            let mut done = Vec::new();
            while let number = next.fetch_add(1, Ordering::Relaxed)
                && let Some(source) = sources.get(number)
            {
                let planners = if started.elapsed() < REPLAY_TIME { self.planners } else { &[] };
                let _open = memory.acquire_many((source.bytes >> 20).min(MAX_OPEN_MIB.into()) as u32).await;
                done.push((number, Conversation::read(source, self.recap, planners).await));
                (self.progress)(source.bytes);
            }
            done
        };
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let mut done = std::thread::scope(|scope| {
            // Failures are counted and shown in the report, so they are not logged too.
            let start = |_| scope.spawn(|| runtime.block_on(Box::pin(work()).with_subscriber(NoSubscriber::new())));
            let threads = Vec::from_iter((0..threads).map(start));
            Vec::from_iter(
                threads.into_iter().flat_map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))),
            )
        });
        done.sort_by_key(|(number, _)| *number);

        let bytes = done.iter().filter(|(_, read)| read.is_ok()).map(|(number, _)| sources[*number].bytes).sum();
        let mut conversations = Vec::new();
        for (_, read) in done {
            read.map_or_else(|file| skipped.push(file), |conversation| conversations.push(conversation));
        }
        drop_copies(&mut conversations);
        Report { totals: Totals::of(&conversations, self.planners, bytes), conversations, skipped }
    }
}

/// A fork or a resumed session repeats the requests and the compactions of its original, which is the older file.
fn drop_copies(conversations: &mut [Conversation]) {
    let (mut seen, mut sent) = (HashSet::new(), HashSet::new());
    for conversation in conversations.iter_mut().rev() {
        conversation.compactions.retain(|compaction| !seen.contains(&compaction.fingerprint));
        seen.extend(conversation.compactions.iter().map(|compaction| compaction.fingerprint));
        let copied = conversation.requests.iter().take_while(|it| it.is_some_and(|it| sent.contains(&it))).count();
        conversation.planners.iter_mut().chain([&mut conversation.recorded]).for_each(|bill| bill.leave_out(copied));
        sent.extend(conversation.requests.drain(..).flatten());
    }
}
