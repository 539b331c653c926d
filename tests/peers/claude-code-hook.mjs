// Calls the bridge's hook as Claude Code would, with 8 MB of history that ends in the middle of a turn.

import { readFile } from "node:fs/promises";

const { register } = await import(`${process.argv[2]}/index.js`);
let requests = 0;
const engine = {
  env: { get: async () => undefined },
  fs: { read: (path) => readFile(path, "utf8") },
  session: { messages: async () => [] },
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
const messages = [...Array(8).keys()].flatMap((turn) => [
  { role: "user", text: `@${turn}`, toolUses: [] },
  { role: "assistant", text: "", toolUses: [{ tool_use_id: `${turn}`, tool: "Read", input: {}, text }] },
  { role: "user", text: "", toolUses: [], toolResults: [{ tool_use_id: `${turn}`, text, isError: false }] },
]);
register(async (_name, hook) => {
  const result = await hook(engine, { trigger: "auto", messages }, () => ({ messages: [] }));
  console.log(`${requests} requests`, ...result.messages.map((message) => message.text));
});
