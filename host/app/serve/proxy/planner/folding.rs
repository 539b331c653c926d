//! Getting a request's next fold, and waiting for it no longer than the request must.

use std::sync::Arc;
use std::time::Duration;

use recap_core::Result;
use recap_core::formats::fingerprint::Digest;

use super::super::fold::Usage;
use super::super::job::{Committer, Job, Stage};
use super::super::memory::Memory;
use super::super::rewrites::Verdict;
use super::super::window::Thresholds;
use super::FoldPlanner;
use super::replicas::Turn;
use crate::config::EXTRACTIVE;

/// How long a request that fits waits for its fold. With the work around it, that stays under two seconds.
const WAIT_IF_FITTING: Duration = Duration::from_millis(1500);
/// How long a summarizer gets before `extractive` takes over, once a request cannot go on without a fold.
const WAIT_IF_TOO_LARGE: Duration = Duration::from_secs(60);
/// Memory and the database may disagree on the best fold, and a request must not go back and forth between them.
const MAX_LOOKS: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    /// The request has not been sent yet.
    Usual,
    Refused,
    /// The request cannot go on, and its summarizer has failed or is too slow.
    LastResort,
}

/// What has come of a request's attempts to get a fold.
#[derive(Default)]
pub struct Progress {
    pub has_failed: bool,
    /// Whether the summarizer was skipped because it failed a moment ago.
    pub is_pausing: bool,
    /// Whether a job was still under way when the request stopped waiting.
    pub is_preparing: bool,
    /// The prefix of the last fold that this request itself started.
    pub started: Option<Digest>,
    pub has_read_archive: bool,
    pub rewrites: Option<Verdict>,
}

