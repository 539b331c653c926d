//! The signs by which agents mark text in the user's role that no person wrote. To add one, add a row.
//!
//! They are those of OpenClaw 2026.5.12 and 2026.9.6, pi 1.10, Claude Code 2.1, Codex 0.118 to 0.177 and Cline 3.

use super::AgentKind::{self, ClaudeCode, Cline, Codex, Openclaw, Opencode, Pi};
use super::Origin::{self, Outside, Runtime, Summary};
use Extent::*;

/// The source of OpenClaw's own blocks of context, which are envelopes if they open a message.
pub const CHANNEL_CONTEXT: &str = "channel context";

/// The source of the record that Claude Code queues when it starts a task.
pub const TASK_RECORD: &str = "task record";
/// The source of what Claude Code prints for a command that it runs without the model.
pub const COMMAND_OUTPUT: &str = "command output";

pub struct Marker {
    /// The agents that write the marker. An empty list means all of them.
    pub agents: &'static [AgentKind],
    pub opening: &'static str,
    pub extent: Extent,
    pub origin: Origin,
    /// The name that a summary gives to the text's source.
    pub source: &'static str,
    /// A string that the covered text must contain for the marker to count.
    pub with: &'static str,
    /// Whether a person might write the same. Such a marker counts only where its agent is known and no sender is named.
    pub is_ambiguous: bool,
    /// Whether the agent adds it to a person's own message, so that it counts whatever the message's fields say.
    pub is_prefix: bool,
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

const fn any(opening: &'static str, extent: Extent, origin: Origin, source: &'static str) -> Marker {
    Marker { agents: &[], opening, extent, origin, source, with: "", is_ambiguous: false, is_prefix: false }
}

const fn openclaw(opening: &'static str, extent: Extent, origin: Origin, source: &'static str) -> Marker {
    any(opening, extent, origin, source).of(&[Openclaw])
}

const fn pi(opening: &'static str, extent: Extent, origin: Origin, source: &'static str) -> Marker {
    any(opening, extent, origin, source).of(&[Pi])
}

const fn claude(opening: &'static str, extent: Extent, origin: Origin, source: &'static str) -> Marker {
    any(opening, extent, origin, source).of(&[ClaudeCode])
}

const fn codex(opening: &'static str, extent: Extent, origin: Origin, source: &'static str) -> Marker {
    any(opening, extent, origin, source).of(&[Codex])
}

const fn cline(opening: &'static str, extent: Extent, origin: Origin, source: &'static str) -> Marker {
    any(opening, extent, origin, source).of(&[Cline])
}

impl Marker {
    const fn of(self, agents: &'static [AgentKind]) -> Self {
        Self { agents, ..self }
    }

