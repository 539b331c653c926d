// This module offers recall as a tool, in the form that OpenClaw and pi both take.

import tool from "./tool.js";

const TIMEOUT_MS = 30_000;

/**
 * A failure is thrown, and both agents show it to their model.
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
      const { text } = await call("recall", question, TIMEOUT_MS, cancelled);
      return { content: [{ type: "text", text }], details: {} };
    },
  };
}
