//! The agent's to-do list, from the tools that keep one.

use serde_json::Value;

use crate::conversation::Message;
use crate::json::{list, string};
use crate::text::{keywords, one_line};

pub const HEADING: &str = "## Plan, as the agent last wrote it";
const STEP_CHARS: usize = 200;
const MAX_STEPS: usize = 200;
/// The states of a step, in the order in which they get room.
const STATES: [&str; 3] = ["in progress", "to do", "done"];
const DOING: usize = 0;
const TO_DO: usize = 1;
const DONE: usize = 2;

struct Step {
    state: usize,
    /// The step's wording. It starts with an id such as `#3 ` if the tool gives one.
    text: String,
}

#[derive(Default)]
pub struct Plan {
    steps: Vec<Step>,
    /// The number of messages that people have sent since the plan last changed.
    messages_since: usize,
}

impl Plan {
    /// Parses the lines that [`Self::lines`] wrote.
    pub fn read(section: &str) -> Self {
        let step = |line: &str| {
            let (state, text) = line.strip_prefix("- [")?.split_once("] ")?;
            Some(Step { state: STATES.iter().position(|known| *known == state)?, text: text.into() })
        };
        Self { steps: section.lines().filter_map(step).collect(), messages_since: 0 }
    }

    /// Most tools give the whole list. Claude Code's task tools add or change one step, or list them all.
    pub fn update(&mut self, arguments: &Value, output: &str) {
        self.messages_since = 0;
        if let Some(whole) = ["todos", "plan"].into_iter().map(|name| &arguments[name]).find(|it| it.is_array()) {
            let step = |item: &Value| Some(Step { state: state(item)?, text: wording(item)? });
            self.steps = list(whole).filter_map(step).take(MAX_STEPS).collect();
        } else if let Some(id) = arguments.get("taskId") {
            let id = format!("#{} ", id.to_string().trim_matches('"'));
            let Some(position) = self.steps.iter().position(|step| step.text.starts_with(&id)) else { return };
            let step = &mut self.steps[position];
            step.text = wording(arguments).map_or(step.text.clone(), |text| id + &text);
            match state(arguments) {
                Some(state) if arguments.get("status").is_some() => step.state = state,
                Some(_) => {}
                None => _ = self.steps.remove(position),
            }
        } else if let Some(text) = wording(arguments) {
            if self.is_done() || self.steps.len() == MAX_STEPS {
                self.steps.retain(|step| step.state != DONE);
            }
            let id = output.split_whitespace().take(3).find(|word| word.starts_with('#') && word.len() < 20);
            let text = id.map_or(text.clone(), |id| format!("{id} {text}"));
            self.steps.extend((self.steps.len() < MAX_STEPS).then_some(Step { state: TO_DO, text }));
        } else {
            output.lines().for_each(|line| _ = self.see_listed(line));
        }
    }

    /// Takes a step's state from a line such as `#6 [completed] Sow`, since a sub-agent may have changed it unseen.
    fn see_listed(&mut self, line: &str) -> Option<()> {
        let (id, rest) = line.split_once('[').filter(|(id, _)| id.starts_with('#'))?;
        let step = self.steps.iter_mut().find(|step| step.text.starts_with(id))?;
        step.state = state_named(rest.split_once(']')?.0)?;
        Some(())
    }

    /// Clears the plan if a person's message cancels the request that the plan was for.
    pub fn hear(&mut self, message: &Message) {
        let is_named = || {
            let said: Vec<_> = keywords(&message.text).collect();
            self.steps.iter().any(|step| keywords(&step.text).any(|word| said.contains(&word)))
        };
        if message.retraction.cancels && (self.messages_since == 0 || is_named()) {
            self.steps.clear();
        }
        self.messages_since += 1;
    }

    fn is_done(&self) -> bool {
        self.steps.iter().all(|step| step.state == DONE)
    }

    pub fn lines(&self) -> Vec<(usize, String)> {
        let line = |step: &Step| (step.state, format!("- [{}] {}", STATES[step.state], step.text));
        self.steps.iter().filter(|_| !self.is_done()).map(line).collect()
    }
}

/// Returns the index of a step's state, or `None` for a step that was dropped.
fn state(item: &Value) -> Option<usize> {
    state_named(string(&item["status"]))
}

fn state_named(status: &str) -> Option<usize> {
    match status {
        "in_progress" => Some(DOING),
        "completed" | "done" => Some(DONE),
        "cancelled" | "deleted" => None,
        _ => Some(TO_DO),
    }
}

fn wording(item: &Value) -> Option<String> {
    ["content", "step", "subject"].into_iter().find_map(|name| item[name].as_str()).map(|it| one_line(it, STEP_CHARS))
}
