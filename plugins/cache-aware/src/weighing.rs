//! Finds the cut with the largest expected gain, if any has one.

use crate::files::{expected_rereads, starts_reply};
use crate::{Decision, OutlinedMessage, PlanRequest, ToolClass};

/// The newest messages that always stay, unless the operator has set `keepRecentTokens`.
const TAIL_TOKENS: u32 = 8000;
/// A summary of the default length, and a stub.
const SUMMARY_TOKENS: f64 = 4000.0;
const STUB_TOKENS: f64 = 60.0;
/// Reading a file again takes one more request. This counts that about three times, since it also costs the user time.
const REREAD_COST: f64 = 15_000.0;
/// A conversation is expected to go on for this share of its requests since the last summary, up to a limit. The share
/// is low, so that one which ends soon after a compaction has lost little.
const HORIZON_SHARE: f64 = 0.25;
const MAX_HORIZON: f64 = 20.0;

#[derive(Clone, Copy)]
pub struct Settings {
    /// The least that is worth taking out, since every compaction loses some detail.
    pub min_tokens: f64,
    pub read_price: f64,
    pub write_price: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { min_tokens: 8000.0, read_price: 0.1, write_price: 1.25 }
    }
}

pub fn decide(request: &PlanRequest, settings: Settings) -> Decision {
    // Nobody should wait for a model before the window demands it. Stubs take no time.
    if request.can_cut && (request.is_summary_free || request.is_forced) {
        let growth = (SUMMARY_TOKENS - f64::from(request.summary_tokens)).max(0.0);
        let cut = best_cut(request, settings, growth, |message| f64::from(message.tokens));
        return Decision { cut: cut.map(|cut| cut as u32), stubs: Vec::new() };
    }
    let saving = |message: &OutlinedMessage| {
        // Other results, such as a sub-agent's report or a skill, cannot simply be had again.
        let is_repeatable = message.tools.iter().all(|tool| matches!(tool.class, ToolClass::Read | ToolClass::Shell));
        if message.can_stub && is_repeatable { (f64::from(message.tokens) - STUB_TOKENS).max(0.0) } else { 0.0 }
    };
    let old = 0..best_cut(request, settings, 0.0, saving).unwrap_or(0);
    Decision { cut: None, stubs: old.filter(|&it| saving(&request.messages[it]) > 0.0).map(|it| it as u32).collect() }
}

