// This module has a slow summary written before the agent needs it, and commits it at the compaction.
//
// The server decides whether a summary is needed, is there already or is stale, so asking again costs no tokens.

import { ask } from "./lending.js";
import { MAX_TIMEOUT_MS, TIMEOUT_MS } from "./protocol.js";

/** All that comes after this share of the threshold stays in the tail, so an earlier start would cost tokens. */
const NEAR = 0.85;
/** A commit that waits in vain leaves this long for a usual request, which stops the job and archives the span. */
const RESERVE_MS = 10_000;

/**
 * @typedef {import("./protocol.js").Call} Call
 * @typedef {{ request: object, model?: import("./lending.js").Model }} Work
 */

export class Preparer {
  /** @type {AbortController | undefined} */
  #running;
  /** The summarizer is quick, so nothing is sent until the next compaction. */
  #isNeedless = false;
  #compactions = 0;

  /**
   * This never throws, since the compaction itself reports what is wrong.
   * @param {Call} call
   * @param {{ tokens: number, threshold: number }} usage
   * @param {() => Promise<Work | undefined>} gather
   */
  async prepareIfNear(call, { tokens, threshold }, gather) {
    if (this.#running || this.#isNeedless || tokens < NEAR * threshold) return;
    const [running, compactions] = [new AbortController(), this.#compactions];
    this.#running = running;
    try {
      const work = await gather();
      if (!work || compactions !== this.#compactions) return;
      const options = { model: work.model, timeoutMs: MAX_TIMEOUT_MS, signal: running.signal };
      const { outcome } = await ask(call, "prepare", work.request, options);
      this.#isNeedless = outcome === "not-needed" && compactions === this.#compactions;
    } catch {
      // The next step asks again.
    } finally {
      this.#running = undefined;
    }
  }

  /**
   * This gives the prepared summary, if there is one that fits.
   * @param {Call} call
   * @param {object} request
   * @param {{ threshold?: number, unsentTokens?: number, signal?: AbortSignal }} options
   * @returns {Promise<import("./protocol.js").Answer | undefined>}
   */
  async commit(call, request, { threshold, unsentTokens = 0, signal }) {
    const wasNeedless = this.#isNeedless;
    [this.#isNeedless, this.#compactions] = [false, this.#compactions + 1];
    if (wasNeedless || !threshold) return undefined;
    // A longer tail would soon need the next compaction.
    const maxExtraTokens = Math.floor(threshold / 3 - unsentTokens);
    if (maxExtraTokens < 0) return undefined;
    try {
      return await ask(call, "commit", { ...request, maxExtraTokens }, { timeoutMs: TIMEOUT_MS - RESERVE_MS, signal });
    } catch (error) {
      if ([404, 504].includes(/** @type {{ status: number }} */ (error).status)) return undefined;
      throw error;
    }
  }

  stop() {
    this.#running?.abort();
  }
}

/**
 * A commit and the request after it share one limit.
 * @param {number} started When the compaction began.
 * @returns {number}
 */
export function timeLeftMs(started) {
  return Math.min(Math.max(started + TIMEOUT_MS - Date.now(), RESERVE_MS), TIMEOUT_MS);
}
