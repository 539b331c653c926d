//! Sub-agents, background commands and reminders, from their start until something says that they ended.

use std::sync::LazyLock;

use jiff::Timestamp;
use regex::Regex;
use serde_json::Value;

use crate::conversation::tools::{self, STATUS_CHARS, ToolClass, ToolUse};
use crate::conversation::{Message, Role, TASK_RECORD, ToolCall};
use crate::json::string;
use crate::text::{head, one_line, pattern, tail};

pub const HEADING: &str = "## Started, and not seen to end";
const MAX_JOBS: usize = 40;
/// Commands often end unseen, so only the newest are worth naming.
const MAX_COMMANDS: usize = 6;
const TASK_CHARS: usize = 200;
const MAX_LIST_CHARS: usize = 20_000;
/// OpenClaw's notice of a command's end has only this much of its id.
const SHORT_ID_CHARS: usize = 8;

const SUB_AGENT: &str = "Sub-agent";
const COMMAND: &str = "Command";
const REMINDER: &str = "Scheduled";

// These patterns find a running job's id in the tool results of OpenClaw, Claude Code and Codex.
static SUB_AGENT_STARTED: LazyLock<Regex> = LazyLock::new(|| {
    id_after(r#""(?:childSessionKey|agent_id|task_name)": ?"|^Async agent launched(?s:.*?)agentId: "#)
});
static COMMAND_STARTED: LazyLock<Regex> = LazyLock::new(|| {
    id_after(
        r"^Command (?:running in background|was manually backgrounded by user) with ID: |(?m:^)Command still running \(session |^(?:.*\n){0,3}Process running with session ID ",
    )
});
static REMINDER_SET: LazyLock<Regex> =
    LazyLock::new(|| id_after(r#""(?:id|jobId)": ?"|^Scheduled [a-z -]*(?:job|task) "#));

fn id_after(lead: &str) -> Regex {
    pattern(&format!(r"(?:{lead})([A-Za-z0-9_:/-]{{1,100}})"))
}

static ENDED: LazyLock<Regex> = LazyLock::new(|| {
    let status = r#"(?:<status>|"status": ?")(?:completed|done|failed|killed|stopped)"#;
    pattern(&format!("{status}|Process exited with|No session found|[Uu]nknown process"))
});
const STOPPING_VERBS: [&str; 6] = ["kill", "stop", "close", "remove", "delete", "cancel"];

struct Job {
    kind: &'static str,
    id: String,
    /// The job's description. For a reminder, it starts with the due time.
    task: String,
}

pub struct Jobs(Vec<Job>);

impl Jobs {
    /// Parses the lines that [`Self::lines`] wrote.
    pub fn read(section: &str) -> Self {
        let job = |line: &str| {
            let (kind, rest) = line.strip_prefix("- ")?.split_once(' ')?;
            let (id, task) = rest.split_once(": ")?;
            let kind = [SUB_AGENT, COMMAND, REMINDER].into_iter().find(|known| *known == kind)?;
            Some(Job { kind, id: id.into(), task: task.into() })
        };
        Self(section.lines().filter_map(job).collect())
    }

    pub fn see_result(&mut self, call: &ToolCall, result: &Message) {
        let has_failed = result.tool_result.as_ref().is_some_and(|result| result.is_error);
        self.0.retain(|job| !job.is_ended_by(call, &result.text, has_failed));
        self.reschedule(call, has_failed);
        let Some(job) = Job::started_by(call, &result.text).filter(|_| !has_failed) else { return };
        self.0.retain(|known| known.id != job.id);
        self.0.push(job);
        let commands = || self.0.iter().enumerate().filter(|(_, job)| job.kind == COMMAND);
        match commands().next() {
            Some((oldest, _)) if commands().count() > MAX_COMMANDS => _ = self.0.remove(oldest),
            _ if self.0.len() > MAX_JOBS => _ = self.0.remove(0),
            _ => {}
        }
    }

    fn reschedule(&mut self, call: &ToolCall, has_failed: bool) {
        let is_changed = |job: &&mut Job| job.kind == REMINDER && names(&call.arguments, &job.id);
        if let Some(job) = self.0.iter_mut().find(is_changed).filter(|_| !has_failed)
            && let Some(when) = when(&call.arguments_object()["patch"])
        {
            job.task = format!("{when}{}", &job.task[job.task.find(", ").unwrap_or(0)..]);
        }
    }

    /// Ends the jobs that a notice or a report names.
    pub fn see_notice(&mut self, message: &Message) {
        if message.role != Role::Custom || message.speaker.as_deref() == Some(TASK_RECORD) {
            return;
        }
        let text = head(&message.text, 4 * STATUS_CHARS);
        let is_of = |job: &Job| match job.kind {
            REMINDER => job.due().is_some() && names(text, &job.id),
            COMMAND => names(text, &job.id) || text.contains(&format!("({}, ", head(&job.id, SHORT_ID_CHARS))),
            _ => names(text, &job.id),
        };
        // Claude Code also reminds its agent of what is still running.
        if !text.contains("still running") {
            self.0.retain(|job| !is_of(job));
        }
    }

    pub fn forget_due(&mut self, now: Option<Timestamp>) {
        self.0.retain(|job| job.due().zip(now).is_none_or(|(due, now)| due > now));
    }

    /// Returns a ranked line for each job, so that the newest get room first.
    pub fn lines(&self) -> Vec<(usize, String)> {
        let line = |(position, job): (usize, &Job)| {
            (MAX_JOBS.abs_diff(position), format!("- {} {}: {}", job.kind, job.id, job.task))
        };
        self.0.iter().enumerate().map(line).collect()
    }
}

impl Job {
    fn started_by(call: &ToolCall, output: &str) -> Option<Self> {
        let start = head(output, STATUS_CHARS);
        let (kind, started) = match tools::named(&call.name)? {
            ToolClass::Delegate => (SUB_AGENT, &SUB_AGENT_STARTED),
            // Most commands have ended, so check for these words before running the slow pattern.
            ToolClass::Shell if ["running", "backgrounded"].iter().any(|word| start.contains(word)) => {
                (COMMAND, &COMMAND_STARTED)
            }
            ToolClass::Schedule => (REMINDER, &REMINDER_SET),
            _ => return None,
        };
        let id = started.captures(start)?[1].trim_end_matches(':').to_owned();
        let arguments = call.arguments_object();
        let job = arguments.get("job").unwrap_or(&arguments);
        let first = |of: &Value, names: &[&str]| names.iter().find_map(|name| of[name].as_str()).map(String::from);
        let label = first(job, &["label", "description", "name", "task_name"]);
        let brief = first(job.get("payload").unwrap_or(job), &["task", "prompt", "message", "text"]);
        let task = [label, brief].into_iter().flatten().collect::<Vec<_>>().join(": ");
        let task = match kind {
            COMMAND => ToolUse::of(call).command?,
            REMINDER => format!("{}, {task}", when(job)?),
            _ => task,
        };
        Some(Self { kind, id, task: one_line(&task, TASK_CHARS) })
    }

    /// Returns the due time of a reminder that fires once.
    fn due(&self) -> Option<Timestamp> {
        self.task.strip_prefix("at ").filter(|_| self.kind == REMINDER)?.split(", ").next()?.parse().ok()
    }

    fn is_ended_by(&self, call: &ToolCall, output: &str, has_failed: bool) -> bool {
        // A shell command may name a job's log or any number, and its result only reports its own end.
        if matches!(tools::named(&call.name), Some(ToolClass::Shell | ToolClass::Read | ToolClass::Write)) {
            return false;
        }
        // OpenClaw's agent may also name a sub-agent by its label.
        let start = head(&call.arguments, STATUS_CHARS);
        let label = self.task.split_once(": ").filter(|_| self.kind == SUB_AGENT && call.name == "subagents");
        if !names(start, &self.id) && !label.is_some_and(|(label, _)| start.contains(&format!("\"{label}\""))) {
            return self.kind != REMINDER
                && head(output, MAX_LIST_CHARS).lines().any(|line| self.is_listed_as_ended(line));
        }
        let arguments = call.arguments_object();
        let verb = format!("{} {}", call.name, string(&arguments["action"]));
        let is_stopped = tools::has_word(&verb, &STOPPING_VERBS) || arguments["patch"]["enabled"] == false;
        let has_ended = || {
            let in_list = |state: &str| output.contains(&format!(r#""{}":{{"{state}""#, self.id));
            let edges = [head(output, STATUS_CHARS), tail(output, STATUS_CHARS)];
            edges.iter().any(|edge| ENDED.is_match(edge)) || in_list("completed") || in_list("errored")
        };
        is_stopped && !has_failed || self.kind != REMINDER && has_ended()
    }

    /// Whether `line` is the job's row in a list such as OpenClaw's: `tidy-fern completed 9s :: make`.
    fn is_listed_as_ended(&self, line: &str) -> bool {
        let mut words = line.split_whitespace();
        words.next() == Some(&self.id) && matches!(words.next(), Some("completed" | "failed" | "killed" | "done"))
    }
}

fn when(job: &Value) -> Option<String> {
    let schedule = job.get("schedule").unwrap_or(job);
    let at = schedule["at"].as_str().map(|at| format!("at {at}"));
    let repeating = || schedule["expr"].as_str().or(schedule["cron"].as_str()).or(schedule.as_str());
    let every = || Some(format!("every {} minutes", schedule["everyMs"].as_f64()? / 60_000.0));
    at.or_else(|| repeating().map(|expression| format!("on `{expression}`"))).or_else(every).map(|it| one_line(&it, 60))
}

/// Returns whether `id` occurs in `text` as a whole word.
fn names(text: &str, id: &str) -> bool {
    let is_edge = |c: Option<char>| c.is_none_or(|c| !c.is_alphanumeric());
    text.match_indices(id)
        .any(|(at, _)| is_edge(text[..at].chars().next_back()) && is_edge(text[at + id.len()..].chars().next()))
}
