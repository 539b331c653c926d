// This module lends the model of an OpenClaw session.
//
// A plugin that names no agent or model gets the default agent's model and login, and a session may be on a private
// one. So the model is called only if it has seen the conversation, and would also get the session's next turn.

const SETTINGS = "plugins.entries.recap-bridge.llm";

/**
 * @typedef {string | { primary?: string }} Choice
 * @typedef {{ id: string, contextWindow?: number, contextTokens?: number, maxTokens?: number }} Listed
 *
 * @typedef {object} Config
 * @property {{ defaults?: Defaults, list?: { id?: string, model?: Choice }[], entries?: Record<string, { model?: Choice }> }} [agents]
 * @property {{ providers?: Record<string, { models?: Listed[] }> }} [models]
 * @property {{ store?: string }} [session]
 *
 * @typedef {object} Defaults
 * @property {Choice} [model]
 * @property {Record<string, { alias?: string }>} [models]
 * @property {{ provider?: string, model?: string, timeoutSeconds?: number }} [compaction]
 *
 * @typedef {Partial<Record<"providerOverride" | "modelOverride" | "modelProvider" | "model" | "authProfileOverrideSource", string>>} Entry
 *
 * @typedef {object} Store
 * @property {(which: { agentId?: string, sessionKey: string }) => Entry | undefined} [getSessionEntry] Version 2026.5.12 lacks it.
 * @property {(store: string | undefined, which: { agentId?: string }) => string} resolveStorePath
 * @property {(path: string) => Record<string, Entry>} loadSessionStore
 *
 * @typedef {object} Completion
 * @property {string} text
 * @property {string} [stopReason] Version 2026.5.12 does not give it.
 * @property {Partial<Record<"inputTokens" | "outputTokens" | "cacheReadTokens" | "cacheWriteTokens", number>>} usage
 *
 * @typedef {object} Runtime
 * @property {{ current(): Config }} config
 * @property {{ session: Store }} agent
 * @property {{ complete(request: object): Promise<Completion> }} [llm]
 */

/**
 * @param {import("./openclaw-sessions.js").Session | undefined} session
 * @param {Runtime} runtime
 * @returns {import("./lending.js").Model | undefined}
 */
export function lentModel(session, runtime) {
  const { llm } = runtime;
  // The operator has chosen another model for summaries, which OpenClaw's own fallback honours.
  if (!llm || runtime.config.current().agents?.defaults?.compaction?.model) return undefined;
  // OpenClaw stores what it delivered by itself as replies of the provider `openclaw`.
  const reply = session?.messages.findLast(
    (it) => it.role === "assistant" && it.provider && it.provider !== "openclaw",
  );
  const name = reply ? `${reply.provider}/${reply.model}` : "unknown";
  const listed = runtime.config.current().models?.providers?.[reply?.provider ?? ""]?.models;
  const limits = listed?.find(({ id }) => id === reply?.model);
  let givesNoEnding = false;
  return {
    name,
    window: limits?.contextTokens ?? limits?.contextWindow,
    maxTokens: limits?.maxTokens,
    async complete({ system, user, maxTokens }, signal) {
      if (!reply || !session?.sessionKey) throw new Error("OpenClaw did not show which model the session has");
      // recap would refuse this reply as it did the last, so it is not paid for.
      if (givesNoEnding) throw new Error(`${name} reports neither an ending nor a token count`);
      const target = targetOf(name, session.sessionKey, runtime);
      const request = { systemPrompt: system, messages: [{ role: "user", content: user }], maxTokens, signal };
      const completing = llm.complete({ ...request, ...target, purpose: "compaction" });
      const { text, stopReason, usage } = await completing.catch((error) => {
        const needed = [target.agentId && "allowAgentIdOverride", target.model && "allowModelOverride"].filter(Boolean);
        throw needed.length
          ? new Error(`${error.message} This session needs ${needed.join(" and ")} in ${SETTINGS}`)
          : error;
      });
      givesNoEnding = !stopReason && !usage.outputTokens;
      if (stopReason && !["stop", "length"].includes(stopReason))
        return { error: `its reply ended in "${stopReason}"` };
      return {
        text,
        isCutShort: stopReason ? stopReason === "length" : undefined,
        inputTokens: (usage.inputTokens ?? 0) + (usage.cacheReadTokens ?? 0) + (usage.cacheWriteTokens ?? 0),
        outputTokens: usage.outputTokens,
      };
    },
  };
}

/**
 * Naming an agent or a model needs the operator's consent, so each is named only if OpenClaw might choose another.
 * @param {string} name The model that last replied.
 * @param {string} sessionKey
 * @param {Runtime} runtime
 * @returns {{ agentId?: string, model?: string }}
 */
function targetOf(name, sessionKey, { config, agent: { session: store } }) {
  const agentId = sessionKey.match(/^agent:([^:]+):/)?.[1];
  const entry = store.getSessionEntry
    ? store.getSessionEntry({ agentId, sessionKey })
    : store.loadSessionStore(store.resolveStorePath(config.current().session?.store, { agentId }))[sessionKey];
  const { defaults, list = [], entries = {} } = config.current().agents ?? {};
  const agents = [...list, ...Object.entries(entries).map(([id, agent]) => ({ ...agent, id }))];
  const agent = agents.length > 1 ? agents.find(({ id }) => id?.toLowerCase() === agentId) : (agents[0] ?? {});
  if (!entry || !agent) throw new Error("OpenClaw did not show which agent the session has");
  if (entry.authProfileOverrideSource === "user") throw new Error("the session has a login of its own");

  const primary = (/** @type {Choice | undefined} */ choice) => (typeof choice === "string" ? choice : choice?.primary);
  const chosen = (primary(agent.model) ?? primary(defaults?.model))?.trim();
  const usual = Object.entries(defaults?.models ?? {}).find(([, it]) => chosen && it?.alias === chosen)?.[0] ?? chosen;
  const overridden = entry.modelOverride && `${entry.providerOverride}/${entry.modelOverride}`;
  const next = overridden ?? (entry.model && entry.modelProvider && `${entry.modelProvider}/${entry.model}`) ?? usual;
  if (next !== name) throw new Error(`the session has been switched away from ${name}`);
  return { agentId: agents.length > 1 ? agentId : undefined, model: name === usual ? undefined : name };
}
