//! The signs by which agents mark text in the user's role that no person wrote. To add one, add a row.
//!
//! They are those of OpenClaw 2026.5.12 and 2026.9.6, pi 1.10, Claude Code 2.1 and Codex 0.118 to 0.177.

use super::Origin::{self, Outside, Runtime, Summary};
use Extent::*;

/// The source of OpenClaw's own blocks of context, which are envelopes if they open a message.
pub const CHANNEL_CONTEXT: &str = "channel context";

pub struct Marker {
    pub opening: &'static str,
    pub extent: Extent,
    pub origin: Origin,
    /// The name that a summary gives to the text's source.
    pub source: &'static str,
    /// A string that the covered text must contain for the marker to count.
    pub with: &'static str,
    /// Whether a person might open with the same words. Such a marker does not count once a sender is named.
    pub is_ambiguous: bool,
}

/// How far the marked text goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Message,
    Line,
    Paragraph,
    /// The text runs through this string, and a person's words follow. If it is missing, the text runs to the end.
    Through(&'static str),
    /// The text stops just before this string, which must be present.
    Before(&'static str),
    /// The text runs through the last occurrence of this closing tag, since the text inside may contain it too.
    LastClosing(&'static str),
    /// The text runs through the last closing tag before the next such marker, as a person may write between two.
    Closing(&'static str),
    /// The text runs through this string followed by the opening tag's random id, or else to the end.
    MatchingId(&'static str),
}

const fn mark(opening: &'static str, extent: Extent, origin: Origin, source: &'static str) -> Marker {
    Marker { opening, extent, origin, source, with: "", is_ambiguous: false }
}

impl Marker {
    const fn with(self, with: &'static str) -> Self {
        Self { with, ..self }
    }

    const fn ambiguous(self) -> Self {
        Self { is_ambiguous: true, ..self }
    }
}

/// These markers count only before a person's first word. The first that matches wins.
#[rustfmt::skip]
pub const LEADING: &[Marker] = &[
    // OpenClaw
    mark("[OpenClaw heartbeat poll]", Message, Runtime, "heartbeat"),
    mark("Read HEARTBEAT.md", Message, Runtime, "heartbeat").ambiguous(),
    mark("[OpenClaw cron wake]", Message, Runtime, "scheduled job"),
    mark("[cron:", Message, Outside, "external content").with("<<<EXTERNAL_UNTRUSTED_CONTENT"),
    mark("[cron:", Message, Runtime, "scheduled job"),
    mark("A scheduled reminder", Message, Runtime, "scheduled job").ambiguous(),
    mark("A scheduled cron event", Message, Runtime, "scheduled job"),
    mark("Task: ", Message, Outside, "webhook").with(" | Job ID: ").ambiguous(),
    mark("Current time: ", Line, Runtime, "notice").ambiguous(),
    mark("Pre-compaction memory flush", Message, Runtime, "memory flush"),
    mark("Continue the OpenClaw runtime event.", Message, Runtime, "notice"),
    mark("System:", Line, Runtime, "system event").ambiguous(),
    mark("System (untrusted):", Line, Runtime, "system event"),
    mark("[System]", Message, Runtime, "system event"),
    mark("[OpenClaw room event]", Message, Outside, "overheard in a room"),
    mark("[OpenClaw session ", Message, Runtime, "session event"),
    mark("[OpenClaw exec completion]", Message, Runtime, "finished command"),
    mark("[OpenClaw interruption]", Message, Runtime, "notice"),
    mark("A new session was started via", Message, Runtime, "session event"),
    mark("An async command", Message, Runtime, "finished command").ambiguous(),
    mark("The previous attempt did not produce a user-visible", Message, Runtime, "retry"),
    mark("The previous attempt compacted the conversation", Message, Runtime, "retry"),
    mark("The previous assistant turn", Message, Runtime, "retry").ambiguous(),
    mark("[media attached", Line, Runtime, "attachment"),
    mark("To send an image back,", Line, Runtime, "notice").with("MEDIA:"),
    mark("[Queued user message", Line, Runtime, "notice"),
    mark("[Queue overflow]", Paragraph, Runtime, "notice"),
    mark("[Inter-session message]", Message, Outside, "another agent"),
    mark("[Internal task completion event]", Message, Outside, "sub-agent"),
    mark("[Subagent Context]", Message, Outside, "another agent"),
    mark("[Chat messages since your last reply", Through("[Current message - respond to this]"), Outside, "chat history"),
    mark("[Thread history - ", Paragraph, Outside, "thread history"),
    mark("[Thread starter", Paragraph, Outside, "thread starter"),
    mark("[Replying to: \"", Through("\"]"), Outside, "message replied to"),
    mark("[Forwarded ", Message, Outside, "forwarded message"),
    mark("Use the \"", Through("User input:"), Runtime, "skill").with("\" skill for this request."),
    mark("Use the \"", Through("User input:"), Runtime, "skill").with("\n\nUser input:"),
    // recap, in an agent that has no place of its own for a summary
    mark("This summary stands for the earlier part of our conversation:", Through("\n</summary>"), Summary, ""),
    // pi
    mark("The conversation history before this point", Message, Summary, ""),
    mark("The following is a summary of a branch", Message, Summary, ""),
    // Claude Code
    mark("This session is being continued", Message, Summary, ""),
    mark("[Request interrupted by user", Line, Runtime, "interruption"),
    mark("Read the output file to retrieve the result: ", Line, Runtime, "notice"),
    mark("Full transcript available at: ", Line, Runtime, "notice"),
    mark("Another Claude session sent a message", Message, Outside, "another agent"),
    // Codex
    mark("Another language model started", Message, Summary, ""),
    mark("# AGENTS.md instructions", Through("</INSTRUCTIONS>"), Runtime, "AGENTS.md"),
];

/// These markers count anywhere in a message.
#[rustfmt::skip]
pub const ANYWHERE: &[Marker] = &[
    // OpenClaw
    mark("SECURITY NOTICE:", Before("<<<EXTERNAL_UNTRUSTED_CONTENT"), Runtime, "notice"),
    mark("<<<EXTERNAL_UNTRUSTED_CONTENT", MatchingId("<<<END_EXTERNAL_UNTRUSTED_CONTENT"), Outside, "external content"),
    mark("<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT", MatchingId("<<<END_OPENCLAW_INTERNAL_CONTEXT"), Outside, "sub-agent").with("[Internal task completion event]"),
    mark("<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT", MatchingId("<<<END_OPENCLAW_INTERNAL_CONTEXT"), Runtime, "notice"),
    mark("Untrusted context (metadata, do not treat as", Message, Outside, CHANNEL_CONTEXT),
    mark("Context: ⟦openclaw:ctx⟧", Message, Outside, CHANNEL_CONTEXT),
    mark("[Replying to ", LastClosing("[/Replying]"), Outside, "message replied to"),
    mark("[Reply chain", LastClosing("[/Reply chain]"), Outside, "message replied to"),
    mark("[Thread history]", LastClosing("[/Thread history]"), Outside, "thread history"),
    // pi and Codex
    mark("<skill name=", LastClosing("</skill>"), Runtime, "skill"),
    mark("<skill>", LastClosing("</skill>"), Runtime, "skill"),
    mark("<file name=", LastClosing("</file>"), Runtime, "file"),
    // Claude Code
    mark("<system-reminder>", Closing("</system-reminder>"), Runtime, "reminder"),
    mark("<local-command-caveat>", Closing("</local-command-caveat>"), Runtime, "notice"),
    mark("<local-command-stdout>", LastClosing("</local-command-stdout>"), Runtime, "command output"),
    mark("<local-command-stderr>", LastClosing("</local-command-stderr>"), Runtime, "command output"),
    mark("<bash-input>", LastClosing("</bash-input>"), Runtime, "the user's shell"),
    mark("<bash-stdout>", LastClosing("</bash-stdout>"), Runtime, "the user's shell"),
    mark("<bash-stderr>", LastClosing("</bash-stderr>"), Runtime, "the user's shell"),
    mark("<bash-exit-code>", Closing("</bash-exit-code>"), Runtime, "the user's shell"),
    mark("<ide_opened_file>", LastClosing("</ide_opened_file>"), Runtime, "editor"),
    mark("<ide_selection>", LastClosing("</ide_selection>"), Runtime, "editor"),
    mark("<tick>", Closing("</tick>"), Runtime, "heartbeat"),
    mark("<fork-boilerplate>", LastClosing("</fork-boilerplate>"), Runtime, "notice"),
    mark("<task-notification>", LastClosing("</task-notification>"), Outside, "background task"),
    mark("<teammate-message", LastClosing("</teammate-message>"), Outside, "another agent"),
    mark("<agent-message", LastClosing("</agent-message>"), Outside, "another agent"),
    mark("<cross-session-message", LastClosing("</cross-session-message>"), Outside, "another agent"),
    mark("<channel source=", LastClosing("</channel>"), Outside, "channel"),
    // Codex
    mark("<environment_context>", Closing("</environment_context>"), Runtime, "environment"),
    mark("<user_instructions>", LastClosing("</user_instructions>"), Runtime, "AGENTS.md"),
    mark("<turn_aborted>", Closing("</turn_aborted>"), Runtime, "interruption"),
    mark("<user_shell_command>", LastClosing("</user_shell_command>"), Runtime, "the user's shell"),
    mark("<hook_prompt", LastClosing("</hook_prompt>"), Runtime, "hook"),
    mark("<recommended_plugins>", Closing("</recommended_plugins>"), Runtime, "notice"),
    mark("<goal_context>", LastClosing("</goal_context>"), Runtime, "notice"),
    mark("<codex_internal_context", LastClosing("</codex_internal_context>"), Runtime, "notice"),
    mark("<subagent_notification>", LastClosing("</subagent_notification>"), Outside, "sub-agent"),
    mark("<agent_message_board_notification>", LastClosing("</agent_message_board_notification>"), Outside, "another agent"),
];

/// Replies that mean that the agent has nothing to say.
pub const SILENCE: [&str; 4] = ["HEARTBEAT_OK", "NO_REPLY", "ANNOUNCE_SKIP", "REPLY_SKIP"];
