// This module lends the model of an opencode session. A plugin can ask it only in a session, so each prompt gets one.

/**
 * @typedef {{ providerID: string, modelID: string }} ModelId
 * @typedef {{ providerID: string, id: string, limit?: { context?: number, input?: number, output?: number } }} Listed
 *
 * @typedef {object} Info
 * @property {string} [finish]
 * @property {{ name: string, data?: { message?: string, statusCode?: number } }} [error]
 * @property {{ input: number, output: number, reasoning: number, cache: { read: number, write: number } }} tokens
 *
 * @typedef {object} Sessions
 * @property {(request: object) => Promise<{ data: { id: string } }>} create
 * @property {(request: object) => Promise<{ data: { info: Info, parts: { type: string, text?: string }[] } }>} prompt
 * @property {(request: object) => Promise<unknown>} abort
 * @property {(request: object) => Promise<unknown>} delete
 */

export class Lender {
  /** @type {Map<string, number>} Each session that answers a prompt, with the limit of its reply. */
  #children = new Map();
  /** @type {Map<string, Listed["limit"]>} */
  #limits = new Map();
  /** @type {ModelId | undefined} The user may have chosen a model for summaries. */
  #forSummaries;
  #sessions;

  /** @param {Sessions} sessions */
  constructor(sessions) {
    this.#sessions = sessions;
  }

  /** @param {{ agent?: { compaction?: { model?: string } } }} config */
  noteConfig(config) {
    const [providerID, ...id] = config.agent?.compaction?.model?.split("/") ?? [];
    this.#forSummaries = providerID ? { providerID, modelID: id.join("/") } : undefined;
  }

  /**
   * opencode's list of models also holds their keys, so the limits are taken from its requests instead.
   * @param {{ sessionID: string, model?: Listed }} request
   * @param {{ maxOutputTokens?: number }} params
   */
  noteRequest({ sessionID, model }, params) {
    if (model) this.#limits.set(`${model.providerID}/${model.id}`, model.limit);
    const maxTokens = this.#children.get(sessionID);
    // Some services take no limit, and opencode then leaves it out.
    if (maxTokens && params.maxOutputTokens) params.maxOutputTokens = Math.min(maxTokens, params.maxOutputTokens);
  }

  /**
   * @param {ModelId | undefined} model
   * @returns {number | undefined} It is known once the model has had a request.
   */
  windowOf(model) {
    const limit = this.#limits.get(`${model?.providerID}/${model?.modelID}`);
    return limit?.input || limit?.context || undefined;
  }

  /** @param {string} sessionID */
  isChild(sessionID) {
    return this.#children.has(sessionID);
  }

  /**
   * @param {string} parentID
   * @param {ModelId | undefined} ofSession
   * @returns {import("./lending.js").Model | undefined}
   */
  modelOf(parentID, ofSession) {
    const model = this.#forSummaries ?? (ofSession && { providerID: ofSession.providerID, modelID: ofSession.modelID });
    if (!model) return undefined;
    const name = `${model.providerID}/${model.modelID}`;

    return {
      name,
      window: this.windowOf(model),
      maxTokens: this.#limits.get(name)?.output,
      complete: (prompt, signal) => this.#complete(parentID, model, prompt, signal),
    };
  }

  /**
   * @param {string} parentID
   * @param {ModelId} model
   * @param {import("./lending.js").Prompt} prompt
   * @param {AbortSignal} signal
   * @returns {Promise<import("./lending.js").Reply>}
   */
  async #complete(parentID, model, { system, user, maxTokens }, signal) {
    const created = await this.#sessions.create({ body: { parentID, title: "recap" }, throwOnError: true });
    const path = { id: created.data.id };
    const stop = () => void this.#sessions.abort({ path }).catch(() => {});
    this.#children.set(path.id, maxTokens);
    signal.addEventListener("abort", stop);
    try {
      signal.throwIfAborted();
      // This agent has no tools and a short prompt of its own.
      const body = { agent: "compaction", model, system, tools: { "*": false }, parts: [{ type: "text", text: user }] };
      const { info, parts } = (await this.#sessions.prompt({ path, body, throwOnError: true })).data;
      if (info.error || !["stop", "length"].includes(info.finish ?? "")) {
        const error = info.error?.data?.message ?? info.error?.name ?? `its reply ended in "${info.finish}"`;
        // opencode has tried again by itself.
        return { error, status: info.error?.data?.statusCode, isFinal: true };
      }
      return {
        text: parts.map((part) => (part.type === "text" ? part.text : "")).join(""),
        isCutShort: info.finish === "length",
        inputTokens: info.tokens.input + info.tokens.cache.read + info.tokens.cache.write,
        outputTokens: info.tokens.output + info.tokens.reasoning,
      };
    } finally {
      signal.removeEventListener("abort", stop);
      await this.#sessions.delete({ path }).catch(() => {});
      this.#children.delete(path.id);
    }
  }
}
