// Agents on the official clients, which never compact. They take as many turns as they are told to, all at once.
//
//   node many-conversations.mjs SDK_FOLDER BASE_URL TURNS TOKEN...
//
// Each token holds one conversation, whose number is in its model's name.

import assert from "node:assert";
import { createRequire } from "node:module";

const [folder, url, turns, ...tokens] = process.argv.slice(2);
const require = createRequire(`${folder}/`);
const [OpenAI, Anthropic] = ["openai", "@anthropic-ai/sdk"].map((name) => require(name).default);
const parameters = { type: "object", properties: { page: { type: "integer" } } };
const PAGE = "the quick brown fox jumps over one lazy dog. ".repeat(6);

const dialects = [
  async (options, model, history) => {
    const tools = [{ type: "function", function: { name: "lookup", parameters } }];
    const client = new OpenAI({ ...options, baseURL: `${url}/v1` });
    const { role, content, tool_calls } = await client.chat.completions
      .stream({ model, messages: history, tools })
      .finalMessage();
    history.push({ role, content, tool_calls });
    return (tool_calls ?? []).map((call) => ({ role: "tool", tool_call_id: call.id, content: PAGE }));
  },
  async (options, model, history) => {
    const tools = [{ type: "function", name: "lookup", parameters }];
    const client = new OpenAI({ ...options, baseURL: `${url}/v1` });
    let last;
    for await (last of await client.responses.create({ model, input: history, tools, store: false, stream: true }));
    assert.equal(last.type, "response.completed", JSON.stringify(last));
    history.push(...last.response.output);
    const calls = last.response.output.filter((item) => item.type === "function_call");
    return calls.map((call) => ({ type: "function_call_output", call_id: call.call_id, output: PAGE }));
  },
  async (options, model, history) => {
    const tools = [{ name: "lookup", input_schema: parameters }];
    const client = new Anthropic({ ...options, baseURL: url });
    const { content } = await client.messages
      .stream({ model, max_tokens: 1000, messages: history, tools })
      .finalMessage();
    history.push({ role: "assistant", content });
    const calls = content.filter((block) => block.type === "tool_use");
    return calls.map((call) => ({
      role: "user",
      content: [{ type: "tool_result", tool_use_id: call.id, content: PAGE }],
    }));
  },
];

let done = 0;

async function converse(token, number) {
  // A client that tried again could hide a failure.
  const options = { apiKey: "none", maxRetries: 0, defaultHeaders: { "x-recap-token": token } };
  const [step, history] = [dialects[number % dialects.length], []];
  for (let turn = 1; turn <= Number(turns); turn++) {
    const content = turn === 1 ? `Never touch table ${number}.` : `What does page ${turn} say?`;
    for (
      let added = [{ role: "user", content }];
      added.length > 0;
      added = await step(options, `m${number}`, history)
    ) {
      history.push(...added);
    }
    if (++done % 400 === 0) console.log(`${done} turns.`);
  }
}

await Promise.all(tokens.map(converse));
