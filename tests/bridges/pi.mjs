import { isDeepStrictEqual } from "node:util";
import { bridge, LENT_SUMMARY, modelCalls, OWN_SUMMARY, recorded, report, warn } from "./play.mjs";

// JSON has lost pi's sets, and that the span and the branch share their messages.
const { preparation, branchEntries } = recorded.event;
const shared = (message) => branchEntries.find((entry) => isDeepStrictEqual(entry.message, message)).message;
for (const name of ["messagesToSummarize", "turnPrefixMessages"]) preparation[name] = preparation[name].map(shared);
for (const [name, paths] of Object.entries(preparation.fileOps)) preparation.fileOps[name] = new Set(paths);

const hooks = {};
bridge.default({ on: (name, hook) => (hooks[name] = hook), registerTool: () => {}, registerCommand: () => {} });
async function complete(model, request) {
  modelCalls.push({ model: model.id, ...request });
  const usage = { input: 1, cacheRead: 20, cacheWrite: 300, output: 4000 };
  return { content: [{ thinking: "Hm." }, { text: LENT_SUMMARY }], stopReason: "stop", usage, ...recorded.completion };
}
const context = {
  hasUI: recorded.hasUI,
  ui: { notify: warn },
  sessionManager: { getSessionId: () => recorded.id },
  model: { provider: "mock", id: "m", contextWindow: 128_000, maxTokens: 16_384 },
  modelRegistry: { complete },
};
const answer = await hooks.session_before_compact({ ...recorded.event, signal: new AbortController().signal }, context);
report(answer === undefined ? { summary: OWN_SUMMARY } : answer.compaction);