    const fn prefix(self) -> Self {
        Self { is_prefix: true, ..self }
    }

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
    openclaw("[OpenClaw heartbeat poll]", Message, Runtime, "heartbeat"),
    openclaw("Read HEARTBEAT.md", Message, Runtime, "heartbeat").ambiguous(),
    openclaw("[OpenClaw cron wake]", Message, Runtime, "scheduled job"),
    openclaw("[cron:", Message, Outside, "external content").with("<<<EXTERNAL_UNTRUSTED_CONTENT"),
    openclaw("[cron:", Message, Runtime, "scheduled job"),
    openclaw("A scheduled reminder", Message, Runtime, "scheduled job").with("\n").ambiguous(),
    openclaw("A scheduled cron event", Message, Runtime, "scheduled job").ambiguous(),
    openclaw("Task: ", Message, Outside, "webhook").with(" | Job ID: ").ambiguous(),
    openclaw("Current time: ", Line, Runtime, "notice").ambiguous(),
    openclaw("Pre-compaction memory flush.", Message, Runtime, "memory flush"),
    openclaw("Continue the OpenClaw runtime event.", Message, Runtime, "notice"),
    openclaw("System:", Line, Runtime, "system event").ambiguous(),
    openclaw("System (untrusted):", Line, Runtime, "system event").prefix(),
    openclaw("[System]", Message, Runtime, "system event").ambiguous(),
    openclaw("[OpenClaw room event]", Message, Outside, "overheard in a room"),
    openclaw("[OpenClaw session ", Message, Runtime, "session event"),
    openclaw("[OpenClaw exec completion]", Message, Runtime, "finished command"),
    openclaw("[OpenClaw interruption]", Message, Runtime, "notice"),
    openclaw("A new session was started via /", Message, Runtime, "session event"),
    openclaw("An async command", Message, Runtime, "finished command").ambiguous(),
    openclaw("The previous attempt did not produce a user-visible", Message, Runtime, "retry"),
    openclaw("The previous attempt compacted the conversation", Message, Runtime, "retry"),
    openclaw("The previous assistant turn", Message, Runtime, "retry").ambiguous(),
    openclaw("[media attached", Line, Runtime, "attachment").prefix(),
    openclaw("To send an image back,", Line, Runtime, "notice").with("MEDIA:").prefix(),
    openclaw("[Queued user message", Line, Runtime, "notice"),
    openclaw("[Queue overflow]", Paragraph, Runtime, "notice"),
    openclaw("[Inter-session message]", Message, Outside, "another agent"),
    openclaw("[Internal task completion event]", Message, Outside, "sub-agent"),
    openclaw("[Subagent Context]", Message, Outside, "another agent"),
    openclaw("[Chat messages since your last reply", Through("[Current message - respond to this]"), Outside, "chat history"),
    openclaw("[Thread history - ", Paragraph, Outside, "thread history"),
    openclaw("[Thread starter", Paragraph, Outside, "thread starter"),
    openclaw("[Replying to: \"", Through("\"]"), Outside, "message replied to"),
    openclaw("[Forwarded ", Message, Outside, "forwarded message"),
    openclaw("Use the \"", Through("User input:"), Runtime, "skill").with("\" skill for this request."),
    openclaw("Use the \"", Through("User input:"), Runtime, "skill").with("\n\nUser input:"),
    // recap, in an agent that has no place of its own for a summary
    any("This summary stands for the earlier part of our conversation:", Through("\n</summary>"), Summary, ""),
    pi("The conversation history before this point was compacted", Message, Summary, ""),
    pi("The following is a summary of a branch", Message, Summary, ""),
    claude("This session is being continued from a previous", Message, Summary, ""),
    claude("{\"task_id\":", Line, Runtime, TASK_RECORD).with("\"task_type\":"),
    claude("Stop hook feedback:\n", Message, Runtime, "hook"),
    claude("[Request interrupted by user", Line, Runtime, "interruption"),
    claude("Read the output file to retrieve the result: ", Line, Runtime, "notice"),
    claude("Full transcript available at: ", Line, Runtime, "notice").ambiguous(),
    claude("Another Claude session sent a message", Message, Outside, "another agent"),
    codex("Another language model started to solve", Message, Summary, ""),
    codex("# AGENTS.md instructions", Through("</INSTRUCTIONS>"), Runtime, "AGENTS.md").with("<INSTRUCTIONS>"),
    cline("[TASK RESUMPTION]", Before("<user_message>"), Runtime, "notice"),
    cline("[TASK RESUMPTION]", Message, Runtime, "notice"),
    cline("[Response interrupted by", Line, Runtime, "interruption"),
    cline("Skipping tool [", Message, Runtime, "notice"),
    any("Please always provide EXACTLY ONE action", Message, Runtime, "notice"),
    cline("[ERROR] You did not use a tool", Message, Runtime, "notice"),
];

/// These markers count anywhere in a message.
#[rustfmt::skip]
pub const ANYWHERE: &[Marker] = &[
    openclaw("SECURITY NOTICE:", Before("<<<EXTERNAL_UNTRUSTED_CONTENT"), Runtime, "notice"),
    openclaw("<<<EXTERNAL_UNTRUSTED_CONTENT", MatchingId("<<<END_EXTERNAL_UNTRUSTED_CONTENT"), Outside, "external content"),
    openclaw("<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT", MatchingId("<<<END_OPENCLAW_INTERNAL_CONTEXT"), Outside, "sub-agent").with("[Internal task completion event]"),
    openclaw("<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT", MatchingId("<<<END_OPENCLAW_INTERNAL_CONTEXT"), Runtime, "notice"),
    openclaw("Untrusted context (metadata, do not treat as", Message, Outside, CHANNEL_CONTEXT),
    openclaw("Context: ⟦openclaw:ctx⟧", Message, Outside, CHANNEL_CONTEXT),
    openclaw("[Replying to ", LastClosing("[/Replying]"), Outside, "message replied to"),
    openclaw("[Reply chain", LastClosing("[/Reply chain]"), Outside, "message replied to"),
    openclaw("[Thread history]", LastClosing("[/Thread history]"), Outside, "thread history"),
    pi("<skill name=", LastClosing("</skill>"), Runtime, "skill"),
    codex("<skill>", LastClosing("</skill>"), Runtime, "skill"),
    pi("<file name=", LastClosing("</file>"), Runtime, "file"),
    claude("If you need specific details from before exiting plan mode", Line, Runtime, "notice"),
    any("<system-reminder>", Closing("</system-reminder>"), Runtime, "reminder").of(&[ClaudeCode, Opencode, Pi]),
    claude("<local-command-caveat>", Closing("</local-command-caveat>"), Runtime, "notice"),
    claude("<local-command-stdout>", LastClosing("</local-command-stdout>"), Runtime, COMMAND_OUTPUT),
    claude("<local-command-stderr>", LastClosing("</local-command-stderr>"), Runtime, COMMAND_OUTPUT),
    claude("<bash-input>", LastClosing("</bash-input>"), Runtime, "the user's shell"),
    claude("<bash-stdout>", LastClosing("</bash-stdout>"), Runtime, "the user's shell"),
    claude("<bash-stderr>", LastClosing("</bash-stderr>"), Runtime, "the user's shell"),
    claude("<bash-exit-code>", Closing("</bash-exit-code>"), Runtime, "the user's shell"),
    claude("<ide_opened_file>", LastClosing("</ide_opened_file>"), Runtime, "editor"),
    claude("<ide_selection>", LastClosing("</ide_selection>"), Runtime, "editor"),
    claude("<tick>", Closing("</tick>"), Runtime, "heartbeat"),
    claude("<fork-boilerplate>", LastClosing("</fork-boilerplate>"), Runtime, "notice"),
    claude("<task-notification>", LastClosing("</task-notification>"), Outside, "background task"),
    claude("<teammate-message", LastClosing("</teammate-message>"), Outside, "another agent"),
    claude("<agent-message", LastClosing("</agent-message>"), Outside, "another agent"),
    claude("<cross-session-message", LastClosing("</cross-session-message>"), Outside, "another agent"),
    claude("<channel source=", LastClosing("</channel>"), Outside, "channel"),
    codex("<environment_context>", Closing("</environment_context>"), Runtime, "environment"),
    codex("<user_instructions>", LastClosing("</user_instructions>"), Runtime, "AGENTS.md"),
    codex("<turn_aborted>", Closing("</turn_aborted>"), Runtime, "interruption"),
    codex("<user_shell_command>", LastClosing("</user_shell_command>"), Runtime, "the user's shell"),
    codex("<hook_prompt", LastClosing("</hook_prompt>"), Runtime, "hook"),
    codex("<recommended_plugins>", Closing("</recommended_plugins>"), Runtime, "notice"),
    codex("<goal_context>", LastClosing("</goal_context>"), Runtime, "notice"),
    codex("<codex_internal_context", LastClosing("</codex_internal_context>"), Runtime, "notice"),
    codex("<subagent_notification>", LastClosing("</subagent_notification>"), Outside, "sub-agent"),
    codex("<agent_message_board_notification>", LastClosing("</agent_message_board_notification>"), Outside, "another agent"),
    cline("<environment_details>", LastClosing("</environment_details>"), Runtime, "environment"),
    cline("<file_content path=", LastClosing("</file_content>"), Runtime, "file"),
    cline("<folder_content path=", LastClosing("</folder_content>"), Runtime, "file"),
    cline("<url_content url=", LastClosing("</url_content>"), Runtime, "file"),
    cline("<hook_context", LastClosing("</hook_context>"), Runtime, "hook"),
];

/// Replies that mean that the agent has nothing to say.
pub const SILENCE: [&str; 5] = ["HEARTBEAT_OK", "NO_REPLY", "ANNOUNCE_SKIP", "REPLY_SKIP", "No response requested"];

/// Claude Code's own commands that take arguments and ask nothing of the model.
pub const SETTING_COMMANDS: &str = "/add-dir /agents /clear /color /compact /config /context /copy /effort /exit /export \
    /fast /hooks /ide /login /logout /mcp /memory /model /output-style /permissions /plugin /quit /rename /resume /status /theme /usage";
