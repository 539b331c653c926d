//! An agent's own model, which its bridge lends for one request. recap sees prompts and replies, and never a login.
//!
//! The request that needs the model stays open as any other does. Beside it, the bridge polls a channel for prompts
//! and posts the replies. A poll says which prompts the bridge has, so one that is lost or repeated does no harm.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use itertools::Itertools;
use parking_lot::Mutex;
use recap_core::conversation::{Identity, checked_id, secrets};
use recap_core::formats::model::{ErrorClass, LlmError, Reply, Request, Stop};
use recap_core::text::printable_line;
use recap_core::{Error, ErrorKind, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep_until, timeout};

use super::http_model::{UNKNOWN_OUTPUT_LIMIT, UNKNOWN_WINDOW};
use super::{Model, catalog};
use crate::config::MIN_WINDOW;

/// A poll may arrive before its request, or at another replica. After this wait the bridge simply asks again.
const OPENING_TIME: Duration = Duration::from_millis(250);
const POLL_TIME: Duration = Duration::from_secs(10);
/// A bridge that has not polled for this long is frozen, or reaches another server by now.
const MAX_SILENCE: Duration = Duration::from_secs(30);

/// The model that a caller lends.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentModel {
    /// A random id that the caller chooses for this request, and names in its polls and replies.
    channel: String,
    /// The model's name, as `provider/model-id`.
    name: String,
    /// Its window in tokens. By default the catalog's.
    window: Option<u32>,
    /// The most tokens that a reply can have. By default the catalog's.
    max_tokens: Option<u32>,
}

/// A caller's question for the prompts that its model is to answer.
#[derive(Deserialize, JsonSchema)]
pub struct Poll {
    channel: String,
    /// The ids of the prompts that the caller has been given, and that were not yet called finished.
    #[serde(default)]
    known: Vec<u64>,
}

/// What has changed on a channel. Both lists are empty if nothing did for some seconds.
#[derive(Default, Serialize, JsonSchema)]
pub struct Polled {
    prompts: Vec<ModelPrompt>,
    /// The known prompts that are answered or no longer wanted.
    finished: Vec<u64>,
}

#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ModelPrompt {
    id: u64,
    system: String,
    user: String,
    max_tokens: usize,
}

/// The model's answer to a prompt, or its failure.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModelReply {
    channel: String,
    id: u64,
    #[serde(default)]
    text: String,
    /// Whether the text ended at a limit. By default that is told from `outputTokens`.
    is_cut_short: Option<bool>,
    /// The tokens of the prompt, cached ones included.
    input_tokens: Option<u32>,
    output_tokens: Option<u32>,
    /// Why there is no answer.
    error: Option<String>,
    /// The status with which the model service refused.
    status: Option<u16>,
    /// Whether the agent itself refused, so that trying again is of no use.
    #[serde(default)]
    is_final: bool,
}

/// The channels of the requests that are under way.
#[derive(Default)]
pub struct Channels(watch::Sender<HashMap<ChannelId, Arc<LentModel>>>);

/// The name of the token that a channel was opened with, which alone reaches it, and its id.
type ChannelId = (Option<String>, String);

/// Dropping it closes the channel, which fails every request to its model.
pub struct OpenChannel {
    channels: Arc<Channels>,
    id: ChannelId,
    pub model: Arc<LentModel>,
}

pub struct LentModel {
    name: String,
    window: usize,
    max_output_tokens: usize,
    queue: watch::Sender<Queue>,
    last_poll: Mutex<Instant>,
}

#[derive(Default)]
struct Queue {
    waiting: BTreeMap<u64, (ModelPrompt, oneshot::Sender<ModelReply>)>,
    last_id: u64,
    is_closed: bool,
}

impl Channels {
    pub fn open(self: &Arc<Self>, sender: &Identity, lent: AgentModel) -> Result<OpenChannel> {
        let model = Arc::new(LentModel::new(&lent));
        let mut id = checked_id("agentModel.channel", Some(lent.channel))?.map(|id| (sender.caller.clone(), id));
        self.0.send_modify(|open| {
            id.take_if(|id| open.contains_key(id));
            open.extend(id.clone().map(|id| (id, model.clone())));
        });
        let id = id.ok_or_else(|| Error::input("agentModel.channel is empty or in use. Send a new random id"))?;
        Ok(OpenChannel { channels: self.clone(), id, model })
    }

    /// Waits until the prompts differ from those that the caller knows. Returns `None` if the channel is not open here.
    pub async fn poll(&self, sender: Identity, Poll { channel, known }: Poll) -> Option<Polled> {
        let model = self.find(&(sender.caller, channel)).await?;
        *model.last_poll.lock() = Instant::now();
        let (mut queue, known) = (model.queue.subscribe(), Vec::from_iter(known.into_iter().sorted().dedup()));
        let has_news = |queue: &Queue| queue.is_closed || !queue.waiting.keys().eq(&known);
        let Ok(Ok(queue)) = timeout(POLL_TIME, queue.wait_for(has_news)).await else { return Some(Polled::default()) };
        let prompts = queue.waiting.values().map(|(prompt, _)| prompt);
        Some(Polled {
            prompts: prompts.filter(|prompt| known.binary_search(&prompt.id).is_err()).cloned().collect(),
            finished: known.iter().copied().filter(|id| !queue.waiting.contains_key(id)).collect(),
        })
    }

