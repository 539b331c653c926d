//! A planner that takes old messages out of a conversation when that is likely to lower its bill.
//!
//! Costs are in the price of one input token that is not cached.

mod files;
mod weighing;

use exports::recap::manifest::manifest;
use exports::recap::planner::planner::{self, Decision, OutlinedMessage, PlanRequest};
use recap::compaction::types::Role;
use recap::context::context::ToolClass;
use weighing::Settings;

wit_bindgen::generate!({
    path: ["../../wit", "../../wit/context", "../../wit/manifest", "../../wit/planner"],
    inline: "
        package recap:cache-aware;
        world plugin {
            include recap:planner/planning@1.0.0;
            export recap:manifest/manifest@1.0.0;
        }
    ",
    world: "recap:cache-aware/plugin",
    generate_all,
});

struct CacheAware;

impl planner::Guest for CacheAware {
    fn plan(request: PlanRequest) -> Result<Decision, String> {
        let given: serde_json::Value = serde_json::from_str(&request.settings).map_err(|cause| cause.to_string())?;
        let usual = Settings::default();
        let settings = Settings {
            min_tokens: given["minTokens"].as_f64().unwrap_or(usual.min_tokens),
            read_price: given["cacheReadPrice"].as_f64().unwrap_or(usual.read_price),
            write_price: given["cacheWritePrice"].as_f64().unwrap_or(usual.write_price),
        };
        // The instance ends with this call, so freeing the request would only take time.
        Ok(weighing::decide(&std::mem::ManuallyDrop::new(request), settings))
    }
}

impl manifest::Guest for CacheAware {
    fn manifest() -> String {
        include_str!("manifest.json").into()
    }
}

#[cfg(target_family = "wasm")]
export!(CacheAware);
