//! The entries that opencode gives to a plugin. An entry holds a message, and the results of its calls too.

use super::blocks;
use super::forms::Decoded;
use super::request::at;
use crate::Result;
use crate::conversation::{Message, Role, ToolCall, ToolResult};
use crate::json::raw::{Fields, Raw};

pub fn decode(items: &[Raw]) -> Result<Decoded> {
    let mut decoded = Decoded::default();
    for (place, item) in items.iter().map(|item| item.fields()).enumerate() {
        let (info, parts) = (item.get("info").fields(), item.get("parts"));
        let role = match info.text("role").as_str() {
            "user" if parts.is_list() => Role::User,
            "assistant" if parts.is_list() => Role::Assistant,
            _ => return Err(at(place, "an entry must have `parts`, and an `info` whose `role` is user or assistant")),
        };
        let shown = parts.items().into_iter().map(Raw::fields).filter(|part| !part.get("ignored").is_true());
        // opencode marks what it has added to a person's message as synthetic.
        let (notices, own): (Vec<_>, Vec<_>) =
            shown.partition(|part| role == Role::User && part.get("synthetic").is_true());
        let notices = notices.chunks(1).filter_map(|part| message(Role::Custom, part));
        let results = own.iter().filter(|part| part.text("type") == "tool").map(result);
        let (id, time) = (info.get("id"), info.get("time").get("created"));
        notices.chain(message(role, &own)).chain(results).for_each(|message| decoded.push(message, place, id, time));
    }
    Ok(Decoded { open_turn: Some(open_turn(&decoded.messages)), ..decoded })
}

/// There is no message if all the parts are opencode's own bookkeeping.
fn message(role: Role, parts: &[Fields]) -> Option<Message> {
    let mut message = None;
    for part in parts {
        let mut piece = Message::new(role, "");
        match part.text("type").as_str() {
            "text" => piece.add_text(part.text("text")),
            "reasoning" => piece.add_thinking(part.text("text")),
            "tool" => {
                let input = part.get("state").get("input");
                let arguments = if input.is_set() { input.compact() } else { "{}".into() };
                piece.tool_calls.push(ToolCall::new(part.text("callID"), part.text("tool"), arguments));
            }
            "file" if part.text("mime").starts_with("image/") => piece.images.push(part.text("mime")),
            "file" => {
                let named = serde_json::json!({ "type": "file", "filename": part.text("filename") }).to_string();
                piece.attachments.extend(Raw::parse(&named).map(blocks::unknown));
            }
            _ => continue,
        }
        message.get_or_insert_with(|| Message::new(role, "")).absorb(piece);
    }
    message
}

fn result(part: &Fields) -> Message {
    let state = part.get("state").fields();
    let exit_code = state.get("metadata").get("exit").number();
    let result = ToolResult {
        call_id: part.text("callID"),
        tool_name: part.text("tool"),
        is_error: state.text("status") != "completed" || exit_code.is_some_and(|code| code != 0.0),
        status: exit_code.map(|code| format!("exitCode={code}")),
        exit_code: exit_code.map(|code| code as i64),
        answers: None,
    };
    let output = state.first(&["output", "error"]).text().unwrap_or_else(|| "The call did not finish.".into());
    Message { tool_result: Some(result), ..Message::new(Role::Tool, output) }
}

fn open_turn(messages: &[Message]) -> usize {
    if messages.last().is_some_and(|last| last.role == Role::Assistant) {
        return 0;
    }
    messages.len() - messages.iter().rposition(|message| message.role == Role::User).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(items: Value) -> Result<Decoded> {
        decode(&Raw::parse(&items.to_string()).unwrap().items())
    }

    fn entry(role: &str, parts: Value) -> Value {
        json!({ "info": { "id": "m1", "role": role, "time": { "created": 7 } }, "parts": parts })
    }

    fn call(state: Value) -> Value {
        entry("assistant", json!([{ "type": "tool", "tool": "bash", "callID": "c1", "state": state }]))
    }

    #[test]
    fn each_part_goes_to_whoever_wrote_it() {
        let text = |text: &str, flag: &str| json!({ "type": "text", "text": text, flag: true });
        let file = |mime: &str| json!({ "type": "file", "mime": mime, "filename": "map", "url": "file:///map" });
        let cases: [(&str, Value, &[&str]); 7] = [
            ("user", json!([text("Hi.", "plain"), text("Read.", "synthetic")]), &["0 Note: Read.", "0 User: Hi."]),
            ("user", json!([text("Go on.", "synthetic")]), &["0 Note: Go on."]),
            ("assistant", json!([text("Done.", "synthetic")]), &["0 Assistant: Done."]),
            ("assistant", json!([{ "type": "reasoning", "text": "Hm." }]), &["0 Assistant: (thinking) Hm."]),
            (
                "user",
                json!([file("image/png"), file("text/plain")]),
                &["0 User: (file block) filename: map\n[image image/png]"],
            ),
            ("user", json!([text("Hi.", "ignored")]), &[]),
            ("assistant", json!([{ "type": "step-start", "text": "Hi." }, 5]), &[]),
        ];
        for (role, parts, lines) in cases {
            assert_eq!(read(json!([entry(role, parts.clone())])).unwrap().lines(), lines, "{parts}");
        }
    }

    #[test]
    fn a_call_fails_unless_it_completed_without_an_exit_code() {
        let exited = |code: u8| json!({ "status": "completed", "output": "out", "metadata": { "exit": code } });
        let cases = [
            (json!({ "status": "completed", "output": "" }), "result (bash): ", None),
            (exited(0), "result (bash): out", Some("exitCode=0")),
            (exited(3), "error (bash): out", Some("exitCode=3")),
            (json!({ "status": "error", "error": "denied" }), "error (bash): denied", None),
            (json!({ "status": "running" }), "error (bash): The call did not finish.", None),
        ];
        for (state, line, status) in cases {
            let decoded = read(json!([call(state)])).unwrap();
            assert_eq!(decoded.lines(), ["0 Assistant: → bash {}".into(), format!("0 Tool {line}")]);
            let Message { id, time, tool_result, .. } = &decoded.messages[1];
            assert_eq!((id.as_deref(), *time), (Some("m1"), Some(7)));
            assert_eq!(tool_result.as_ref().unwrap().status.as_deref(), status);
        }
    }

    #[test]
    fn a_turn_is_open_until_a_reply_without_a_call() {
        let [user, reply] = ["user", "assistant"].map(|role| entry(role, json!([{ "type": "text", "text": "Hi." }])));
        let call = call(json!({}));
        let cases = [
            (json!([]), 0),
            (json!([user, call, reply]), 0),
            (json!([user, reply, user]), 1),
            (json!([user, reply, user, call]), 3),
            (json!([call]), 2),
        ];
        for (items, length) in cases {
            assert_eq!(read(items.clone()).unwrap().open_turn, Some(length), "{items}");
        }
    }

    #[test]
    fn an_item_of_another_form_is_refused() {
        let of_pi = json!({ "role": "user", "content": "Hi." });
        for item in [of_pi, json!("Hi."), entry("tool", json!([])), entry("user", json!("Hi."))] {
            let error = read(json!([entry("user", json!([])), item])).err().unwrap();
            assert!(error.to_string().starts_with("messages[1]: "), "{item}");
        }
    }
}
