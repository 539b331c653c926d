//! A plugin that is ready to be called, be it a component or a script.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use recap_core::FallbackKind;
use recap_core::compaction::SummaryRequest;
use recap_core::conversation::Message;
use recap_core::planning::{Outline, Plan, Situation};
use recap_core::text::printable_line;

use super::bindings::{planner, provider};
use super::call::{Call, Run};
use super::channel::ConversationView;
use super::component::{Component, has};
use super::engine::Sandbox;
use super::export::Export;
use super::exports::hooks::Hook;
use super::exports::metadata::{Describe, Metadata};
use super::manifest::Manifest;
use super::script::{Script, Sources};
use super::{Capabilities, Code, CodeKind, Failure, settings};
use crate::manifest::grant_names;
use crate::threads::blocking;
use crate::{CallConfig, Limits};

/// The time limit of a hook or a planner. It is short because a user is waiting, and neither has anything slow to do.
const QUICK_CALL_TIME: Duration = Duration::from_secs(2);
/// How long a planner is left out after it has run past a limit, so that not every request waits for it.
const PLANNER_PAUSE: Duration = Duration::from_mins(10);

pub struct Plugin {
    pub id: String,
    pub sha256: String,
    pub is_provider: bool,
    pub is_planner: bool,
    pub has_hooks: bool,
    /// The label and version that a provider or a planner declares.
    pub info: Option<(String, String)>,
    pub manifest: Manifest,
    sandbox: &'static Sandbox,
    program: Program,
    /// The last settings that fitted the manifest's schema.
    valid_settings: Mutex<Option<String>>,
    /// When `plan` last ran past a limit, and which.
    last_overrun: Mutex<Option<(Instant, Failure)>>,
}

enum Program {
    Component(Box<Component>),
    Script(Script),
}

impl Program {
    async fn call<E: Export>(&self, call: Call<'_>, export: E) -> Run<E::Output> {
        match self {
            Self::Component(component) => component.call(call, export).await,
            Self::Script(script) => script.call(call, export).await,
        }
    }
}

impl Plugin {
    pub async fn load(id: &str, code: &Code, limits: Limits) -> Result<Self, Failure> {
        let call = Call::bare(blocking(Sandbox::get).await?, id, limits);
        let program = match code.kind() {
            CodeKind::Component => Program::Component(Box::new(Component::compile(call, code).await?)),
            CodeKind::Script(language) => {
                Program::Script(Script::new(call, Sources::new(id, language, code.bytes())?).await?)
            }
        };
        let Metadata { is_provider, is_planner, has_hooks, info, manifest } =
            program.call(call, Describe).await.outcome?;
        let manifest = manifest.map(|json| Manifest::parse(call.id, &json)).transpose()?.unwrap_or_default();
        let of_script = || [&manifest.label, &manifest.version].map(|text| text.clone().unwrap_or_default()).into();
        let (label, version) = info.unwrap_or_else(of_script);
        Ok(Self {
            id: call.id.into(),
            info: (is_provider || is_planner).then(|| (printable_line(&label, 80), printable_line(&version, 80))),
            sandbox: call.sandbox,
            valid_settings: Mutex::default(),
            last_overrun: Mutex::default(),
            sha256: code.sha256().into(),
            is_provider,
            is_planner,
            has_hooks,
            manifest,
            program,
        })
    }

    pub fn version(&self) -> Option<&str> {
        self.info.as_ref().map(|(_, version)| version.as_str()).filter(|version| !version.is_empty())
    }

    pub fn is_script(&self) -> bool {
        matches!(self.program, Program::Script(_))
    }

    /// Returns a component's imports. The list is empty for a script, which may use them all.
    pub fn imports(&self) -> &[String] {
        match &self.program {
            Program::Component(component) => &component.imports,
            Program::Script(_) => &[],
        }
    }

    /// Returns a component's exports, and none for a script.
    pub fn exports(&self) -> &[String] {
        match &self.program {
            Program::Component(component) => &component.exports,
            Program::Script(_) => &[],
        }
    }

