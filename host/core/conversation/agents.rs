//! Decides which agents' markers count in a conversation.

use super::markers::{Extent, Marker};
use super::{Message, Role};
use crate::text::head;

/// An agent that marks text in the user's role.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AgentKind {
    Openclaw,
    Pi,
    ClaudeCode,
    Codex,
    Opencode,
    /// This includes the agents that were derived from it, such as Roo Code.
    Cline,
}

/// An agent names itself this early in its system prompt.
const PROMPT_CHARS: usize = 1000;

/// What agents call themselves in their system prompts.
const IN_SYSTEM_PROMPT: [(AgentKind, &str); 4] = [
    (AgentKind::Openclaw, "running inside OpenClaw"),
    (AgentKind::ClaudeCode, "You are Claude Code"),
    (AgentKind::Cline, "You are Cline"),
    (AgentKind::Cline, "You are Roo"),
];

/// What only one agent writes at the start of a line in the user's role.
const IN_MESSAGES: [(AgentKind, &str); 9] = [
    (AgentKind::Openclaw, "Conversation info (untrusted metadata):"),
    (AgentKind::Openclaw, "Sender (untrusted metadata):"),
    (AgentKind::Openclaw, "Conversation info: ⟦openclaw:ctx⟧"),
    (AgentKind::Openclaw, "[OpenClaw heartbeat poll]"),
    (AgentKind::Openclaw, "Read HEARTBEAT.md if it exists"),
    (AgentKind::Openclaw, "<<<EXTERNAL_UNTRUSTED_CONTENT"),
    (AgentKind::Openclaw, "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT"),
    (AgentKind::Codex, "<environment_context>"),
    (AgentKind::Cline, "<environment_details>"),
];

/// The agents that are known to have written into a conversation.
#[derive(Debug, Clone, Copy, Default)]
pub struct Agents {
    /// The agent that a bridge or a transcript's format names.
    named: Option<AgentKind>,
    /// This has a bit for each agent that has left a sign.
    seen: u8,
}

impl Agents {
    pub fn named(agent: Option<AgentKind>) -> Self {
        Self { named: agent, seen: 0 }
    }

    /// Adds the agents that show in the conversation. Even a named agent may be run by OpenClaw, which wraps its mail.
    pub fn with_signs<'a>(mut self, system_prompt: &str, messages: impl IntoIterator<Item = &'a Message>) -> Self {
        self.see_prompt(system_prompt);
        for message in messages {
            match message.role {
                Role::System => self.see_prompt(&message.text),
                // What a named agent's user pastes further down is no sign that OpenClaw runs it.
                Role::User if self.named.is_some() => self.see(&IN_MESSAGES, |sign| {
                    message.text.starts_with(sign) || sign.starts_with("<<<") && message.text.contains(sign)
                }),
                Role::User => self.see(&IN_MESSAGES, |sign| message.text.lines().any(|line| line.starts_with(sign))),
                _ => {}
            }
        }
        self
    }

    fn see_prompt(&mut self, prompt: &str) {
        self.see(&IN_SYSTEM_PROMPT, |sign| head(prompt, PROMPT_CHARS).contains(sign));
    }

    fn see(&mut self, signs: &[(AgentKind, &str)], is_present: impl Fn(&str) -> bool) {
        for &(agent, sign) in signs {
            let is_possible = self.named.is_none() || agent == AgentKind::Openclaw;
            if is_possible && !self.has(agent) && is_present(sign) {
                self.seen |= 1 << agent as u8;
            }
        }
    }

    pub fn has(self, agent: AgentKind) -> bool {
        let is_present = |agent| self.named == Some(agent) || self.seen & 1 << agent as u8 != 0;
        // OpenClaw is built on pi.
        is_present(agent) || agent == AgentKind::Pi && is_present(AgentKind::Openclaw)
    }

    /// Whether any agent may have written the conversation, as behind a proxy.
    pub fn is_unnamed(self) -> bool {
        self.named.is_none()
    }

    /// Whether a form that only `agent` writes can be that agent's here.
    pub fn may_have(self, agent: AgentKind) -> bool {
        self.is_unnamed() || self.has(agent)
    }

    pub(super) fn uses(self, marker: &Marker) -> bool {
        // OpenClaw can run its turns in Claude Code or Codex, and then stores their elements.
        let is_element = matches!(marker.extent, Extent::Closing(_) | Extent::LastClosing(_));
        let may_be_anyones = self.is_unnamed() || is_element && self.has(AgentKind::Openclaw);
        marker.agents.is_empty()
            || marker.agents.iter().any(|&agent| self.has(agent))
            || may_be_anyones && !marker.is_ambiguous
    }
}
