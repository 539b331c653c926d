// Calls the bridge's hooks as Claude Code would, with 8 MB of history that ends in the middle of a turn.

import { readFile } from "node:fs/promises";

const { register } = await import(`${process.argv[2]}/index.js`);
let requests = 0;
const engine = {
  env: { get: async () => undefined },
  fs: { read: (path) => readFile(path, "utf8") },
  session: { id: async () => "session", usage: async () => ({ context: {} }), messages: async () => [] },
  ui: { log: console.log },
  http: {
    async fetch(url, init) {
      if (init.body.length > 4_194_304) throw new Error("the body is too large");
      requests += 1;
      const response = await fetch(url, init);
      return { status: response.status, text: await response.text() };
    },
  },
};
const text = "some words ".repeat(90_000);
const input = { type: "image", path: "logo.png", content: [{ type: "image", path: "logo.png" }] };
const rows = [...Array(8).keys()].flatMap((turn) => [
  { role: "user", text: `@${turn}`, toolUses: [] },
  { role: "assistant", text: "", toolUses: [{ tool_use_id: `${turn}`, tool: "Upload", input, text }] },
  { role: "user", text: "", toolUses: [], toolResults: [{ tool_use_id: `${turn}`, text, isError: false }] },
]);
const messages = rows.map((row, place) => ({ ...row, handle: `${place}` }));

const hooks = {};
register((name, hook) => (hooks[name] = hook));
const toModel = Object.assign(async () => ({ value: { text: "The model was asked." } }), {
  origin: { plugin: "engine" },
});
async function compactAsClaudeCode({ instructions }) {
  const body = JSON.stringify({ messages: [{ role: "user", content: instructions }] });
  const { value } = await hooks["http.fetch"](engine, { url: "/v1/messages", init: { body } }, toModel);
  return { messages: [{ role: "user", text: value.text }] };
}
const result = await hooks["session.compact"](engine, { trigger: "auto", messages }, compactAsClaudeCode);
console.log(`${requests} requests, ${result.messages.length - 1} rows kept`, result.messages[0].text);
