use std::collections::BTreeSet;

use exports::recap::compaction::compaction_provider::{Guest, ProviderError, ProviderInfo, Request};
#[cfg(not(test))]
use recap::providers::providers::summarize;
use recap::providers::providers::{Options, SummarizeError};
#[cfg(test)]
use tests::summarize;

wit_bindgen::generate!({ world: "plugin", generate_all });

struct Provider;

impl Guest for Provider {
    fn info() -> ProviderInfo {
        ProviderInfo { label: "Adds a section to extractive".into(), version: env!("CARGO_PKG_VERSION").into() }
    }

    fn summarize(request: Request) -> Result<String, ProviderError> {
        let calls = request.messages.iter().flat_map(|message| &message.tool_calls);
        let tools = Vec::from_iter(BTreeSet::from_iter(calls.map(|call| call.name.as_str()))).join(", ");
        let section = if tools.is_empty() { tools } else { format!("\n\n## Tools used lately\n{tools}") };
        let max_chars = Some(request.max_chars.saturating_sub(section.len() as u32));
        match summarize("extractive", &Options { max_chars, focus: None }) {
            Ok(text) => Ok(text + &section),
            Err(SummarizeError::Unsupported(why)) => Err(ProviderError::Unsupported(why)),
            Err(SummarizeError::Denied(why) | SummarizeError::Other(why)) => Err(ProviderError::Other(why)),
        }
    }
}

export!(Provider);

#[cfg(test)]
mod tests {
    use super::exports::recap::compaction::compaction_provider::{IdentifierPolicy, Part};
    use super::recap::compaction::types::{Message, Role, ToolCall, Trigger};
    use super::*;

    /// The host's functions panic outside the sandbox, so each one that you call needs a fake like this.
    pub fn summarize(id: &str, _: &Options) -> Result<String, SummarizeError> {
        Ok(format!("By {id}."))
    }

    #[test]
    fn adds_the_tools_to_the_text_of_extractive() {
        let tool_calls = vec![ToolCall { id: "1".into(), name: "grep".into(), arguments: "{}".into() }];
        let (text, thinking, images) = Default::default();
        let request = Request {
            messages: vec![Message { role: Role::Assistant, text, thinking, tool_calls, tool_result: None, images }],
            previous_summary: None,
            instructions: String::new(),
            identifier_policy: IdentifierPolicy::Strict,
            focus: None,
            trigger: Trigger::Manual,
            max_chars: 8000,
            part: Part { number: 1, total: 1 },
            settings: "{}".into(),
        };
        assert_eq!(Provider::summarize(request).unwrap(), "By extractive.\n\n## Tools used lately\ngrep");
    }
}
