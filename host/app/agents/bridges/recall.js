// This module offers recall as a tool, and the session's last compaction as a command.

import tool from "./tool.js";

const TIMEOUT_MS = 30_000;

export const COMMAND = { name: "recap", description: "Show this session's last compaction" };

/**
 * A failure is thrown, and each agent shows it to its model.
 * @param {import("./protocol.js").Call} call
 * @param {Record<string, unknown>} question
 * @param {AbortSignal} [cancelled]
 * @returns {Promise<string>}
 */
export async function recall(call, { handle, query, entry, limit }, cancelled) {
  return (await call("recall", { handle, query, entry, limit }, TIMEOUT_MS, cancelled)).text;
}

/**
 * This is the form that OpenClaw and pi both take.
 * @param {import("./protocol.js").Call} call
 * @returns {object}
 */
export function recallTool(call) {
  return {
    ...tool,
    label: "Recall",
    /**
     * @param {string} _callId
     * @param {Record<string, unknown>} question
     * @param {AbortSignal} [cancelled]
     */
    async execute(_callId, question, cancelled) {
      return { content: [{ type: "text", text: await recall(call, question, cancelled) }], details: {} };
    },
  };
}

/**
 * This gives the command's output, which is the reason if it fails.
 * @param {import("./protocol.js").Call} call
 * @param {string | undefined} conversation
 * @param {{ withSummary: boolean }} options
 * @returns {Promise<string>}
 */
export async function lastCompaction(call, conversation, { withSummary }) {
  if (!conversation) return "There is no session here yet.";
  try {
    const { text, summary } = await call("last", { conversation }, TIMEOUT_MS);
    return withSummary && summary ? `${summary}\n\n${text}` : text;
  } catch (error) {
    return `recap-bridge: ${/** @type {Error} */ (error).message}`;
  }
}