    /// Returns the id of the prompt. A reply that nobody waits for any more is dropped.
    pub async fn reply(&self, sender: Identity, reply: ModelReply) -> Result<u64> {
        let id = reply.id;
        let unknown = || Error::new(ErrorKind::NotFound, "no request on this server has that channel");
        self.find(&(sender.caller, reply.channel.clone())).await.ok_or_else(unknown)?.queue.send_modify(|queue| {
            if let Some((_, waiter)) = queue.waiting.remove(&id) {
                _ = waiter.send(reply);
            }
        });
        Ok(id)
    }

    async fn find(&self, id: &ChannelId) -> Option<Arc<LentModel>> {
        let mut open = self.0.subscribe();
        timeout(OPENING_TIME, open.wait_for(|open| open.contains_key(id))).await.ok()?.ok()?.get(id).cloned()
    }
}

impl Drop for OpenChannel {
    fn drop(&mut self) {
        self.channels.0.send_modify(|open| _ = open.remove(&self.id));
        self.model.queue.send_replace(Queue { is_closed: true, ..Queue::default() });
    }
}

impl LentModel {
    fn new(lent: &AgentModel) -> Self {
        let (service, id) = lent.name.split_once('/').unwrap_or(("", &lent.name));
        let (window, output) = catalog::limits(service, id).unwrap_or((UNKNOWN_WINDOW, UNKNOWN_OUTPUT_LIMIT));
        let stated = |tokens: Option<u32>, least| tokens.filter(|&tokens| tokens >= least).map(|it| it as usize);
        Self {
            name: printable_line(&lent.name, 100),
            window: stated(lent.window, MIN_WINDOW).unwrap_or(window),
            max_output_tokens: stated(lent.max_tokens, 1).unwrap_or(output),
            queue: watch::Sender::default(),
            last_poll: Instant::now().into(),
        }
    }

    async fn ask(&self, request: Request<'_>) -> Result<Reply, LlmError> {
        let user = request.messages.iter().map(|message| &message.text).join("\n\n");
        let (mut id, (waiter, reply)) = (0, oneshot::channel());
        self.queue.send_modify(|queue| {
            queue.last_id += 1;
            id = queue.last_id;
            let prompt = ModelPrompt { id, system: request.system.into(), user, max_tokens: request.max_tokens };
            queue.waiting.extend((!queue.is_closed).then_some((id, (prompt, waiter))));
        });
        let _withdrawal = Withdrawal(self, id);
        let silent = || format!("the agent has not asked for prompts for {MAX_SILENCE:?}. It must poll this server");
        tokio::select! {
            biased;
            reply = reply => reply.map_err(|_| LlmError::permanent("the agent hung up"))?.read(request.max_tokens),
            () = self.silence() => Err(LlmError::permanent(silent())),
        }
    }

    async fn silence(&self) {
        let limit = || *self.last_poll.lock() + MAX_SILENCE;
        while Instant::now() < limit() {
            sleep_until(limit()).await;
        }
    }
}

/// Takes a prompt back when its caller is cancelled, so that the bridge stops the model.
struct Withdrawal<'a>(&'a LentModel, u64);

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        self.0.queue.send_if_modified(|queue| queue.waiting.remove(&self.1).is_some());
    }
}

impl Model for LentModel {
    fn name(&self) -> &str {
        &self.name
    }

    fn window(&self) -> usize {
        self.window
    }

    fn max_output_tokens(&self) -> usize {
        self.max_output_tokens
    }

    fn api(&self) -> &str {
        "bridge"
    }

    fn default_concurrency(&self) -> usize {
        4
    }

    fn unusable_because(&self) -> Option<&LlmError> {
        None
    }

    fn send<'a>(
        &'a self,
        request: Request<'a>,
        _: &'a mut (dyn FnMut(&str) + Send),
    ) -> BoxFuture<'a, Result<Reply, LlmError>> {
        Box::pin(self.ask(request))
    }
}

impl ModelReply {
    fn read(self, max_tokens: usize) -> Result<Reply, LlmError> {
        if let Some(mut error) = self.error {
            let class = match LlmError::from_server(self.status, &error).class {
                class if self.is_final && class != ErrorClass::Overflow => ErrorClass::Permanent,
                class => class,
            };
            secrets::mask(&mut error);
            return Err(LlmError::new(class, format!("the agent's call failed ({})", printable_line(&error, 500))));
        }
        // Agents report zero where the service reported nothing.
        let [input_tokens, output_tokens] =
            [self.input_tokens, self.output_tokens].map(|tokens| tokens.filter(|&it| it > 0).map(|it| it as usize));
        let is_cut_short = self.is_cut_short.or(output_tokens.map(|tokens| tokens >= max_tokens));
        let unknown =
            || LlmError::permanent("the reply has neither an ending nor a token count, so it may not be whole");
        let stop = if is_cut_short.ok_or_else(unknown)? { Stop::Length } else { Stop::Finished };
        Ok(Reply { text: self.text, stop: Some(stop), input_tokens, output_tokens, ..Reply::default() })
    }
}

