//! What model services refuse, each rule with its source. Hosted services were not tried, only read about.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::upstream::{SEALED, items};
use super::*;

pub const GEMINI: &str = "models/m:streamGenerateContent?alt=sse";
pub const OLLAMA: &str = "api/chat";
pub const MOVED_THINKING: &str = "the thinking block is bound to a different conversation";

#[derive(Clone, Copy, Default)]
pub struct Leniency {
    /// Most services take two messages of the user in a row. Mistral's and Gemma's chat templates do not.
    pub takes_any_order: bool,
    pub takes_any_signature: bool,
}

/// Returns the signature of thinking that would follow the request, or why the request is refused.
pub fn check(dialect: &str, request: &Value, leniency: Leniency) -> Result<String, String> {
    let items = in_context(request)?;
    let mut prefix = DefaultHasher::new();
    request["tools"].to_string().hash(&mut prefix);
    let mut walk = Walk { dialect, request, leniency, prefix, open: Vec::new(), last_speaker: "", known: Vec::new() };
    for (place, item) in items.iter().enumerate() {
        let (before, after) = (&items[..place], &items[place + 1..]);
        let checked = walk.pairing(item).and_then(|()| walk.order(item, after)).and_then(|()| walk.tools(item));
        checked
            .and_then(|()| walk.thinking(item, before, after))
            .map_err(|problem| format!("messages.{place}: {problem}"))?;
    }
    // Anthropic's answer, in claude-code issue 24541.
    let images = items.iter().map(|item| item.to_string().matches(r#""type":"image""#).count()).sum::<usize>();
    if images > 100 {
        return Err(format!("Too much media: 0 document pages + {images} images > 100"));
    }
    if walk.open.is_empty() { Ok(walk.prefix.finish().to_string()) } else { Err("the last call has no result".into()) }
}

/// Anthropic drops all that precedes a `compaction` block, and wants a signed one first (its guide to compaction).
pub fn in_context(request: &Value) -> Result<&[Value], String> {
    let items = items(request);
    match items.iter().rposition(|item| blocks(item, "compaction").next().is_some()) {
        Some(start) if start > 0 && items[start]["content"][0]["signature"].is_string() => {
            Err("compaction_block_misplaced".into())
        }
        start => Ok(&items[start.unwrap_or(0)..]),
    }
}

struct Walk<'a> {
    dialect: &'a str,
    request: &'a Value,
    leniency: Leniency,
    prefix: DefaultHasher,
    open: Vec<&'a Value>,
    last_speaker: &'a str,
    /// The ids of the service's own calls, and the names of the tools that were loaded.
    known: Vec<&'a Value>,
}

type Checked = Result<(), &'static str>;

fn refuse_if(is_wrong: bool, problem: &'static str) -> Checked {
    if is_wrong { Err(problem) } else { Ok(()) }
}

impl<'a> Walk<'a> {
    /// Every service wants each call answered at once.
    fn pairing(&mut self, item: &'a Value) -> Checked {
        for id in results_in(item) {
            self.open.remove(self.open.iter().position(|call| *call == id).ok_or("a result has no call")?);
        }
        let continues_reply = role_of(item) == "model" && self.last_speaker == "model";
        refuse_if(
            !self.open.is_empty() && !["", "tool"].contains(&role_of(item)) && !continues_reply,
            "a call has no result",
        )?;
        self.open.extend(calls_in(item));
        Ok(())
    }

    fn order(&mut self, item: &'a Value, after: &[Value]) -> Checked {
        let (role, is_anthropic) = (role_of(item), self.dialect == "messages");
        // A system message may be there only to set the effort.
        let only_sets_effort = item["content"] == json!([]) && !item["output_config"].is_null();
        refuse_if(
            is_anthropic && item["content"] == json!([]) && !only_sets_effort,
            "all messages must have non-empty content",
        )?;
        // Anthropic's guide to mid-conversation system messages, and claude-code issue 73821.
        if is_anthropic && role == "system" && !only_sets_effort {
            refuse_if(self.last_speaker != "user", "a system message must follow a user turn")?;
            let next = after.iter().map(role_of).find(|role| *role != "system");
            refuse_if(next == Some("user"), "role 'system' must precede an 'assistant' message or end the array")?;
        }
        let opens_with_reply = self.last_speaker.is_empty() && ["assistant", "model"].contains(&role);
        let is_summary = blocks(item, "compaction").next().is_some();
        refuse_if(
            opens_with_reply && self.dialect != "responses" && !is_summary,
            "the first message must be the user's",
        )?;
        let is_repeat = role == "user" && self.last_speaker == "user" && !self.leniency.takes_any_order;
        let has_template = !["messages", "responses"].contains(&self.dialect);
        refuse_if(is_repeat && has_template, "conversation roles must alternate")?;
        refuse_if(self.dialect == GEMINI && item["parts"][0].is_null(), "contents.parts must not be empty")?;
        if !["system", "developer"].contains(&role) {
            self.last_speaker = role;
        }
        Ok(())
    }

    /// The types of both SDKs say that `caller` names the program that makes a call, and that a tool with
    /// `defer_loading` exists for the model only once it is loaded.
    fn tools(&mut self, item: &'a Value) -> Checked {
        for part in item["content"].as_array().into_iter().flatten().chain([item]) {
            let kind = part["type"].as_str().unwrap_or_default();
            let (id, program) =
                (&part["tool_use_id"], part["caller"].get("tool_id").or(part["caller"].get("caller_id")));
            refuse_if(program.is_some_and(|id| !self.known.contains(&id)), "a call's program was not found")?;
            refuse_if(kind.ends_with("_tool_result") && !self.known.contains(&id), "a server result has no call")?;
            let is_deferred = |tool: &Value| tool["name"] == part["name"] && tool["defer_loading"] == true;
            let is_withheld = list(&self.request["tools"]).any(is_deferred) && !self.known.contains(&&part["name"]);
            refuse_if(["tool_use", "function_call"].contains(&kind) && is_withheld, "the tool was never loaded")?;
            self.known.extend((kind == "server_tool_use").then_some(&part["id"]));
            self.known.extend((kind == "program").then_some(&part["call_id"]));
            self.known.extend(list(&part["tools"]).map(|tool| &tool["name"]));
            self.known.extend(list(&part["tool_changes"]).map(|change| &change["tool"]["name"]));
            let references = list(&part["content"]).chain(list(&part["content"]["tool_references"]));
            self.known.extend(references.filter_map(|reference| reference.get("tool_name")));
        }
        Ok(())
    }

    fn thinking(&mut self, item: &Value, before: &[Value], after: &[Value]) -> Checked {
        let next = after.first().unwrap_or(&Value::Null);
        let leads_nowhere = !next["type"].as_str().is_some_and(|it| it.ends_with("_call") || it == "program");
        refuse_if(
            item["type"] == "reasoning" && leads_nowhere && next["role"] != "assistant",
            "reasoning was provided without its required following item",
        )?;
        // Codex gives an id of its own to a call that came without one.
        let is_its_own = item["id"].as_str().and_then(|id| id.strip_prefix("fc_")?.parse::<usize>().ok()).is_some();
        let follows_reasoning = before.last().is_some_and(|last| last["type"] == "reasoning");
        refuse_if(is_its_own && !follows_reasoning, "a call was provided without its required reasoning")?;
        refuse_if(
            item["type"] == "compaction" && item["encrypted_content"] != SEALED,
            "the encrypted content could not be verified",
        )?;
        // Google's guide to thought signatures: the first call of each step has one.
        let first_call = list(&item["parts"]).find(|part| part.get("functionCall").is_some());
        refuse_if(
            first_call.is_some_and(|call| call["thoughtSignature"].is_null()),
            "Function call is missing a thought_signature",
        )?;

        // LiteLLM and OpenRouter carry Claude's thinking in fields of a chat message.
        let details = list(&item["reasoning_details"]).filter(|detail| detail["format"] == "anthropic-claude-v1");
        let signed = Vec::from_iter(blocks(item, "thinking").chain(list(&item["thinking_blocks"])).chain(details));
        let signature = self.prefix.finish().to_string();
        as_cached(item).to_string().hash(&mut self.prefix);
        // DeepSeek's answer at its Anthropic endpoint, in OmniBot issue 307. It also serves the names of Claude's models.
        if self.request["model"].as_str().is_some_and(|model| model.contains("deepseek")) {
            let problem = "The `content[].thinking` in the thinking mode must be passed back to the API.";
            return refuse_if(blocks(item, "tool_use").next().is_some() && signed.is_empty(), problem);
        }
        // Anthropic's guide to preserved thinking.
        let is_moved = signed.iter().any(|thinking| thinking["signature"] != signature);
        refuse_if(is_moved && !self.leniency.takes_any_signature, MOVED_THINKING)
    }
}

pub fn as_cached(item: &Value) -> Value {
    let mut item = item.clone();
    if let Some(text) = item["content"].as_str() {
        item["content"] = json!([{ "type": "text", "text": text }]);
    }
    for block in item.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten() {
        block.as_object_mut().unwrap().shift_remove("cache_control");
    }
    item
}

fn role_of(item: &Value) -> &str {
    item["role"].as_str().unwrap_or_default()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn blocks<'a>(item: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    list(&item["content"]).filter(move |block| block["type"] == kind)
}

/// Returns the id of each call, or its tool's name in the formats whose calls have none.
fn calls_in(item: &Value) -> Vec<&Value> {
    let listed = list(&item["tool_calls"]).chain(blocks(item, "tool_use"));
    let others = blocks(item, "tool-call").map(|call| &call["toolCallId"]);
    let others = others.chain(list(&item["parts"]).filter_map(|part| part.pointer("/functionCall/name")));
    let own = item.get("call_id").filter(|_| item["type"] == "function_call");
    listed.map(|call| call.get("id").unwrap_or(&call["function"]["name"])).chain(others).chain(own).collect()
}

pub fn results_in(item: &Value) -> Vec<&Value> {
    let own = item.get("tool_call_id").or(item.get("tool_name"));
    let own = own.or(item.get("call_id").filter(|_| item["type"] == "function_call_output"));
    let others = blocks(item, "tool-result").map(|result| &result["toolCallId"]);
    let others = others.chain(list(&item["parts"]).filter_map(|part| part.pointer("/functionResponse/name")));
    blocks(item, "tool_result").map(|result| &result["tool_use_id"]).chain(others).chain(own).collect()
}
