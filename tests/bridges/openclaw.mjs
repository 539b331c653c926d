import { bridge, OWN_SUMMARY, recorded, report, warn } from "./play.mjs";

const { event, context, params, tail } = recorded;
const hooks = {};
let provider;
bridge.default.register({
  config: { agents: { defaults: { compaction: { provider: "mine" } } } },
  logger: { warn },
  runtime: { subagent: { getSessionMessages: async () => ({ messages: [...params.messages, ...tail] }) } },
  on: (name, hook) => (hooks[name] = hook),
  registerTool: () => {},
  registerCompactionProvider: (registered) => (provider = registered),
});

hooks.before_compaction(event, context);
const summary = await provider.summarize({ ...params, signal: new AbortController().signal });
report({ summary: summary.trim() ? summary : OWN_SUMMARY });
