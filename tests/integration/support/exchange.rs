//! A request that lends a model, with the test in the place of the bridge.

use std::net::TcpStream;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use super::*;

/// Dropping it hangs up, as a bridge does when it dies.
pub struct Exchange {
    pub channel: String,
    answer: TcpStream,
}

impl Exchange {
    /// The request's field `agent` is sent as the header that names the caller.
    pub fn begin(server: &Server, route: &str, request: &Value) -> Self {
        static CHANNELS: AtomicUsize = AtomicUsize::new(0);
        let (channel, mut request) = (format!("channel-{}", CHANNELS.fetch_add(1, Relaxed)), request.clone());
        request["agentModel"] = json!({ "channel": channel, "name": "lent/m", "window": 100_000, "maxTokens": 8000 });
        (request["suffix"], request["fallback"]) = (json!({}), false.into());
        let agent = request.as_object_mut().unwrap().remove("agent").unwrap_or("".into());
        let (body, token, agent) = (request.to_string(), &server.token, text(&agent));
        let headers =
            format!("authorization: Bearer {token}\r\nx-recap-agent: {agent}\r\ncontent-length: {}\r\n", body.len());
        Self { answer: server::send(&server.address, &format!("POST /v1/{route}"), &headers, &body), channel }
    }

    pub fn poll(&self, server: &Server, known: &[&Value]) -> Value {
        let known = Vec::from_iter(known.iter().map(|prompt| &prompt["id"]));
        server.post("/v1/prompts", &json!({ "channel": self.channel, "known": known })).1
    }

    /// Waits for a prompt. Returns `None` once the request has its answer.
    pub fn prompt(&self, server: &Server) -> Option<Value> {
        let mut prompt = None;
        wait_until("there is a prompt or an answer", || {
            self.is_answered() || {
                prompt = self.poll(server, &[])["prompts"].get(0).cloned();
                prompt.is_some()
            }
        });
        prompt
    }

    /// Each reply counts 103 tokens. Returns the status.
    pub fn reply(&self, server: &Server, prompt: &Value, text: &str) -> u16 {
        let reply =
            json!({ "channel": self.channel, "id": prompt["id"], "text": text, "inputTokens": 100, "outputTokens": 3 });
        server.post("/v1/replies", &reply).0
    }

    /// Answers each prompt with `text`. Returns the answer to the request, and the number of prompts.
    pub fn finish(self, server: &Server, text: &str) -> (Value, usize) {
        let prompts = std::iter::from_fn(|| self.prompt(server)).inspect(|it| _ = self.reply(server, it, text)).count();
        (self.answer().1, prompts)
    }

    pub fn answer(self) -> (u16, Value) {
        self.answer.set_read_timeout(Some(usual_wait())).unwrap();
        server::json_answer(self.answer)
    }

    fn is_answered(&self) -> bool {
        self.answer.set_read_timeout(Some(Duration::from_millis(20))).unwrap();
        self.answer.peek(&mut [0]).is_ok()
    }
}