#[cfg(test)]
mod tests {
    use recap_core::conversation::{Message, Role};
    use serde_json::{Value, from_value, json};

    use super::*;

    fn open(channels: &Arc<Channels>, id: &str) -> Result<OpenChannel> {
        channels.open(&Identity::default(), from_value(json!({ "channel": id, "name": "test/m" })).unwrap())
    }

    async fn poll(channels: &Channels, known: &[u64]) -> Value {
        json!(channels.poll(Identity::default(), Poll { channel: "one".into(), known: known.into() }).await)
    }

    async fn ask(model: Arc<LentModel>) -> Result<String, String> {
        let request = Request { system: "", messages: &[Message::new(Role::User, "Hi.")], tools: &[], max_tokens: 50 };
        model.ask(request).await.map(|reply| reply.text).map_err(|error| error.message)
    }

    #[test]
    fn a_reply_counts_only_if_it_is_known_to_be_whole() {
        use ErrorClass::{Overflow, Permanent, RateLimited, Transient};
        let cases = [
            (json!({ "isCutShort": false }), Ok(Stop::Finished)),
            (json!({ "isCutShort": false, "outputTokens": 60 }), Ok(Stop::Finished)),
            (json!({ "isCutShort": true, "outputTokens": 3 }), Ok(Stop::Length)),
            (json!({ "outputTokens": 49 }), Ok(Stop::Finished)),
            (json!({ "outputTokens": 50 }), Ok(Stop::Length)),
            (json!({ "outputTokens": 0 }), Err(Permanent)),
            (json!({ "error": "socket closed", "isCutShort": false }), Err(Transient)),
            (json!({ "error": "rate_limit", "status": 429 }), Err(RateLimited)),
            (json!({ "error": "authentication_failed", "status": 401 }), Err(Permanent)),
            (json!({ "error": "not allowed", "isFinal": true }), Err(Permanent)),
            (json!({ "error": "prompt is too long", "isFinal": true }), Err(Overflow)),
        ];
        for (mut reply, expected) in cases {
            (reply["channel"], reply["id"], reply["text"]) = ("one".into(), 1.into(), "Half a".into());
            let read = from_value::<ModelReply>(reply.clone()).unwrap().read(50);
            assert_eq!(read.map(|it| it.stop.unwrap()).map_err(|it| it.class), expected, "{reply}");
        }
    }

    #[test]
    fn a_channel_belongs_to_one_request_at_a_time() {
        let channels = Arc::default();
        let first = open(&channels, "one").unwrap();
        assert!(open(&channels, "one").is_err() && open(&channels, " ").is_err());
        assert!(Arc::ptr_eq(&channels.0.borrow()[&(None, "one".into())], &first.model));
        drop(first);
        assert!(open(&channels, "one").is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn another_token_cannot_reach_a_channel() {
        let channels = Arc::default();
        let channel = open(&channels, "one").unwrap();
        let asking = tokio::spawn(ask(channel.model.clone()));
        let other = || Identity { caller: Some("other".into()), ..Identity::default() };
        assert!(channels.poll(other(), Poll { channel: "one".into(), known: Vec::new() }).await.is_none());
        let reply = from_value(json!({ "channel": "one", "id": 1, "text": "Forged.", "isCutShort": false })).unwrap();
        assert!(channels.reply(other(), reply).await.is_err() && !asking.is_finished());
    }

    #[tokio::test(start_paused = true)]
    async fn a_prompt_is_offered_until_it_is_known_and_taken_back_when_it_is_cancelled() {
        let channels = Arc::default();
        let channel = open(&channels, "one").unwrap();
        let asking = tokio::spawn(ask(channel.model.clone()));
        let offered = json!({ "prompts": [{ "id": 1, "system": "", "user": "Hi.", "maxTokens": 50 }], "finished": [] });
        assert_eq!([poll(&channels, &[]).await, poll(&channels, &[]).await], [offered.clone(), offered]);
        assert_eq!(poll(&channels, &[1]).await, json!({ "prompts": [], "finished": [] }));
        asking.abort();
        assert_eq!(poll(&channels, &[1]).await, json!({ "prompts": [], "finished": [1] }));
    }

    #[tokio::test(start_paused = true)]
    async fn a_model_may_take_minutes_while_its_bridge_polls_and_no_longer() {
        let channels = Arc::default();
        let channel = open(&channels, "one").unwrap();
        let asking = tokio::spawn(ask(channel.model.clone()));
        for _ in 0..20 {
            poll(&channels, &[1]).await;
        }
        assert!(!asking.is_finished());
        assert!(asking.await.unwrap().unwrap_err().contains("has not asked for prompts"));
        let model = channel.model.clone();
        drop(channel);
        assert_eq!(ask(model).await, Err("the agent hung up".into()));
    }
}
