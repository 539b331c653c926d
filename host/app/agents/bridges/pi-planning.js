// This module carries out the planner's decisions in pi: before a prompt, and between the steps of a run.

import { ask } from "./lending.js";
import { earlyPreparation, messagesIn, wholeSpan } from "./pi-span.js";
import { Planner } from "./planning.js";
import { TIMEOUT_MS } from "./protocol.js";

/**
 * @typedef {import("./pi.js").Context} Context
 * @typedef {import("./pi-span.js").Projected} Projected
 * @typedef {import("./pi-span.js").Message} Message
 *
 * @typedef {object} Helpers
 * @property {(context: Context) => import("./pi.js").Settings} settings
 * @property {(context: Context) => object} usual
 * @property {(context: Context) => import("./lending.js").Model | undefined} lentModel
 * @property {(context: Context, problem: string) => void} warn
 */

export class PiPlanning {
  #planner = new Planner();
  /** @type {import("./planning.js").Cut | undefined} The cut of the compaction that this has asked pi for. */
  #askedCut;
  /** @type {Map<string, { original: Message, text: string }>} pi stores edits only after a step. These go by entry. */
  #unstored = new Map();
  /** @type {object | null | undefined} The occasion of a change whose first request has not been answered yet. */
  #occasion;
  /** @type {import("./protocol.js").Call} */
  #call;
  /** @type {Helpers} */
  #helpers;

