//! The model messages of Vercel's AI SDK.

use super::{Item, MessageFormat};
use crate::conversation::{Message, Role};
use crate::formats::blocks;
use crate::formats::decoder::{Block, Decoder, is_called_by_earlier, plain};
use crate::json::raw::Fields;

pub struct Vercel;

impl MessageFormat for Vercel {
    fn name(&self) -> &'static str {
        "vercel"
    }

    fn recognizes(&self, Item { blocks, .. }: &Item) -> bool {
        blocks
            .iter()
            .any(|block| block.kind.starts_with("tool-") || block.kind == "reasoning" || block.fields.has("mediaType"))
    }

    fn title(&self) -> &'static str {
        "Vercel's AI SDK"
    }

    fn decode(&self, item: &Item, decoder: &mut Decoder) -> Result<(), String> {
        let role = item.role()?;
        // Besides results, a tool's message holds only approvals, which belong to the calls before them.
        let start = || match role {
            Role::Tool => Message { joins_previous: true, ..Message::new(Role::Other, "") },
            _ => Message::new(role, ""),
        };
        let mut message = start();
        for block in &item.blocks {
            let fields = &block.fields;
            match block.kind.as_str() {
                "tool-call" => {
                    let caller = fields.get("providerOptions").get("anthropic").get("caller").get("toolId");
                    message.joins_previous |= is_called_by_earlier(caller, &message);
                    // Before version 5 these fields were `args` and `result`.
                    let input = fields.first(&["input", "args"]);
                    message.tool_calls.push(decoder.call(fields.text("toolCallId"), fields.text("toolName"), input));
                }
                "tool-result" => {
                    if !message.is_empty() {
                        decoder.push(std::mem::replace(&mut message, start()));
                    }
                    let (output, is_error) = output(fields);
                    decoder.push_result(fields.text("toolCallId"), output, is_error);
                }
                "tool-approval-request" => {}
                "tool-approval-response" => message.attachments.push(blocks::attachment(&block.kind, block.json)),
                _ => block.add_to(&mut message),
            }
        }
        decoder.push_rest(message);
        Ok(())
    }

    /// Detects Anthropic's signed thinking in the form in which the SDK carries it.
    fn is_signed_thinking(&self, block: &Block) -> bool {
        let options = block.fields.get("providerOptions").get("anthropic").fields();
        block.kind == "reasoning" && options.first(&["signature", "redactedData"]).is_set()
    }
}

fn output(result: &Fields) -> (Message, bool) {
    let output = result.get("output").fields();
    let kind = output.text("type");
    let value = [output.first(&["value", "reason"]), result.get("result")].into_iter().find(|value| value.is_set());
    let message = match value {
        Some(value) if kind == "content" => plain(Role::Tool, value),
        Some(value) => Message::new(Role::Tool, value.text().unwrap_or_else(|| value.compact())),
        None => Message::new(Role::Tool, result.get("output").compact()),
    };
    (message, kind.starts_with("error-") || kind == "execution-denied" || result.get("isError").is_true())
}
