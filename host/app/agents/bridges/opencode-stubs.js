// This module gives opencode's requests the planner's stubs. opencode stores none, so they last as long as its process.

import { Planner } from "./planning.js";

/** @typedef {import("./opencode.js").Entry} Entry */

export class Stubs {
  #planner = new Planner();
  /** @type {Map<string, string>} Each text goes by its message and its call. */
  #texts = new Map();

  /**
   * @param {Entry[]} entries opencode's own copy for one request, which is changed in place.
   * @param {import("./protocol.js").Call} call
   * @param {() => object} describe This gives the request for the planner.
   */
  async addTo(entries, call, describe) {
    this.#apply(entries);
    const { stubs } = await this.#planner.plan(call, async () => ({ ...describe(), canCut: false }));
    for (const { id, callId, text } of stubs) this.#texts.set(`${id} ${callId}`, text);
    this.#apply(entries);
  }

  /** @param {Entry[]} entries */
  #apply(entries) {
    for (const { info, parts } of entries) {
      parts.forEach((part, place) => {
        const text = this.#texts.get(`${info.id} ${part.callID}`);
        if (!text || !part.state) return;
        const stub = part.state.status === "completed" ? { output: text, attachments: [] } : { error: text };
        parts[place] = { ...part, state: { ...part.state, ...stub } };
      });
    }
  }
}
