//! An agent that never compacts, with the habits of real ones.

use super::*;

pub struct Agent {
    dialect: &'static str,
    /// The catalog does not know it, and its name is one of Claude's.
    pub model: &'static str,
    pub headers: Vec<(&'static str, String)>,
    history: Vec<Value>,
    turns: usize,
}

impl Agent {
    pub fn new(dialect: &'static str) -> Self {
        Self { dialect, model: "fable", headers: Vec::new(), history: Vec::new(), turns: 0 }
    }

    /// A question, a call, its result and the reply. Turn 3 is marked `@u3`.
    pub fn turn(&mut self, server: &Server) -> [Answered; 2] {
        self.turns += 1;
        let question = format!("@u{} Look it up.", self.turns);
        self.history.push(match self.dialect {
            GEMINI => json!({ "role": "user", "parts": [{ "text": question }] }),
            _ => json!({ "role": "user", "content": question }),
        });
        if self.dialect == "messages" && self.turns.is_multiple_of(10) {
            self.history.push(json!({ "role": "system", "content": format!("@s{} Mind the time.", self.turns) }));
        }
        let call = self.send(server);
        let (last, output) = (self.history.last().unwrap(), filler(400));
        self.history.push(match self.dialect {
            "responses" => json!({ "type": "function_call_output", "call_id": last["call_id"], "output": output }),
            "messages" => {
                let result =
                    json!({ "type": "tool_result", "tool_use_id": last["content"][2]["id"], "content": output });
                json!({ "role": "user", "content": [result] })
            }
            GEMINI => json!({ "role": "user", "parts": [{ "functionResponse": { "name": "lookup", "response": { "output": output } } }] }),
            OLLAMA => json!({ "role": "tool", "tool_name": "lookup", "content": output }),
            _ => json!({ "role": "tool", "tool_call_id": last["tool_calls"][0]["id"], "content": output }),
        });
        [call, self.send(server)]
    }

    fn send(&mut self, server: &Server) -> Answered {
        let mut items = self.history.clone();
        if ["messages", CHAT].contains(&self.dialect) {
            // The last message becomes blocks, to carry the mark for the cache.
            let content = &mut items.last_mut().unwrap()["content"];
            if let Some(text) = content.as_str() {
                *content = json!([{ "type": "text", "text": text }]);
            }
            content[0]["cache_control"] = json!({ "type": "ephemeral" });
        }

        let body = json!({ "model": self.model, "stream": true, "tools": [{ "name": "lookup" }], list_of(self.dialect): items });
        let headers = Vec::from_iter(self.headers.iter().map(|(name, value)| (*name, value.as_str())));
        let answered = post(server, self.dialect, &headers, &body);
        assert!(
            answered.status == 200 && !answered.body.contains("\"error\":{"),
            "turn {}: {}",
            self.turns,
            answered.body
        );
        let data = answered
            .body
            .lines()
            .filter_map(|line| line.strip_prefix("data: ").or((self.dialect == OLLAMA).then_some(line)));
        self.history.extend(self.reply_in(data.map(|event| serde_json::from_str(event).unwrap()).collect()));
        answered
    }

    fn reply_in(&self, events: Vec<Value>) -> Vec<Value> {
        match self.dialect {
            "responses" => events.iter().filter_map(|event| event.get("item")).cloned().collect(),
            "messages" => {
                let block = |events: &[Value]| {
                    let mut block = events[0]["content_block"].clone();
                    for field in ["text", "signature"].into_iter().filter(|field| events[1]["delta"][field].is_string())
                    {
                        block[field] = events[1]["delta"][field].clone();
                    }
                    block
                };
                vec![
                    json!({ "role": "assistant", "content": Vec::from_iter(events[1..events.len() - 2].chunks(3).map(block)) }),
                ]
            }
            GEMINI => events.iter().map(|event| event["candidates"][0]["content"].clone()).collect(),
            OLLAMA => vec![events[0]["message"].clone()],
            _ => vec![events[0]["choices"][0]["delta"].clone()],
        }
    }
}
