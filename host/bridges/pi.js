// A pi extension that gets each compaction's summary from `recap serve`.

import { summarize } from "./client.js";
import { PATIENCE_MS } from "./protocol.js";

/**
 * @typedef {object} Preparation
 * @property {unknown[]} messagesToSummarize
 * @property {unknown[]} turnPrefixMessages
 * @property {string} [previousSummary]
 * @property {Record<"read" | "written" | "edited", Set<string>>} fileOps
 * @property {string} firstKeptEntryId
 * @property {number} tokensBefore
 *
 * @typedef {object} BeforeCompact
 * @property {Preparation} preparation
 * @property {{ type: string, details?: { readFiles?: string[], modifiedFiles?: string[] } }[]} branchEntries
 * @property {string} [customInstructions]
 * @property {string} reason
 * @property {AbortSignal} signal
 *
 * @typedef {{ hasUI: boolean, ui: { notify(message: string, level: "warning"): void } }} Context
 */

/** @param {{ on(name: string, handler: (event: BeforeCompact, context: Context) => Promise<unknown>): void }} pi */
export default function recapBridge(pi) {
  pi.on("session_before_compact", async (event, context) => {
    const { firstKeptEntryId, tokensBefore } = event.preparation;
    const server = { url: process.env.RECAP_URL, token: process.env.RECAP_TOKEN };
    try {
      const { summary, readFiles, modifiedFiles } = await summarize(server, request(event), PATIENCE_MS, event.signal);
      return { compaction: { summary, firstKeptEntryId, tokensBefore, details: { readFiles, modifiedFiles } } };
    } catch (error) {
      if (event.signal.aborted) return { cancel: true };
      const warning = `recap-bridge: pi's own summarizer takes over. ${error}`;
      if (context.hasUI) context.ui.notify(warning, "warning");
      else console.warn(warning);
      return undefined;
    }
  });
}

/**
 * @param {BeforeCompact} event
 * @returns {Record<string, unknown>}
 */
function request({ preparation, branchEntries, customInstructions, reason }) {
  const { messagesToSummarize, turnPrefixMessages, previousSummary, fileOps } = preparation;
  // pi forgets the file lists of a compaction that an extension made.
  const earlier = branchEntries.findLast((entry) => entry.type === "compaction")?.details;
  return {
    messages: [...messagesToSummarize, ...turnPrefixMessages],
    previousSummary,
    provider: process.env.RECAP_PROVIDER,
    focus: customInstructions,
    trigger: reason,
    suffix: {
      splitTurnMessages: turnPrefixMessages.length,
      readFiles: [...(earlier?.readFiles ?? []), ...fileOps.read],
      modifiedFiles: [...(earlier?.modifiedFiles ?? []), ...fileOps.written, ...fileOps.edited],
    },
  };
}
