// This module gives opencode the tool for recall, and `/recap`.

import { COMMAND, lastCompaction, recall } from "./recall.js";
import tool from "./tool.js";

const TOAST_MS = 15_000;

/** @typedef {{ command?: Record<string, { template: string, description?: string }> }} Config */

/**
 * @param {import("./protocol.js").Call} call
 * @param {{ showToast(request: { body: object }): Promise<unknown> }} tui
 */
export function recallIn(call, tui) {
  let isOwnCommand = false;
  const hooks = {
    tool: {
      [tool.name]: {
        description: tool.description,
        // Some versions take only Zod's schemas here, and fail every request on any other.
        args: {},
        execute: (/** @type {Record<string, unknown>} */ question, /** @type {{ abort?: AbortSignal }} */ context) =>
          recall(call, question, context.abort),
      },
    },

    /**
     * @param {{ toolID: string }} input
     * @param {{ jsonSchema?: object }} definition
     */
    "tool.definition": async ({ toolID }, definition) => {
      if (toolID === tool.name) definition.jsonSchema = tool.parameters;
    },

    /** @param {{ command: string, sessionID: string }} input */
    "command.execute.before": async ({ command, sessionID }) => {
      if (command !== COMMAND.name || !isOwnCommand) return;
      const message = await lastCompaction(call, sessionID, { withSummary: false });
      await tui.showToast({ body: { title: COMMAND.name, variant: "info", message, duration: TOAST_MS } });
      // Only an error keeps opencode from sending the whole conversation to the model after a command.
      throw new Error(message);
    },
  };
  /**
   * A command of the user's own keeps its name.
   * @param {Config} config
   */
  const addCommand = (config) => {
    isOwnCommand = !config.command?.[COMMAND.name];
    config.command = { [COMMAND.name]: { template: "", description: COMMAND.description }, ...config.command };
  };
  return { hooks, addCommand };
}
