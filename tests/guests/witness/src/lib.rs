//! Logs all that `context` tells it, a line for each thing, with `|` between the fields.

use exports::recap::compaction::compaction_provider::{Guest, ProviderError, ProviderInfo, Request};
use recap::compaction::host::{Level, log};
use recap::compaction::types::Message;
use recap::context::context::{self, Details};

wit_bindgen::generate!({ path: ["../../../wit", "../../../wit/context"], world: "recap:context/provider", generate_all });

struct Witness;

impl Guest for Witness {
    fn info() -> ProviderInfo {
        ProviderInfo { label: "Tells what it sees".into(), version: context::message_details().len().to_string() }
    }

    fn summarize(request: Request) -> Result<String, ProviderError> {
        for (message, details) in request.messages.iter().zip(context::message_details()) {
            describe("message", message, details);
        }
        for kept in context::tail() {
            describe("tail", &kept.message, kept.details);
        }
        tell(&["system", &context::system_prompt().unwrap_or_default()]);
        if let Some(previous) = context::previous() {
            tell(&["previous", &previous.is_own.to_string(), &previous.text, &previous.quotations]);
        }
        let all: String = request.messages.iter().map(|message| message.text.as_str()).collect();
        tell(&[
            "room",
            &[request.max_chars, context::room_for(""), context::room_for(&all)].map(|it| it.to_string()).join(" "),
        ]);
        Ok("Witnessed.".into())
    }
}

fn describe(what: &str, message: &Message, details: Details) {
    let name = |value: &dyn std::fmt::Debug| format!("{value:?}").rsplit(':').next().unwrap().to_lowercase();
    let mut text: String = message.text.chars().take(400).collect();
    for used in details.tools {
        text += &format!("<{} {}{}>", name(&used.class), used.paths.join(","), used.command.unwrap_or_default());
    }
    text.extend(details.retracts.iter().map(|value| format!("<retracts {value}>")));
    text.extend(details.cancels.then_some("<cancels>"));
    let [id, time, speaker] = [details.id, details.time, details.speaker].map(Option::unwrap_or_default);
    tell(&[what, &id, &time, &name(&message.role), &name(&details.origin), &speaker, &text]);
}

fn tell(fields: &[&str]) {
    log(Level::Warn, &fields.join("|").replace('\n', "¶"));
}

export!(Witness);
