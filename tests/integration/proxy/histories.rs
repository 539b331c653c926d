//! Conversations drawn at random, in each format and with all that its service allows.

use fastrand::Rng;

use super::*;

pub const VERCEL: &str = "vercel";

pub struct History {
    pub dialect: &'static str,
    pub items: Vec<Value>,
    pub random: Rng,
    /// The count of ids and texts so far, which keeps each apart from all others.
    count: usize,
}

impl History {
    pub fn new(dialect: &'static str, seed: u64) -> Self {
        let mut history =
            Self { dialect, items: Vec::new(), random: Rng::with_seed(seed), count: 1000 * seed as usize };
        if [CHAT, OLLAMA, VERCEL].contains(&dialect) && history.random.bool() {
            history.items.push(json!({ "role": "system", "content": "Be good." }));
        }
        history
    }

    pub fn request(&self) -> Value {
        let deferred =
            ["messages", "responses"].contains(&self.dialect).then(|| json!({ "name": "rare", "defer_loading": true }));
        let tools = Vec::from_iter([json!({ "name": "f" })].into_iter().chain(deferred));
        json!({ "model": "claude-opus-5-1", "tools": tools, list_of(self.dialect): self.items })
    }

    fn id(&mut self) -> String {
        self.count += 1;
        format!("id{}", self.count)
    }

    fn text(&mut self) -> String {
        // A text is seldom too large for any tail.
        let tokens = if self.random.u8(..12) == 0 { 1700 } else { self.random.usize(20..300) };
        format!("{} {}", self.id(), filler(tokens))
    }

    fn one_in(&mut self, times: u8) -> bool {
        self.random.u8(..times) == 0
    }

    pub fn add_question(&mut self) {
        let (text, has_image) = (self.text(), self.one_in(8));
        let (dialect, note) = (self.dialect, json!({ "role": "system", "content": self.id() }));
        if [CHAT, "responses", OLLAMA].contains(&dialect) && self.one_in(5) {
            self.items.push(note.clone());
        }
        self.items.push(match (dialect, has_image) {
            (GEMINI, false) => json!({ "role": "user", "parts": [{ "text": text }] }),
            (GEMINI, true) => json!({ "role": "user", "parts": [{ "inlineData": { "mimeType": "image/png", "data": "AAAA" } }, { "text": text }] }),
            (_, false) => json!({ "role": "user", "content": text }),
            (OLLAMA, true) => json!({ "role": "user", "content": text, "images": ["AAAA"] }),
            (CHAT, true) => json!({ "role": "user", "content": [{ "type": "image_url" }, { "type": "text", "text": text }] }),
            ("responses", true) => json!({ "role": "user", "content": [{ "type": "input_image" }, { "type": "input_text", "text": text }] }),
            (_, true) => json!({ "role": "user", "content": [{ "type": "image" }, { "type": "text", "text": text }] }),
        });
        if dialect == "messages" && self.one_in(3) {
            let lasting = if self.random.bool() { "never" } else { "next_user_message" };
            self.items.push(json!({ "role": "system", "content": note["content"], "clear_at": lasting }));
        }
    }

