import { bridge, LENT_SUMMARY, modelCalls, OWN_SUMMARY, recorded, report, warn } from "./play.mjs";

const { event, context, params, tail } = recorded;
const hooks = {};
let provider;
const defaults = { model: "mock/m", ...recorded.agents?.defaults };
const compaction = { provider: "mine", ...defaults.compaction };
const config = { agents: { ...recorded.agents, defaults: { ...defaults, compaction } } };
for (const message of [...params.messages, ...tail]) {
  if (message.role === "assistant") Object.assign(message, { provider: "mock", model: "m" });
}
Object.assign(tail.at(-1), recorded.lastReply);
async function complete(request) {
  modelCalls.push(request);
  if (request.model || request.agentId) throw new Error("Plugin LLM completion cannot override its target.");
  const usage = { inputTokens: 1, cacheReadTokens: 20, cacheWriteTokens: 300, outputTokens: 4000 };
  return { text: LENT_SUMMARY, stopReason: "stop", usage, ...recorded.completion };
}
bridge.default.register({
  config,
  logger: { warn },
  runtime: {
    config: { current: () => config },
    llm: { complete },
    agent: { session: { getSessionEntry: () => recorded.entry ?? { modelProvider: "mock", model: "m" } } },
    subagent: { getSessionMessages: async () => ({ messages: [...params.messages, ...tail] }) },
  },
  on: (name, hook) => (hooks[name] = hook),
  registerTool: () => {},
  registerCommand: () => {},
  registerCompactionProvider: (registered) => (provider = registered),
});

hooks.before_compaction(event, context);
const summary = await provider.summarize({ ...params, signal: new AbortController().signal });
report({ summary: summary.trim() ? summary : OWN_SUMMARY });