    pub fn needs_llm(&self) -> bool {
        self.manifest.allow.llm || has(self.imports(), "recap:compaction/llm")
    }

    pub fn needs_http(&self) -> bool {
        !self.manifest.allow.http.is_empty() || has(self.imports(), "wasi:http/outgoing-handler")
    }

    /// The grants that its manifest or its imports ask for.
    pub fn needs(&self) -> Vec<&'static str> {
        grant_names(self.needs_llm(), self.needs_http())
    }

    pub async fn check_settings(&self, config: CallConfig<'_>) -> Result<(), Failure> {
        let Some(schema) = &self.manifest.settings else { return Ok(()) };
        if self.valid_settings.lock().as_deref() != Some(config.settings) {
            let call = Call::bare(self.sandbox, &self.id, config.limits);
            settings::check(call, schema.to_string(), config.settings.into()).await?;
            *self.valid_settings.lock() = Some(config.settings.into());
        }
        Ok(())
    }

    /// Succeeds with text that is neither blank nor over the size limit. `messages` are the request's, trimmed to fit.
    pub async fn summarize(
        &self,
        request: SummaryRequest<'_>,
        messages: &[Message],
        config: CallConfig<'_>,
        capabilities: Capabilities<'_>,
    ) -> Run<String> {
        if !self.is_provider {
            let (what, key) = if self.is_planner { ("is a planner", "planner") } else { ("has only hooks", "hooks") };
            return Failure::load(format!("it {what}, so it belongs in recap.{key} and cannot be the provider")).into();
        }
        if let Err(failure) = self.check_settings(config).await {
            return failure.into();
        }
        let SummaryRequest { tail, has_several_people, system_prompt, previous, .. } = request;
        let room_for = &|text: &str| request.room_for(text);
        let view = ConversationView {
            messages: request.messages,
            tail,
            has_several_people,
            system_prompt,
            previous,
            room_for,
        };
        let call =
            Call { capabilities, conversation: Some(&view), ..Call::bare(self.sandbox, &self.id, config.limits) };
        self.program.call(call, provider::Request::new(request, messages, config.settings.into())).await
    }

    pub async fn notify(&self, hook: Hook<'_>, config: CallConfig<'_>) -> Run<()> {
        if !self.has_hooks {
            return Failure::load("it exports no hooks").into();
        }
        if let Err(failure) = self.check_settings(config).await {
            return failure.into();
        }
        self.program.call(self.quick_call(config), hook.event(config.settings.into())).await
    }

    pub async fn plan(
        &self,
        (outline, situation): (&Outline, &Situation),
        keep_recent_tokens: Option<usize>,
        config: CallConfig<'_>,
    ) -> Run<Plan> {
        if !self.is_planner {
            return Failure::load("it exports no `plan`, so it cannot be the planner").into();
        }
        if let Some((_, overrun)) = self.last_overrun.lock().clone().filter(|(at, _)| at.elapsed() < PLANNER_PAUSE) {
            return overrun.into();
        }
        if let Err(failure) = self.check_settings(config).await {
            return failure.into();
        }
        let request = planner::PlanRequest::new(outline, situation, keep_recent_tokens, config.settings.into());
        let mut run = self.program.call(self.quick_call(config), request).await;
        if let Err(failure) = &mut run.outcome
            && matches!(failure.kind, FallbackKind::Timeout | FallbackKind::Memory)
            && !failure.is_busy
        {
            if failure.kind == FallbackKind::Timeout && config.limits.time >= QUICK_CALL_TIME {
                failure.message = format!("it ran past a planner's time limit of {QUICK_CALL_TIME:?}");
            }
            failure.message += &format!(", and is left out for {} minutes", PLANNER_PAUSE.as_secs() / 60);
            *self.last_overrun.lock() = Some((Instant::now(), failure.clone()));
        }
        run
    }

    fn quick_call(&self, config: CallConfig) -> Call<'_> {
        Call::bare(self.sandbox, &self.id, Limits { time: config.limits.time.min(QUICK_CALL_TIME), ..config.limits })
    }
}
