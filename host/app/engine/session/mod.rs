//! A live conversation that keeps itself within its model's window.

mod auto;
mod flush;
mod planning;
mod request;
mod workspace;

use std::path::Path;
use std::sync::Arc;

use recap_core::compaction::budget::Budget;
use recap_core::conversation::{Message, Role, ToolCall};
use recap_core::formats::model::{self, ErrorClass, LlmError, Stop, Tool};
use recap_core::formats::pi::messages::{self, Answered};
use recap_core::text::thousands;
use recap_core::{Error, ErrorKind, Result};
use serde_json::Value;

use crate::config::Scope;
use crate::engine::llm::Chain;
use crate::engine::pipeline::{Recap, Report, ReportedUsage, RunOptions, Setup};
use crate::storage::transcript::{SharedTranscript, Transcript};
use auto::Backoff;
use request::Prepared;

/// How many compactions one request may cause by being too large.
const MAX_OVERFLOWS: u32 = 3;

/// A conversation with the configured model, stored in a transcript that it holds locked.
///
/// It compacts when it has to. Dropping one of its futures cancels the reply or the compaction
/// and harms nothing: what was sent stays stored, and an unfinished reply is not.
pub struct Session {
    recap: Recap,
    transcript: SharedTranscript,
    system_prompt: String,
    tools: Vec<Tool>,
    backoff: Backoff,
    planner_backoff: Backoff,
}

/// What the model answered.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Reply {
    /// The reply's text.
    pub text: String,
    /// The tools that it wants run. Answer them with [`Session::send_tool_results`].
    pub tool_calls: Vec<ToolCall>,
    /// Whether the token limit cut the reply short.
    pub cut_short: bool,
}

/// How full a conversation is.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SessionStatus {
    /// The size of the next request in tokens.
    pub tokens: usize,
    /// The model's window in tokens.
    pub window: usize,
    /// How often it was compacted, in this file and its predecessors.
    pub compactions: usize,
}

impl Recap {
    /// Resumes the conversation in the transcript at `path`, or starts one there.
    pub async fn session(&self, path: impl AsRef<Path>) -> Result<Session> {
        let path = path.as_ref();
        let config = self.setup_for(&Scope::OPENCLAW).config.clone();
        if config.models.conversation.is_empty() {
            return Err(Error::config("a conversation needs a model. Set agents.defaults.model, or pass --model"));
        }
        let mut transcript = SharedTranscript::lock_or_start(path, config.lock_timeout).await?;
        transcript.log_warnings().await;
        Ok(Session {
            recap: self.clone(),
            transcript,
            system_prompt: String::new(),
            tools: Vec::new(),
            backoff: Backoff::default(),
            planner_backoff: Backoff::default(),
        })
    }
}

impl Session {
    /// A live conversation counts as OpenClaw's.
    fn setup(&self) -> Arc<Setup> {
        self.recap.setup_for(&Scope::OPENCLAW)
    }

    /// The file that the conversation is in now. Rotation changes it.
    pub fn path(&self) -> &Path {
        self.transcript.path()
    }

    /// Sets the system prompt of every later request. It is not stored.
    pub fn set_system_prompt(&mut self, prompt: impl Into<String>) {
        self.system_prompt = prompt.into();
    }

    /// Sets the tools that the model may call.
    pub fn set_tools(&mut self, tools: Vec<Tool>) {
        self.tools = tools;
    }

