//! Compacts a long conversation after a pause, when its prompt cache has expired anyway.

use exports::recap::planner::planner::{Decision, Guest, PlanRequest};

wit_bindgen::generate!({ world: "plugin", generate_all });

struct Planner;

impl Guest for Planner {
    fn plan(request: PlanRequest) -> Result<Decision, String> {
        let cut = choose_cut(request.messages.len() as u32, request.tokens, request.is_cache_warm);
        // To drop only some tool results, list their indexes in `stubs` instead.
        Ok(Decision { cut, stubs: Vec::new() })
    }
}

export!(Planner);

fn choose_cut(messages: u32, tokens: u32, is_cache_warm: bool) -> Option<u32> {
    messages.checked_sub(20).filter(|_| !is_cache_warm && tokens >= 60_000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_only_a_long_conversation_whose_cache_is_cold() {
        assert_eq!(choose_cut(50, 70_000, false), Some(30));
        assert_eq!(choose_cut(50, 70_000, true), None);
        assert_eq!(choose_cut(50, 9000, false), None);
    }
}
