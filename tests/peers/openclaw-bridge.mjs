// Plays OpenClaw's part for a written bridge, and cancels the compaction on a line of stdin.
import { once } from "node:events";

const { default: plugin } = await import(`${process.argv[2]}/index.js`);
let provider;
plugin.register({
  config: { agents: { defaults: { compaction: { provider: "builtin" } } } },
  logger: console,
  runtime: {},
  on: () => {},
  registerTool: () => {},
  registerCommand: () => {},
  registerCompactionProvider: (registered) => {
    provider = registered;
  },
});
const controller = new AbortController();
once(process.stdin, "data").then(() => controller.abort(new Error("the user cancelled")));
const messages = [{ role: "user", content: "Hello." }];
console.log(await provider.summarize({ messages, signal: controller.signal }).catch((error) => `threw ${error}`));