    /// Stores the user's message and gets the reply, passing its text to `on_text` as it arrives.
    ///
    /// After an error, sending the same text again retries it without storing it twice.
    pub async fn send(&mut self, text: &str, on_text: impl FnMut(&str) + Send) -> Result<Reply> {
        if recap_core::text::is_blank(text) {
            return Err(Error::input("the message is empty"));
        }
        let (tokens, budget) = (Message::new(Role::User, text).tokens(), self.budget().await);
        if tokens + self.fixed_tokens() + budget.min_reply() > budget.window {
            let (tokens, window) = (thousands(tokens), thousands(budget.window));
            return Err(Error::new(
                ErrorKind::TooLarge,
                format!(
                    "a message of {tokens} tokens can never fit the window of {window}. It was not stored; send less"
                ),
            ));
        }
        self.catch_up().await?;
        let text = text.to_owned();
        let store = move |transcript: &mut Transcript| {
            let last = transcript.context()?.items.last().map(|item| transcript.message(item)).transpose()?;
            match last.is_some_and(|last| last.role == Role::User && last.text == text) {
                true => Ok(()),
                false => transcript.append_messages(vec![messages::user(&text)]),
            }
        };
        self.transcript.with(store).await?;
        self.reply(true, on_text).await
    }

    /// Stores each call's output, `Err` for a tool that failed, and gets the next reply.
    ///
    /// After an error, sending them again retries without storing them twice.
    pub async fn send_tool_results(
        &mut self,
        results: &[(ToolCall, Result<String, String>)],
        on_text: impl FnMut(&str) + Send,
    ) -> Result<Reply> {
        self.catch_up().await?;
        let context = self.transcript.with(|transcript| transcript.context()).await?;
        let mut newest_first = context.items.iter().rev().map(|item| &item.shape);
        let answered: Vec<_> = newest_first.clone().map_while(|shape| shape.answers).collect();
        let asked = newest_first.nth(answered.len()).map_or(&[][..], |shape| &shape.calls);
        let key = |call: &ToolCall| recap_core::conversation::Key::of(&call.id);
        if asked.is_empty() || results.iter().any(|(call, _)| !asked.contains(&key(call))) {
            return Err(Error::input("these results do not answer the tool calls of the last reply"));
        }
        let new = results.iter().filter(|(call, _)| !answered.contains(&key(call)));
        let new = new.map(|(call, output)| messages::tool_result(call, output)).collect();
        self.transcript.with(|transcript| transcript.append_messages(new)).await?;
        self.reply(false, on_text).await
    }

    /// Saves durable notes and compacts now, whatever the thresholds say.
    ///
    /// In a session with tools, a turn that is under way can be carried on afterwards.
    pub async fn compact(&mut self, focus: Option<&str>) -> Result<Report> {
        self.catch_up().await?;
        let budget = self.budget().await;
        self.compact_with(RunOptions { focus: focus.map(Into::into), ..self.request().options }, budget).await
    }

    /// Reports how full the conversation is.
    pub async fn status(&mut self) -> Result<SessionStatus> {
        let budget = self.budget().await;
        let compactions = self.compactions().await?;
        Ok(SessionStatus { tokens: self.prepare(budget).await?.tokens, window: budget.window, compactions })
    }

    pub(crate) fn transcript(&mut self) -> &mut SharedTranscript {
        &mut self.transcript
    }

    async fn compactions(&mut self) -> Result<usize> {
        self.transcript.with(|transcript| Ok(transcript.compactions(&transcript.context()?).count)).await
    }

    async fn budget(&self) -> Budget {
        let setup = self.setup();
        Budget::new(&setup.config.compaction, setup.models.conversation_window().await.tokens)
    }

    async fn catch_up(&mut self) -> Result<()> {
        self.transcript.wait_for_openclaw(self.setup().config.lock_timeout).await?;
        self.transcript.with(Transcript::refresh).await
    }