  /**
   * @param {import("./protocol.js").Call} call
   * @param {Helpers} helpers
   */
  constructor(call, helpers) {
    [this.#call, this.#helpers] = [call, helpers];
  }

  /** @param {Context} context */
  async beforePrompt(context) {
    const entries = context.sessionManager.buildSessionProjection().entries;
    const { cut } = await this.#plan(context, entries);
    // pi shows an error for a conversation that fits its own tail.
    const own = earlyPreparation(entries, this.#helpers.settings(context).keepRecentTokens);
    if (!cut || own.messagesToSummarize.length + own.turnPrefixMessages.length === 0) return;
    this.#askedCut = cut;
    await new Promise((resolve) => context.compact({ onComplete: resolve, onError: resolve }));
    this.#askedCut = undefined;
  }

  /**
   * This answers `session_before_compact` if the compaction is a planned one. Nobody should wait for pi's own summarizer
   * then, so a failure cancels it.
   * @param {Context} context
   * @param {{ signal: AbortSignal, preparation: { tokensBefore: number } }} event
   * @returns {Promise<object> | undefined}
   */
  answerCompaction(context, { signal, preparation: { tokensBefore } }) {
    if (!this.#askedCut) return undefined;
    const entries = context.sessionManager.buildSessionProjection().entries;
    const summarizing = this.#summarize(context, entries, this.#askedCut, signal);
    return summarizing.then((made) => (made ? { compaction: { ...made, tokensBefore } } : { cancel: true }));
  }

  /**
   * This gives a request its stubs until pi has stored them.
   * @param {Message[]} messages
   * @returns {{ messages: Message[] } | undefined}
   */
  withStubs(messages) {
    const stubs = [...this.#unstored.values()];
    const stubbed = (/** @type {Message} */ message) => {
      const isSame = (/** @type {Message} */ { toolCallId, timestamp }) =>
        toolCallId === message.toolCallId && timestamp === message.timestamp;
      const text = stubs.find(({ original }) => isSame(original))?.text;
      return text ? { ...message, content: [{ type: "text", text }] } : message;
    };
    return stubs.length > 0 ? { messages: messages.map(stubbed) } : undefined;
  }

  /**
   * @param {Context} context
   * @param {import("./pi.js").TurnEnd} event
   * @returns {Promise<{ type: string }[]>} The entries for pi to store.
   */
  async afterStep(context, { message, toolResults, context: boundary }) {
    const entries = boundary?.contextEntries ?? [];
    if (this.#occasion && message?.usage) {
      const { input, cacheRead, cacheWrite } = message.usage;
      const usage = { inputTokens: input + cacheRead + cacheWrite, cachedTokens: cacheRead };
      await this.#planner.report(this.#call, { occasion: this.#occasion, usage });
    }
    this.#occasion = undefined;
    // After a run's last step, the next request comes with a prompt. The entries do not show unstored stubs yet.
    const isDue = toolResults.length > 0 && this.#unstored.size === 0;
    const cut = isDue && (await this.#plan(context, entries)).cut;
    const present = new Set(entries.map(({ sourceEntry }) => sourceEntry.id));
    const edits = [...this.#unstored]
      .filter(([id]) => present.has(id))
      .map(([targetId, { text }]) => {
        return { type: "context_edit", targetId, replacement: { content: [{ type: "text", text }] } };
      });
    this.#unstored.clear();
    const made = cut && (await this.#summarize(context, entries, cut, context.signal));
    return made ? [...edits, { type: "compaction", ...made }] : edits;
  }

  /**
   * @param {Context} context
   * @param {Projected[]} entries
   * @returns {Promise<import("./planning.js").Plan>}
   */
  async #plan(context, entries) {
    const all = messagesIn(entries);
    if (all.length === 0) return { stubs: [] };
    const gather = async () => {
      const { model, sessionManager } = context;
      const { enabled, reserveTokens } = this.#helpers.settings(context);
      return {
        ...wholeSpan(entries, sessionManager.getBranch()),
        ...this.#helpers.usual(context),
        tokens: context.getContextUsage()?.tokens,
        window: model?.contextWindow,
        threshold: model && Math.max(model.contextWindow - reserveTokens, 0),
        model: model?.id,
        idleSeconds: idleSeconds(sessionManager.getBranch()),
        cacheSeconds: cacheSeconds(model),
        canCut: enabled,
      };
    };
    const plan = await this.#planner.plan(this.#call, gather, context.signal);
    for (const { id, text } of plan.stubs) {
      const result = all.find((it) => it.id === id);
      if (result) this.#unstored.set(result.id, { original: result.message, text });
    }
    this.#occasion = plan.occasion;
    return plan;
  }

  /**
   * @param {Context} context
   * @param {Projected[]} entries
   * @param {import("./planning.js").Cut} planned
   * @param {AbortSignal} [signal]
   * @returns {Promise<{ summary: string, firstKeptEntryId: string | null, details: object } | undefined>}
   */
  async #summarize(context, entries, planned, signal) {
    const { usual, lentModel, warn } = this.#helpers;
    try {
      const span = wholeSpan(entries, context.sessionManager.getBranch(), planned.messagesKept);
      const request = {
        ...span,
        ...usual(context),
        window: context.model?.contextWindow,
        planned,
        trigger: "threshold",
      };
      const options = { model: lentModel(context), timeoutMs: TIMEOUT_MS, signal };
      const answer = await ask(this.#call, "summarize", request, options);
      const { summary, readFiles, modifiedFiles, messagesKept, archive } = answer;
      if (archive?.problem) warn(context, archive.problem);
      const firstKeptEntryId = messagesIn(entries)[span.messages.length - messagesKept]?.id ?? null;
      return { summary, firstKeptEntryId, details: { readFiles, modifiedFiles } };
    } catch (error) {
      if (!signal?.aborted) warn(context, `a planned compaction was left out. ${error}`);
      this.#planner.pause();
      return undefined;
    }
  }
}

/**
 * pi keeps the cache warm for a while by requests of its own, and records each.
 * @param {import("./pi-span.js").Entry[]} branch
 * @returns {number | undefined}
 */
function idleSeconds(branch) {
  const last = branch.findLast(({ message, kind }) => message?.role === "assistant" || kind === "cache_warm");
  const time = last?.message?.timestamp ?? Date.parse(last?.timestamp ?? "");
  return time > 0 ? Math.max(Date.now() - time, 0) / 1000 : undefined;
}

/**
 * @param {import("./pi.js").Model | undefined} model
 * @returns {number | undefined}
 */
function cacheSeconds(model) {
  // Without a figure for the long retention, it is taken to be OpenAI's day.
  return process.env.PI_CACHE_RETENTION === "long" ? (model?.promptCache?.long ?? 86_400) : model?.promptCache?.short;
}
