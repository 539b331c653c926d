//! The grants of a provider that another one calls: those that both have, on the caller's keys and allowances.

use futures_util::future::BoxFuture;
use recap_sandbox::{
    Capabilities, CapabilityError, Completions, HttpRequest, HttpResponse, Plugin, Prompt, RequestedHttpGrant, Requests,
};

use super::llm::check_allowed;
use super::{grant_for, has_grant, how_to_grant};
use crate::config::{PluginConfig, PluginsConfig};
use crate::os::http_url;

pub struct InnerGrants<'a> {
    id: String,
    config: &'a PluginConfig,
    callers: Capabilities<'a>,
    may_call_model: bool,
}

impl<'a> InnerGrants<'a> {
    /// Fails if `inner` has or asks for a grant that `caller` lacks. A stub for the model needs no grant.
    pub fn new(
        inner: &Plugin,
        caller: &str,
        plugins: &'a PluginsConfig,
        callers: Capabilities<'a>,
        has_stub_model: bool,
    ) -> Result<Self, String> {
        let (id, config, of_caller) = (&inner.id, plugins.get(&inner.id), plugins.get(caller));
        let lacks_llm = (config.allow_llm || inner.needs_llm()) && !of_caller.allow_llm && !has_stub_model;
        let granted = config.allow_http.iter().map(|granted| RequestedHttpGrant {
            url: granted.url.clone(),
            headers: granted.headers.iter().map(|(name, _)| name.clone()).collect(),
        });
        let requested = inner.manifest.allow.http.iter().filter(|it| grant_for(&it.url, config).is_none()).cloned();
        let lacking = Vec::from_iter(granted.chain(requested).filter(|it| !has_grant(it, of_caller)));
        if lacks_llm || !lacking.is_empty() {
            let (grant, fix) = (if lacks_llm { "llm" } else { "http" }, how_to_grant(caller, lacks_llm, &lacking));
            return Err(format!("it needs the {grant} grant to call {id}, which uses that. {fix}"));
        }
        Ok(Self { id: id.clone(), config, callers, may_call_model: config.allow_llm || has_stub_model })
    }

    fn model(&self) -> Result<&dyn Completions, CapabilityError> {
        check_allowed(&self.id, self.may_call_model).map(|()| self.callers.llm)
    }
}

impl Completions for InnerGrants<'_> {
    fn max_prompt_tokens(&self) -> BoxFuture<'_, Result<usize, CapabilityError>> {
        Box::pin(async { self.model()?.max_prompt_tokens().await })
    }

    fn complete(&self, prompt: Prompt) -> BoxFuture<'_, Result<String, CapabilityError>> {
        Box::pin(async { self.model()?.complete(prompt).await })
    }
}

impl Requests for InnerGrants<'_> {
    fn send(&self, request: HttpRequest) -> BoxFuture<'_, Result<HttpResponse, CapabilityError>> {
        if http_url(&request.url).is_some_and(|url| grant_for(&url, self.config).is_some()) {
            return self.callers.http.send(request);
        }
        let denial = format!("it needs the http grant. Add the address to recap.plugins.{}.allow.http", self.id);
        Box::pin(async { Err(CapabilityError::Denied(denial)) })
    }
}
