import { bridge, OWN_SUMMARY, recorded, report, warn } from "./play.mjs";

const client = {
  session: { messages: async () => ({ data: [...recorded.before, ...recorded.span, ...recorded.after] }) },
  app: { log: async () => {} },
  tui: { showToast: async ({ body }) => warn(body.message) },
};
const hooks = await bridge.recapBridge({ client });
const messages = [...recorded.span];
const { sessionID } = messages[0].info;
const answer = { text: OWN_SUMMARY };

await hooks["experimental.session.compacting"]({ sessionID }, recorded.additions);
await hooks["experimental.chat.messages.transform"]({}, { messages });
await hooks["chat.params"]({ sessionID, agent: "compaction" });
await hooks["experimental.text.complete"]({ sessionID }, answer);
report({ summary: answer.text, givenToModel: messages });
