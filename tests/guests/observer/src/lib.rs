//! Hooks that log what they see, or misbehave as their settings say.

use exports::recap::compaction::hooks::{After, Before, Guest};
use recap::compaction::host::{Level, log};

wit_bindgen::generate!({ path: "../../../wit", world: "observer" });

struct Observer;

fn act(settings: &str, event: &dyn std::fmt::Debug) {
    assert_ne!(settings, "\"panic\"", "the hook broke");
    while std::hint::black_box(settings) == "\"spin\"" {}
    log(Level::Warn, &format!("{event:?}"));
}

impl Guest for Observer {
    fn before_compaction(event: Before) {
        act(&event.settings, &event);
    }

    fn after_compaction(event: After) {
        act(&event.settings, &event);
    }
}

export!(Observer);