    /// Adds a reply, whose thinking gets `signature`, and the results of any calls. Returns whether it made calls.
    pub fn add_reply(&mut self, signature: &str) -> bool {
        let ids = Vec::from_iter((0..self.random.usize(..3)).map(|_| self.id()));
        let (text, outputs) = (self.text(), Vec::from_iter(ids.iter().map(|id| (id, self.text()))));
        let each =
            |item: &dyn Fn(&str, &str) -> Value| Vec::from_iter(outputs.iter().map(|(id, output)| item(id, output)));
        match self.dialect {
            "messages" => return self.add_anthropic_reply(signature, text, &outputs),
            "responses" => return self.add_responses_reply(text, &outputs),
            GEMINI => {
                let mut calls = each(&|id, _| json!({ "functionCall": { "name": "f", "args": { "n": id } } }));
                calls.iter_mut().take(1).for_each(|first| first["thoughtSignature"] = signature.into());
                let parts = [vec![json!({ "text": "Hm.", "thought": true }), json!({ "text": text })], calls].concat();
                let chunks =
                    if self.random.bool() { vec![&parts[..]] } else { vec![&parts[..1], &parts[1..2], &parts[2..]] };
                self.items.extend(
                    chunks.iter().filter(|it| !it.is_empty()).map(|parts| json!({ "role": "model", "parts": parts })),
                );
                let results =
                    each(&|_, output| json!({ "functionResponse": { "name": "f", "response": { "output": output } } }));
                self.items.extend((!ids.is_empty()).then(|| json!({ "role": "user", "parts": results })));
            }
            OLLAMA => {
                let calls = each(&|id, _| json!({ "function": { "name": "f", "arguments": { "n": id } } }));
                self.items
                    .push(json!({ "role": "assistant", "content": text, "thinking": "Hm.", "tool_calls": calls }));
                self.items.extend(each(&|_, output| json!({ "role": "tool", "tool_name": "f", "content": output })));
            }
            VERCEL => {
                let calls =
                    each(&|id, _| json!({ "type": "tool-call", "toolCallId": id, "toolName": "f", "input": {} }));
                let content = [
                    vec![json!({ "type": "reasoning", "text": "Hm." }), json!({ "type": "text", "text": text })],
                    calls,
                ];
                self.items.push(json!({ "role": "assistant", "content": content.concat() }));
                let results = each(&|id, output| json!({ "type": "tool-result", "toolCallId": id, "result": output }));
                self.items.extend((!ids.is_empty()).then(|| json!({ "role": "tool", "content": results })));
            }
            _ => {
                let calls = each(
                    &|id, _| json!({ "id": id, "type": "function", "function": { "name": "f", "arguments": "{}" } }),
                );
                let mut reply = json!({ "role": "assistant", "content": text, "tool_calls": calls });
                match self.random.u8(..3) {
                    0 => {
                        reply["thinking_blocks"] =
                            json!([{ "type": "thinking", "thinking": "Hm.", "signature": signature }])
                    }
                    1 => {
                        reply["reasoning_details"] = json!([{ "type": "reasoning.text", "format": "anthropic-claude-v1", "signature": signature }])
                    }
                    _ => {}
                }
                self.items.push(reply);
                self.items.extend(each(&|id, output| json!({ "role": "tool", "tool_call_id": id, "content": output })));
            }
        }
        !ids.is_empty()
    }

    /// Returns the id of a program of the service's that has started and not yet ended.
    fn running_program(&self) -> Option<String> {
        let parts = self.items.iter().flat_map(|item| item["content"].as_array().into_iter().flatten().chain([item]));
        parts.fold(None, |running, part| match (part["type"].as_str(), part["name"].as_str()) {
            (Some("server_tool_use"), Some("code_execution")) => part["id"].as_str().map(String::from),
            (Some("program"), _) => part["call_id"].as_str().map(String::from),
            (Some("code_execution_tool_result" | "program_output"), _) => None,
            _ => running,
        })
    }

