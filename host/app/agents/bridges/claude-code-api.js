// This module reads Claude Code's request for a summary, and answers as its model's service would.

/** Claude Code ends its prompt with this, after all instructions. */
const PROMPT_END = "\n\nREMINDER:";

/**
 * @typedef {{ url: string, init?: { body?: unknown } }} Fetch
 * @typedef {{ type: string, text?: string, tool_use_id?: string, content?: string | Block[], source?: { media_type?: string } }} Block
 * @typedef {{ content: string | Block[] }} Message
 */

/**
 * @param {Message} message
 * @returns {Block[]}
 */
export function blocksOf({ content }) {
  return typeof content === "string" ? [{ type: "text", text: content }] : content;
}

/**
 * This gives the instructions that follow `mark` in the request's prompt.
 * @param {string} mark
 * @param {string} body
 * @returns {string}
 */
export function textAfter(mark, body) {
  /** @type {{ messages: Message[] }} */
  const { messages } = JSON.parse(body);
  const prompt = messages.flatMap(blocksOf).findLast((block) => block.text?.includes(mark))?.text ?? "";
  const rest = prompt.slice(prompt.indexOf(mark) + mark.length);
  return rest.slice(0, Math.max(rest.lastIndexOf(PROMPT_END), 0)).trim();
}

/** Claude Code does not repeat a request that gets this. */
export const REFUSAL = {
  status: 400,
  ok: false,
  headers: { "content-type": "application/json" },
  text: JSON.stringify({ type: "error", error: { type: "invalid_request_error", message: "recap has no summary" } }),
};

/**
 * @param {string} summary
 * @param {Fetch} request
 * @returns {{ status: number, ok: boolean, headers: Record<string, string>, text: string }}
 */
export function answerWith(summary, { url, init }) {
  // Bedrock and Vertex have the model in the address.
  const { model = "recap", stream } = JSON.parse(String(init?.body));
  const text = `<summary>\n${summary}\n</summary>`;
  const usage = { input_tokens: 0, output_tokens: 0 };
  const message = { id: `msg_recap_${Date.now()}`, type: "message", role: "assistant", model, content: [], usage };
  const answer = (/** @type {string} */ type, /** @type {string} */ body) => ({
    status: 200,
    ok: true,
    headers: { "content-type": type },
    text: body,
  });
  // Bedrock's stream is binary, and a hook can answer only with text. After an empty one, Claude Code asks without a stream.
  if (url.endsWith("/invoke-with-response-stream")) return answer("application/vnd.amazon.eventstream", "");
  if (!stream) {
    const whole = { ...message, content: [{ type: "text", text }], stop_reason: "end_turn" };
    return answer("application/json", JSON.stringify(whole));
  }
  const events = [
    { type: "message_start", message },
    { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } },
    { type: "content_block_delta", index: 0, delta: { type: "text_delta", text } },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: "end_turn" }, usage },
    { type: "message_stop" },
  ];
  return answer("text/event-stream", events.map((it) => `event: ${it.type}\ndata: ${JSON.stringify(it)}\n\n`).join(""));
}