impl FoldPlanner<'_> {
    /// Takes up what other requests have made or begun, and starts one job at most.
    pub(super) async fn fold_to(&mut self, to: Thresholds, urgency: Urgency, memory: &mut Memory<'_>) -> Result<()> {
        let (folds, mut has_started, mut looks) = (&self.proxy.folds, false, 0);
        loop {
            let (is_planned, current) = (self.planning.cut.is_some(), self.fold.as_deref());
            let is_needed = is_planned || to.needs_fold(self.size());
            if !(is_needed || urgency == Urgency::Usual && to.is_near(self.size())) {
                break;
            }
            if let Some(better) = folds.longest(&self.requester()).filter(|known| known.improves_on(current)) {
                (self.fold, self.planning.cut) = (Some(better), None);
                continue;
            }
            let job = match folds.job_after(&self.requester(), current) {
                // The operator may have switched the archive off since the job began, or chosen another summarizer.
                Some(job) if !has_started && !job.runs_under(&self.call.current_setup()) => {
                    job.cancel();
                    continue;
                }
                // That job was started ahead with the usual cut, and one with the planner's costs nothing.
                Some(job) if is_planned && job.gives_way_to_plan && job.is_alive() && !has_started => {
                    job.cancel();
                    continue;
                }
                Some(job) if job.is_alive() && urgency == Urgency::LastResort && !job.is_last_resort => {
                    job.cancel();
                    continue;
                }
                // A refused request tries again even during the pause after a failure.
                Some(job) if job.is_alive() || urgency == Urgency::Usual => job,
                _ if has_started => break,
                _ if self.restore_from_archive().await => {
                    self.planning.cut = None;
                    continue;
                }
                _ if !is_needed && self.leaves_preparing_to_others(to).await => break,
                ended => {
                    let had_lock = self.replicas.lock.is_some();
                    match self.wait_for_turn(to, urgency, is_needed).await {
                        Turn::Ours if had_lock || self.replicas.lock.is_none() => {}
                        // The lock's last holder may also have left a fold or a failure in this replica's memory.
                        Turn::Ours | Turn::Done if looks < MAX_LOOKS => {
                            looks += 1;
                            continue;
                        }
                        _ => break,
                    }
                    (has_started, self.progress.is_pausing) = (true, self.progress.is_pausing || ended.is_some());
                    let Some(job) = self.start_job(to, urgency, memory).await? else { break };
                    job
                }
            };
            if !is_needed || !self.take_fold_of(&job, to, urgency).await {
                break;
            }
        }
        self.replicas.lock = None;
        Ok(())
    }

    /// Among replicas, a summary that takes no time is written when it is needed, and a slow one only once.
    async fn leaves_preparing_to_others(&self, to: Thresholds) -> bool {
        if self.shared_archive().is_none() {
            return false;
        }
        let (request, _) = self.requests(to, Urgency::Usual, false);
        request.is_summary_free() || self.prepared_elsewhere(request.task_digest().await).await.is_some()
    }

    /// Waits for another replica's fold as long as the request would wait for a job of its own.
    async fn wait_for_turn(&mut self, to: Thresholds, urgency: Urgency, is_needed: bool) -> Turn {
        let (can_go_on, is_last_resort) = (self.can_go_on(urgency), urgency == Urgency::LastResort);
        let timeout = match can_go_on {
            _ if !is_needed => Duration::ZERO,
            true => WAIT_IF_FITTING.saturating_sub(self.started.elapsed()),
            false => self.time_to_prepare(false, is_last_resort).unwrap_or(self.call.setup.config.compaction.timeout),
        };
        let turn = self.take_turn(to, is_last_resort, timeout).await;
        self.progress.is_preparing = is_needed && turn == Turn::Theirs;
        turn
    }

    /// Has `extractive` summarize, if that is allowed and the usual summarizer has given nothing.
    pub(super) async fn fold_as_last_resort(&mut self, to: Thresholds, memory: &mut Memory<'_>) -> Result<()> {
        let Progress { has_failed, is_pausing, is_preparing, .. } = self.progress;
        let has_nothing = has_failed || is_pausing || is_preparing;
        if !(has_nothing && self.call.setup.config.live.last_resort && to.needs_fold(self.size())) {
            return Ok(());
        }
        tracing::warn!("the request no longer fits, so the {EXTRACTIVE} provider summarizes as a last resort");
        self.fold_to(to, Urgency::LastResort, memory).await
    }

    /// Forgets a fold that was made for a request which is still too large. It may replace far more than the next needs.
    pub(super) fn forget_own_fold(&self) {
        if let Some(fold) = self.fold.as_ref().filter(|fold| self.progress.started == Some(fold.source.prefix)) {
            self.proxy.folds.forget(&self.subject.owner, &fold.source.prefix);
        }
    }

    /// Returns whether the archive had a longer fold, which it has after a restart.
    pub(super) async fn restore_from_archive(&mut self) -> bool {
        let is_first_look = !std::mem::replace(&mut self.progress.has_read_archive, true);
        let Some(stored) = self.stored().filter(|_| is_first_look) else { return false };
        let Some(fold) = stored.longest(&self.requester(), self.folded()).await.map(Arc::new) else {
            return false;
        };
        self.proxy.folds.keep_fold(self.subject.owner, fold.clone());
        self.fold = Some(fold);
        true
    }

    /// Waits for `job` and commits it. Returns whether the request may look further.
    async fn take_fold_of(&mut self, job: &Arc<Job>, to: Thresholds, urgency: Urgency) -> bool {
        let was_alive = job.is_alive();
        let can_go_on = self.can_go_on(urgency);
        let deadline = can_go_on.then(|| self.started + WAIT_IF_FITTING);
        // A wait counts from the job's start, so a slow summarizer holds up only the request that started it.
        let to_prepare = self.time_to_prepare(can_go_on, job.is_extractive).map(|time| job.started + time);
        let is_prepared = |stage: &Stage| !matches!(stage, Stage::Preparing);
        let mut stage = job.wait_for(is_prepared, deadline.into_iter().chain(to_prepare).min()).await;
        if matches!(stage, Stage::Prepared) {
            match self.wait_for_turn(to, urgency, true).await {
                Turn::Ours => {}
                Turn::Done => {
                    job.cancel();
                    return true;
                }
                Turn::Theirs => return false,
            }
            let shared = self.shared_archive().zip(self.replicas.lock.take().map(|(_, lock)| lock));
            let removes_thinking = self.usage().removes_thinking;
            let usage = Usage { older_items: self.outline.items.len(), removes_thinking, is_unsent: true };
            job.commit(
                &self.proxy.folds,
                Committer { identity: self.call.identity(), usage, stored: self.stored(), shared },
            );
            stage = job.wait_for(|stage| !matches!(stage, Stage::Prepared), deadline).await;
        }
        self.progress.is_preparing = false;
        match stage {
            Stage::Committed(fold) => {
                (self.fold, self.planning.cut) = (Some(fold), None);
                return true;
            }
            Stage::Ended { has_failed: true, .. } if was_alive => self.progress.has_failed = true,
            Stage::Ended { has_failed: true, .. } => self.progress.is_pausing = true,
            // Another request may have replaced it with a last resort.
            Stage::Ended { .. } => return job.was_cancelled(),
            Stage::Preparing | Stage::Prepared => self.progress.is_preparing = true,
        }
        false
    }

    /// Returns whether the request may be sent without its next fold.
    pub(super) fn can_go_on(&self, urgency: Urgency) -> bool {
        urgency == Urgency::Usual && !self.window.must_wait(self.size().tokens)
    }

    fn time_to_prepare(&self, can_go_on: bool, is_extractive: bool) -> Option<Duration> {
        let has_let_down = self.progress.is_pausing || self.fold.as_ref().is_some_and(|fold| fold.is_last_resort);
        match can_go_on {
            true => Some(WAIT_IF_FITTING),
            false if is_extractive || !self.call.setup.config.live.last_resort => None,
            false => Some(if has_let_down { WAIT_IF_FITTING } else { WAIT_IF_TOO_LARGE }),
        }
    }
}
