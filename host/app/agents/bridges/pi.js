// This pi extension gets each compaction's summary from `recap serve`, and adds recall.

import { summarize, withoutImageData } from "./client.js";
import { TIMEOUT_MS } from "./protocol.js";
import { recallTool } from "./recall.js";

/**
 * @typedef {object} Preparation
 * @property {object[]} messagesToSummarize
 * @property {object[]} turnPrefixMessages
 * @property {string} [previousSummary]
 * @property {Record<"read" | "written" | "edited", Set<string>>} fileOps
 * @property {string} firstKeptEntryId
 * @property {number} tokensBefore
 *
 * @typedef {{ type: string, id: string, message?: object, details?: { readFiles?: string[], modifiedFiles?: string[] } }} Entry
 *
 * @typedef {object} BeforeCompact
 * @property {Preparation} preparation
 * @property {Entry[]} branchEntries
 * @property {string} [customInstructions]
 * @property {string} reason
 * @property {AbortSignal} signal
 *
 * @typedef {object} Context
 * @property {boolean} hasUI
 * @property {{ notify(message: string, level: "warning"): void }} ui
 * @property {{ getSessionId(): string }} sessionManager
 */

/**
 * @param {object} pi
 * @param {(name: string, handler: (event: BeforeCompact, context: Context) => Promise<unknown>) => void} pi.on
 * @param {(tool: object) => void} pi.registerTool
 */
export default function recapBridge(pi) {
  const server = { url: process.env.RECAP_URL, token: process.env.RECAP_TOKEN };
  pi.registerTool(recallTool(server));
  pi.on("session_before_compact", async (event, context) => {
    const { firstKeptEntryId, tokensBefore } = event.preparation;
    try {
      const conversation = context.sessionManager.getSessionId();
      const answer = await summarize(server, { ...request(event), conversation }, TIMEOUT_MS, event.signal);
      const { summary, readFiles, modifiedFiles, archive } = answer;
      if (archive?.problem) warn(context, archive.problem);
      return { compaction: { summary, firstKeptEntryId, tokensBefore, details: { readFiles, modifiedFiles } } };
    } catch (error) {
      if (event.signal.aborted) return { cancel: true };
      warn(context, `pi's own summarizer takes over. ${error}`);
      return undefined;
    }
  });
}

/**
 * @param {Context} context
 * @param {string} problem
 */
function warn(context, problem) {
  if (context.hasUI) context.ui.notify(`recap-bridge: ${problem}`, "warning");
  else console.warn(`recap-bridge: ${problem}`);
}

/**
 * @param {BeforeCompact} event
 * @returns {Record<string, unknown>}
 */
function request({ preparation, branchEntries, customInstructions, reason }) {
  const { messagesToSummarize, turnPrefixMessages, previousSummary, fileOps } = preparation;
  // pi forgets the file lists of a compaction that an extension made.
  const earlier = branchEntries.findLast((entry) => entry.type === "compaction")?.details;
  const ids = new Map(branchEntries.map((entry) => [entry.message, entry.id]));
  const span = [...messagesToSummarize, ...turnPrefixMessages];
  return {
    messages: withoutImageData(span.map((message) => ({ ...message, id: ids.get(message) }))),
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
