// This module asks the operator's planner what to do before a request. Whatever fails here, the request goes on.

/** A planner's first call may include two seconds of loading and two of running, and stubs wait for the archive. */
const PLAN_TIMEOUT_MS = 10_000;
/** The question whether there is a planner takes the server no work. */
const PROBE_TIMEOUT_MS = 1000;
/** After a failure the server is left alone for this long, so that not every request waits for it. */
const PAUSE_MS = 60_000;

/**
 * @typedef {{ messagesKept: number }} Cut It goes back to the server as it came.
 * @typedef {{ id?: string, callId: string, text: string }} Stub
 * @typedef {{ cut?: Cut | null, stubs: Stub[], occasion?: object | null }} Plan
 */

export class Planner {
  #pausedUntil = 0;

  /**
   * The conversation is gathered and sent only if the server plans for this agent.
   * @param {import("./protocol.js").Call} call
   * @param {() => Promise<object | undefined>} gather
   * @param {AbortSignal} [signal]
   * @returns {Promise<Plan>}
   */
  async plan(call, gather, signal) {
    return (await this.settings(call, signal)) ? this.decide(call, gather, signal) : { stubs: [] };
  }

  /**
   * This gives nothing unless the server plans for this agent.
   * @param {import("./protocol.js").Call} call
   * @param {AbortSignal} [signal]
   * @returns {Promise<{ cacheSeconds: number | null } | undefined>}
   */
  async settings(call, signal) {
    const answer = await this.#attempt(() => call("plan", { messages: [] }, PROBE_TIMEOUT_MS, signal), signal);
    return answer?.isPlanning ? answer : undefined;
  }

  /**
   * @param {import("./protocol.js").Call} call
   * @param {() => Promise<object | undefined>} gather
   * @param {AbortSignal} [signal]
   * @returns {Promise<Plan>}
   */
  async decide(call, gather, signal) {
    const asking = async () => {
      const request = await gather();
      return request && call("plan", request, PLAN_TIMEOUT_MS, signal);
    };
    return (await this.#attempt(asking, signal)) ?? { stubs: [] };
  }

  /**
   * @param {() => Promise<any>} work
   * @param {AbortSignal} [signal]
   */
  async #attempt(work, signal) {
    if (Date.now() < this.#pausedUntil) return undefined;
    return work().catch(() => {
      if (!signal?.aborted) this.pause();
    });
  }

  /**
   * This gives the history the usage of the first request after a change.
   * @param {import("./protocol.js").Call} call
   * @param {{ occasion: object, usage: object }} after
   */
  async report(call, after) {
    await call("plan", { messages: [], after }, PROBE_TIMEOUT_MS).catch(() => {});
  }

  pause(ms = PAUSE_MS) {
    this.#pausedUntil = Date.now() + ms;
  }
}
