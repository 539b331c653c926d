// This module gives Claude Code the tool for recall, and the command that shows the last compaction.

import { caller } from "./claude-code-session.js";
import { COMMAND, lastCompaction, recall } from "./recall.js";
import tool from "./tool.js";

/** Claude Code has a `/recap` of its own. */
export const COMMAND_NAME = "recap-last";
export const TOOL_NAME = `mcp__recap-bridge__${tool.name}`;

/** @typedef {import("./claude-code-session.js").Engine} Engine */

/**
 * A policy may refuse either, and compaction needs neither.
 * @param {Engine} $
 */
export async function registerRecall($) {
  const { name, description, parameters: inputSchema } = tool;
  await Promise.allSettled([
    $.tool.register({ name, description, inputSchema, isDeferred: false, isReadOnly: true, isConcurrencySafe: true }),
    $.command.register({ ...COMMAND, name: COMMAND_NAME }),
  ]);
}

/**
 * Claude Code takes every plugin's tool for one that writes, and would ask each time. A rule that denies it still holds.
 * @param {Engine} _$
 * @param {object} event
 * @param {(event: object) => Promise<{ decision: string }>} next
 */
export async function allowRecall(_$, event, next) {
  const verdict = await next(event);
  return verdict.decision === "ask" ? { decision: "allow" } : verdict;
}

/**
 * @param {Engine} $
 * @param {Record<string, unknown>} question
 * @param {{ signal: AbortSignal }} next
 */
export async function runRecall($, question, next) {
  try {
    return { result: await recall(caller($), question, next.signal) };
  } catch (error) {
    return { deny: /** @type {Error} */ (error).message };
  }
}

/**
 * The output stays out of the model's context, which has the summary already.
 * @param {Engine} $
 */
export async function showLast($) {
  const text = await lastCompaction(caller($), await $.session.id(), { withSummary: true });
  return { text, isTextDisplayOnly: true };
}
