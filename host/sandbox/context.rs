//! The `context` import. Its answers are made on the caller's side, and only when a guest asks.

use recap_core::conversation::tools::{ToolClass, ToolUse};
use recap_core::conversation::{Message, Origin, plain_name};

use super::bindings::{context, types};
use super::guest::Guest;

impl context::Host for Guest {
    async fn message_details(&mut self) -> Vec<context::Details> {
        self.channel.query(|_, view| view.messages.iter().map(details).collect()).await
    }

    async fn tail(&mut self) -> Vec<context::KeptMessage> {
        self.channel
            .query(|_, view| {
                let kept = |message| context::KeptMessage {
                    message: types::Message::new(message, view.has_several_people),
                    details: details(message),
                };
                view.tail.iter().map(kept).collect()
            })
            .await
    }

    async fn system_prompt(&mut self) -> Option<String> {
        self.channel.query(|_, view| view.system_prompt.map(String::from)).await
    }

    async fn previous(&mut self) -> Option<context::PreviousSummary> {
        self.channel
            .query(|id, view| {
                view.previous.map(|previous| context::PreviousSummary {
                    text: previous.text.clone(),
                    is_own: previous.author == Some(plain_name(id)),
                    quotations: previous.quotations(),
                })
            })
            .await
    }

    async fn room_for(&mut self, text: String) -> u32 {
        self.channel.query(move |_, view| u32::try_from((view.room_for)(&text)).unwrap_or(u32::MAX)).await
    }
}

fn details(message: &Message) -> context::Details {
    context::Details {
        id: message.id.clone(),
        time: message.local_timestamp(),
        origin: message.origin.into(),
        speaker: message.speaker.clone(),
        tools: message.tool_calls.iter().map(|call| ToolUse::of(call).into()).collect(),
        cancels: message.retraction.cancels,
        retracts: message.retraction.values.clone(),
    }
}

impl From<ToolUse> for context::ToolUse {
    fn from(ToolUse { class, paths, command }: ToolUse) -> Self {
        Self { class: class.into(), paths, command }
    }
}

impl From<Origin> for context::Origin {
    fn from(origin: Origin) -> Self {
        match origin {
            Origin::Person => Self::Person,
            Origin::Agent => Self::Agent,
            Origin::Outside => Self::Outside,
            Origin::Runtime => Self::Runtime,
            Origin::Summary => Self::Summary,
        }
    }
}

impl From<ToolClass> for context::ToolClass {
    fn from(class: ToolClass) -> Self {
        match class {
            ToolClass::Read => Self::Read,
            ToolClass::Write => Self::Write,
            ToolClass::Shell => Self::Shell,
            ToolClass::Plan => Self::Plan,
            ToolClass::Question => Self::Question,
            ToolClass::Message => Self::Message,
            ToolClass::Delegate => Self::Delegate,
            ToolClass::Schedule => Self::Schedule,
            ToolClass::Other => Self::Other,
        }
    }
}