/// Each message before the cut shrinks by its `saving`, and the summary grows by `growth`.
fn best_cut(
    request: &PlanRequest,
    Settings { min_tokens, read_price, write_price }: Settings,
    growth: f64,
    saving: impl Fn(&OutlinedMessage) -> f64,
) -> Option<usize> {
    let messages = &request.messages;
    let tokens_from = |start: usize| messages[start..].iter().map(|it| f64::from(it.tokens)).sum::<f64>();
    let first_changed = messages.iter().position(|message| saving(message) > 0.0)?;
    // The cache is lost from the first change on.
    let cached = tokens_from(first_changed) + if first_changed == 0 { f64::from(request.summary_tokens) } else { 0.0 };
    let replies = (0..messages.len()).filter(|&position| starts_reply(messages, position)).count();
    let horizon = (HORIZON_SHARE * replies as f64).min(MAX_HORIZON);
    let least_tail = f64::from(request.keep_recent_tokens.unwrap_or(TAIL_TOKENS));

    let (mut tail, mut saved, mut rereading) = (tokens_from(0), -growth, 0.0);
    let (mut best, mut best_gain) = (None, 0.0);
    for (position, (message, rereads)) in messages.iter().zip(expected_rereads(messages)).enumerate() {
        if tail < least_tail {
            break;
        }
        let at_once = match request.is_cache_warm && !request.is_forced {
            true => read_price * saved - (write_price - read_price) * (cached - saved),
            false => write_price * saved,
        };
        let gain = at_once + horizon * read_price * saved - rereading;
        if starts_reply(messages, position) && saved >= min_tokens && gain > best_gain {
            (best, best_gain) = (Some(position), gain);
        }
        tail -= f64::from(message.tokens);
        if saving(message) > 0.0 {
            saved += saving(message);
            rereading += rereads * (REREAD_COST + write_price * f64::from(message.tokens));
        }
    }
    best
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Role;
    use crate::planner::{Origin, OutlinedTool};

    /// A call of 100 tokens, and its result.
    fn step(class: ToolClass, path: &str, tokens: u32) -> [OutlinedMessage; 2] {
        let message = |role, origin, tokens| OutlinedMessage {
            role,
            origin,
            tokens,
            time: None,
            tools: vec![OutlinedTool { class, paths: vec![path.into()] }],
            can_stub: role == Role::Tool,
        };
        [message(Role::Assistant, Origin::Agent, 100), message(Role::Tool, Origin::Outside, tokens)]
    }

    /// Each step is a command of 1,000 tokens.
    fn request(steps: usize, is_cache_warm: bool) -> PlanRequest {
        PlanRequest {
            messages: (0..steps).flat_map(|_| step(ToolClass::Shell, "", 900)).collect(),
            tokens: 1000 * steps as u32,
            summary_tokens: 0,
            window: 200_000,
            keep_recent_tokens: None,
            idle_seconds: None,
            is_cache_warm,
            is_forced: false,
            can_cut: true,
            is_summary_free: true,
            settings: String::new(),
        }
    }

    fn steps_kept(request: &PlanRequest, settings: Settings) -> Option<usize> {
        decide(request, settings).cut.map(|cut| (request.messages.len() - cut as usize) / 2)
    }

    #[test]
    fn a_cold_cache_brings_the_cut_forward() {
        let cases = [(0, false, None), (19, false, None), (20, false, Some(8)), (25, true, None), (40, true, Some(8))];
        for (steps, is_warm, kept) in cases {
            assert_eq!(steps_kept(&request(steps, is_warm), Settings::default()), kept, "{steps} {is_warm}");
        }
    }

    #[test]
    fn the_settings_and_the_operators_tail_count() {
        let usual = Settings::default();
        assert_eq!(steps_kept(&request(30, false), Settings { min_tokens: 20_000.0, ..usual }), None);
        assert_eq!(steps_kept(&request(150, true), Settings { read_price: 0.0, ..usual }), None);
        assert_eq!(steps_kept(&request(40, true), Settings { write_price: 5.0, ..usual }), None);
        assert_eq!(
            steps_kept(&PlanRequest { keep_recent_tokens: Some(30_000), ..request(60, false) }, usual),
            Some(30)
        );
    }

    #[test]
    fn a_file_that_is_being_edited_stays_in_view() {
        for (edited, kept) in [("a.rs", 11), ("b.rs", 8)] {
            let mut request = request(50, false);
            request.messages.splice(78..80, step(ToolClass::Read, "a.rs", 900));
            request.messages.splice(98.., step(ToolClass::Write, edited, 900));
            assert_eq!(steps_kept(&request, Settings { write_price: 1.25, ..Settings::default() }), Some(kept));
        }
    }

    #[test]
    fn stubs_take_the_place_of_a_summary_that_would_be_slow() {
        let mut slow = PlanRequest { is_summary_free: false, ..request(20, false) };
        slow.messages.splice(2..4, step(ToolClass::Delegate, "", 900));
        for request in [slow.clone(), PlanRequest { is_summary_free: true, can_cut: false, ..slow.clone() }] {
            let Decision { cut, stubs } = decide(&request, Settings::default());
            assert_eq!((cut, stubs), (None, [1, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23].into()));
        }
        assert_eq!(decide(&PlanRequest { is_cache_warm: true, ..slow.clone() }, Settings::default()).stubs, [0; 0]);
        assert_eq!(steps_kept(&PlanRequest { is_forced: true, ..slow }, Settings::default()), Some(8));
    }
}
