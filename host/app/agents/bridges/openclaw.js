// This OpenClaw plugin serves `agents.defaults.compaction.provider` from `recap serve`.
// It also lends recap the session's model, and adds recall and `/recap`.

import { caller, withoutImageData } from "./client.js";
import { ask } from "./lending.js";
import { lentModel } from "./openclaw-model.js";
import { noteCompaction, sessionOf } from "./openclaw-sessions.js";
import { MAX_TIMEOUT_MS } from "./protocol.js";
import { COMMAND, lastCompaction, recallTool } from "./recall.js";

/** This is the shortest default among OpenClaw's versions. */
const USUAL_TIMEOUT_SECONDS = 180;

/**
 * @typedef {{ signal?: AbortSignal, messages: import("./openclaw-sessions.js").Message[] }} Params
 * @typedef {object} Api
 * @property {import("./openclaw-model.js").Config} config
 * @property {import("./client.js").Server} [pluginConfig]
 * @property {{ warn(message: string): void }} logger
 * @property {import("./openclaw-sessions.js").Runtime & import("./openclaw-model.js").Runtime} runtime
 * @property {(name: string, hook: typeof noteCompaction) => void} on
 * @property {(tool: object) => void} registerTool
 * @property {(command: typeof COMMAND & { handler(context: { sessionId?: string }): Promise<{ text: string }> }) => void} registerCommand
 * @property {(provider: { id: string, label: string, summarize(params: Params): Promise<string> }) => void} registerCompactionProvider
 */

export default {
  id: "recap-bridge",
  name: "recap bridge",

  /** @param {Api} api */
  register(api) {
    const call = caller(api.pluginConfig ?? {});
    // Behind OpenClaw's tool search, a result is wrapped in JSON, where no line is marked as a quotation.
    api.registerTool({ ...recallTool(call), catalogMode: "direct-only" });
    // The answer goes to a chat, whose members may never have seen the tool output that a summary quotes.
    api.registerCommand({
      ...COMMAND,
      handler: async ({ sessionId }) => ({ text: await lastCompaction(call, sessionId, { withSummary: false }) }),
    });
    const compaction = api.config.agents?.defaults?.compaction;
    const provider = compaction?.provider?.trim();
    if (!provider) {
      api.logger.warn("recap-bridge is idle until agents.defaults.compaction.provider names a provider");
      return;
    }
    // The other half is for OpenClaw's own summarizer.
    const timeoutMs = Math.ceil(Math.min((compaction?.timeoutSeconds ?? USUAL_TIMEOUT_SECONDS) * 500, MAX_TIMEOUT_MS));

    api.on("before_compaction", noteCompaction);
    api.registerCompactionProvider({
      id: provider,
      label: `${provider} (recap)`,
      async summarize({ signal, ...request }) {
        try {
          const session = await sessionOf(request.messages, api.runtime);
          const { summary, archive } = await ask(
            call,
            "summarize",
            {
              ...request,
              messages: withoutImageData(request.messages),
              provider,
              conversation: session?.id,
              project: session?.project,
            },
            { model: lentModel(session, api.runtime), timeoutMs, signal },
          );
          if (archive?.problem) api.logger.warn(`recap-bridge: ${archive.problem}`);
          return summary;
        } catch (error) {
          signal?.throwIfAborted();
          api.logger.warn(`recap-bridge: OpenClaw's own summarizer takes over. ${error}`);
          // Throwing an error that reads like a timeout would make OpenClaw leave safeguard mode.
          return "";
        }
      },
    });
  },
};
