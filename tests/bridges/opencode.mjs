import { bridge, LENT_SUMMARY, modelCalls, OWN_SUMMARY, recorded, report, warn } from "./play.mjs";

const model = { providerID: "mock", modelID: "m" };
const withModel = (entry) => (entry.info.role === "user" ? { ...entry, info: { ...entry.info, model } } : entry);
const stopped = [];
const client = {
  session: {
    messages: async () => ({ data: [...recorded.before, ...recorded.span, ...recorded.after].map(withModel) }),
    create: async () => ({ data: { id: "child" } }),
    async prompt({ body }) {
      modelCalls.push(body);
      if (recorded.interrupts) {
        await hooks.event({ event: { type: "session.idle", properties: { sessionID } } });
        await new Promise(() => {});
      }
      const tokens = { input: 1, cache: { read: 20, write: 300 }, output: 3000, reasoning: 1000 };
      const info = { finish: "stop", tokens, ...recorded.completion };
      return {
        data: {
          info,
          parts: [
            { type: "reasoning", text: "Hm." },
            { type: "text", text: LENT_SUMMARY },
          ],
        },
      };
    },
    abort: async ({ path }) => stopped.push(path.id),
    delete: async () => {},
  },
  app: { log: async () => {} },
  tui: { showToast: async ({ body }) => warn(body.message) },
};
const hooks = await bridge.recapBridge({ client });
await hooks.config(recorded.config ?? {});
const messages = [...recorded.span];
const { sessionID } = messages[0].info;
const answer = { text: OWN_SUMMARY };

await hooks["experimental.session.compacting"]({ sessionID }, recorded.additions);
await hooks["experimental.chat.messages.transform"]({}, { messages });
await hooks["chat.params"]({ sessionID, agent: "compaction" }, {});
await hooks["experimental.text.complete"]({ sessionID }, answer);
report({ summary: answer.text, givenToModel: messages, stopped });
