//! An agent that never compacts, with the habits of real ones.

use super::*;

pub struct Agent {
    dialect: &'static str,
    history: Vec<Value>,
    turns: usize,
}

impl Agent {
    pub fn new(dialect: &'static str) -> Self {
        Self { dialect, history: Vec::new(), turns: 0 }
    }

    /// A question, a call, its result and the reply. Turn 3 is marked `@u3`.
    pub fn turn(&mut self, server: &Server) -> [Answered; 2] {
        self.turns += 1;
        self.history.push(json!({ "role": "user", "content": format!("@u{} Look it up.", self.turns) }));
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
            _ => json!({ "role": "tool", "tool_call_id": last["tool_calls"][0]["id"], "content": output }),
        });
        [call, self.send(server)]
    }

    fn send(&mut self, server: &Server) -> Answered {
        let mut items = self.history.clone();
        if self.dialect != "responses" {
            // The last message becomes blocks, to carry the mark for the cache.
            let content = &mut items.last_mut().unwrap()["content"];
            if let Some(text) = content.as_str() {
                *content = json!([{ "type": "text", "text": text }]);
            }
            content[0]["cache_control"] = json!({ "type": "ephemeral" });
        }
        let list = if self.dialect == "responses" { "input" } else { "messages" };
        let body = json!({ "model": "m", "stream": true, "tools": [{ "name": "lookup" }], list: items });
        let answered = post(server, self.dialect, &[], &body);
        assert!(
            answered.status == 200 && !answered.body.contains("\"error\":{"),
            "turn {}: {}",
            self.turns,
            answered.body
        );
        let data = answered.body.lines().filter_map(|line| line.strip_prefix("data: "));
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
            _ => vec![events[0]["choices"][0]["delta"].clone()],
        }
    }
}