    async fn reply(&mut self, starts_turn: bool, mut on_text: impl FnMut(&str) + Send) -> Result<Reply> {
        let budget = self.budget().await;
        let unplanned = self.prepare(budget).await?;
        let mut prepared = self.follow_plan(unplanned, budget).await?;
        let mut has_failed = false;
        if starts_turn || self.setup().config.live.checks_mid_turn {
            (prepared, has_failed) = self.make_room(prepared, budget, starts_turn).await?;
        }
        let mut overflows = 0_u32;
        let mut window = budget.window;
        loop {
            // Some servers count the room for the reply against a window that is smaller than configured.
            let reply_tokens = budget.reply_tokens(prepared.tokens).map(|tokens| tokens >> overflows.saturating_sub(1));
            let refusal = match reply_tokens {
                None => {
                    format!(
                        "its {} tokens leave no room for a reply in a window of {}",
                        thousands(prepared.tokens),
                        thousands(budget.window)
                    )
                }
                Some(max_tokens) => match self.ask(&prepared, max_tokens, &mut on_text).await {
                    Ok((reply, message)) => {
                        let store = |transcript: &mut Transcript| {
                            transcript.refresh().and_then(|()| transcript.append_messages(vec![message]))
                        };
                        self.transcript.with(store).await?;
                        return Ok(reply);
                    }
                    Err(error) if error.class == ErrorClass::Overflow => error.message,
                    Err(error) => return Err(error.into()),
                },
            };
            let too_large = |advice: &str| {
                Error::new(ErrorKind::TooLarge, format!("the request does not fit ({refusal}), {advice}"))
            };
            if !self.setup().config.live.auto_compacts {
                return Err(too_large("and agents.defaults.compaction.enabled is false. Compact it yourself"));
            }
            loop {
                if overflows == MAX_OVERFLOWS {
                    return Err(too_large("even after compaction. Send less, or use a larger model"));
                }
                // Whatever the configured window is, the real one is smaller than the request that was refused.
                window = (window >> overflows.min(1)).min(prepared.tokens);
                overflows += 1;
                if self.recover(window, &mut has_failed).await? {
                    break;
                }
            }
            prepared = self.prepare(budget).await?;
        }
    }

    /// Asks the model. Returns the reply, and the transcript message that stores it.
    async fn ask(
        &self,
        prepared: &Prepared,
        max_tokens: usize,
        on_text: &mut (impl FnMut(&str) + Send),
    ) -> Result<(Reply, Value), LlmError> {
        let setup = self.setup();
        let chain = Chain::new(&setup.models, &setup.config.models.conversation);
        let request =
            model::Request { system: &prepared.system, messages: &prepared.messages, tools: &self.tools, max_tokens };
        let mut show = |text: &str| {
            on_text(text);
            true
        };
        let answer = chain.ask(request, &mut show, usable).await?;
        let (model, cut_short) = (chain.model().await?, answer.stop == Some(Stop::Length));
        let answered = Answered {
            api: model.api(),
            model: model.name(),
            input_tokens: answer.input_tokens.unwrap_or(0),
            output_tokens: answer.input_tokens.and(answer.output_tokens).unwrap_or(0),
            cached_tokens: answer.cached_tokens,
            is_cut_short: cut_short,
        };
        if let Some(occasion) = prepared.occasion.as_ref() {
            let [input_tokens, cached_tokens] = [answered.input_tokens, answered.cached_tokens].map(|it| it as u32);
            occasion.measure(&setup.config, ReportedUsage { input_tokens, cached_tokens }).await;
        }
        let message = messages::assistant(&answer.text, &answer.tool_calls, answered);
        Ok((Reply { text: answer.text, tool_calls: answer.tool_calls, cut_short }, message))
    }
}

fn usable(mut answer: model::Reply) -> Result<model::Reply, LlmError> {
    if answer.stop == Some(Stop::Length) {
        // A call whose arguments were cut off must never run.
        answer.tool_calls.retain(|call| serde_json::from_str::<Value>(&call.arguments).is_ok());
    }
    match answer.stop {
        _ if !answer.text.trim().is_empty() || !answer.tool_calls.is_empty() => Ok(answer),
        Some(Stop::Refused) => Err(LlmError::permanent("the model refused to answer")),
        _ => Err(LlmError::transient("the model's answer was empty")),
    }
}