    /// Returns the deferred tool if it has been loaded, and else the other.
    fn tool(&self) -> &'static str {
        let loads =
            |item: &Value| ["tool_reference", "tool_search_output"].iter().any(|kind| item.to_string().contains(kind));
        if self.items.iter().any(loads) { "rare" } else { "f" }
    }

    fn add_anthropic_reply(&mut self, signature: &str, text: String, outputs: &[(&String, String)]) -> bool {
        let (mut program, tool, id) = (self.running_program(), self.tool(), self.id());
        let thinking = json!({ "type": "thinking", "thinking": "Hm.", "signature": signature });
        let mut content = Vec::from_iter(self.random.bool().then(|| thinking.clone()));
        let found = json!([{ "type": "tool_reference", "tool_name": "rare" }]);
        let server_call = |name: &str| json!({ "type": "server_tool_use", "id": id, "name": name, "input": {} });
        let server_result =
            |kind: &str, id: &str, content: Value| json!({ "type": kind, "tool_use_id": id, "content": content });
        match (self.random.u8(..10), &program) {
            (_, Some(id)) if outputs.is_empty() => {
                content.push(server_result("code_execution_tool_result", id, json!({})))
            }
            (_, Some(_)) => {}
            (0 | 1, _) if !outputs.is_empty() => {
                content.push(server_call("code_execution"));
                program = Some(id.clone());
            }
            (2, _) => {
                content.extend([server_call("web_search"), server_result("web_search_tool_result", &id, json!([]))])
            }
            (3, _) => content.extend([
                server_call("tool_search_tool_regex"),
                server_result("tool_search_tool_result", &id, json!({ "tool_references": found })),
            ]),
            (4, _) if self.one_in(3) => {
                let changes =
                    Vec::from_iter((tool == "rare").then(
                        || json!({ "type": "tool_addition", "tool": { "type": "tool_reference", "name": tool } }),
                    ));
                content = vec![json!({ "type": "compaction", "content": "All went well.", "tool_changes": changes })];
            }
            (5, _) if outputs.is_empty() => {
                self.items.push(json!({ "role": "assistant", "content": [thinking] }));
                return false;
            }
            _ => {}
        }
        content.push(json!({ "type": "text", "text": text }));
        let caller = program.map(|id| json!({ "type": "code_execution_20250825", "tool_id": id }));
        content.extend(
            outputs
                .iter()
                .map(|(id, _)| json!({ "type": "tool_use", "id": id, "name": tool, "input": {}, "caller": caller })),
        );
        self.items.push(json!({ "role": "assistant", "content": content }));
        let searches = self.one_in(8);
        let result = |(id, output): &(&String, String)| json!({ "type": "tool_result", "tool_use_id": id, "content": if searches { found.clone() } else { json!(output) } });
        self.items.extend(
            (!outputs.is_empty())
                .then(|| json!({ "role": "user", "content": Vec::from_iter(outputs.iter().map(result)) })),
        );
        !outputs.is_empty()
    }

    fn add_responses_reply(&mut self, text: String, outputs: &[(&String, String)]) -> bool {
        let (mut program, tool, id) = (self.running_program(), self.tool(), self.id());
        let reasoning = json!({ "type": "reasoning", "summary": [], "encrypted_content": "sealed" });
        let mut output = Vec::from_iter(self.random.bool().then_some(reasoning));
        match (self.random.u8(..8), &program) {
            (_, Some(id)) if outputs.is_empty() => output = vec![json!({ "type": "program_output", "call_id": id, "result": "" })],
            (_, Some(_)) => {}
            (0 | 1, _) if !outputs.is_empty() => {
                output.push(json!({ "type": "program", "call_id": id, "code": "run()" }));
                program = Some(id);
            }
            (2, _) => output.push(json!({ "type": "web_search_call", "id": id, "status": "completed" })),
            (3, _) => output.extend([
                json!({ "type": "tool_search_call", "call_id": id, "arguments": {} }),
                json!({ "type": "tool_search_output", "call_id": id, "tools": [{ "name": "rare", "defer_loading": true }] }),
            ]),
            _ => {}
        }
        output.push(json!({ "role": "assistant", "content": [{ "type": "output_text", "text": text }] }));
        let caller = program.map(|id| json!({ "type": "program", "caller_id": id }));
        output.extend(outputs.iter().map(|(id, _)| json!({ "type": "function_call", "call_id": id, "name": tool, "arguments": "{}", "caller": caller })));
        output.extend(
            outputs.iter().map(|(id, text)| json!({ "type": "function_call_output", "call_id": id, "output": text })),
        );
        self.items.extend(output);
        !outputs.is_empty()
    }
}
