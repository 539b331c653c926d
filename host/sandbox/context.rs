//! The `context` import. Its answers are made on the caller's side, and only when a guest asks.

use tokio::sync::oneshot;

use super::bindings::{context, types};
use super::guest::{Guest, Question};
use crate::compaction::SummaryRequest;
use crate::conversation::tools::{ToolClass, ToolUse};
use crate::conversation::{Message, Origin, plain_name};

/// Is given the plugin's id and its request, and sends its answer to the guest.
pub type Inquiry = Box<dyn FnOnce(&str, SummaryRequest) + Send>;

impl Guest {
    async fn inquire<T: Default + Send + 'static>(
        &mut self,
        answer: impl FnOnce(&str, SummaryRequest) -> T + Send + 'static,
    ) -> T {
        let (reply, answered) = oneshot::channel();
        self.send(Question::Context(Box::new(move |id, request| _ = reply.send(answer(id, request))))).await;
        answered.await.unwrap_or_default()
    }
}

impl context::Host for Guest {
    async fn message_details(&mut self) -> Vec<context::Details> {
        self.inquire(|_, request| request.messages.iter().map(details).collect()).await
    }

    async fn tail(&mut self) -> Vec<context::KeptMessage> {
        self.inquire(|_, request| {
            let kept = |message| context::KeptMessage {
                message: types::Message::new(message, request),
                details: details(message),
            };
            request.surroundings.tail.iter().map(kept).collect()
        })
        .await
    }

    async fn system_prompt(&mut self) -> Option<String> {
        self.inquire(|_, request| request.surroundings.system_prompt.map(String::from)).await
    }

    async fn previous(&mut self) -> Option<context::PreviousSummary> {
        self.inquire(|id, request| {
            request.previous.map(|previous| context::PreviousSummary {
                text: previous.text.clone(),
                is_own: previous.author == Some(plain_name(id)),
                quotations: previous.quotations(),
            })
        })
        .await
    }

    async fn missing_names(&mut self, text: String, max_chars: u32) -> String {
        self.inquire(move |_, request| {
            let identifiers = request.surroundings.identifiers;
            identifiers.map_or(String::new(), |identifiers| identifiers.missing_from(&[&text], max_chars as usize))
        })
        .await
    }
}

fn details(message: &Message) -> context::Details {
    let time = message.time.and_then(|time| jiff::Timestamp::from_second(time / 1000).ok());
    context::Details {
        id: message.id.clone(),
        time: time.map(|time| time.to_string()),
        origin: match message.origin {
            Origin::Person => context::Origin::Person,
            Origin::Agent => context::Origin::Agent,
            Origin::Outside => context::Origin::Outside,
            Origin::Runtime => context::Origin::Runtime,
            Origin::Summary => context::Origin::Summary,
        },
        speaker: message.speaker.clone(),
        tools: message.tool_calls.iter().map(|call| ToolUse::of(call).into()).collect(),
    }
}

impl From<ToolUse> for context::ToolUse {
    fn from(ToolUse { class, paths, command }: ToolUse) -> Self {
        let class = match class {
            ToolClass::Read => context::ToolClass::Read,
            ToolClass::Write => context::ToolClass::Write,
            ToolClass::Shell => context::ToolClass::Shell,
            ToolClass::Plan => context::ToolClass::Plan,
            ToolClass::Question => context::ToolClass::Question,
            ToolClass::Message => context::ToolClass::Message,
            ToolClass::Delegate => context::ToolClass::Delegate,
            ToolClass::Schedule => context::ToolClass::Schedule,
            ToolClass::Other => context::ToolClass::Other,
        };
        Self { class, paths, command }
    }
}
