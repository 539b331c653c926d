// Asks `recap serve` for a summary, from Node or Bun.

import { readFile } from "node:fs/promises";
import defaults from "./defaults.js";
import { answerIn, GRACE_MS, post, route, unanswered } from "./protocol.js";

/** Node's fetch gives up after five minutes of silence. */
const MAX_TIMEOUT_MS = 290_000;

/** @typedef {{ url?: string, token?: string, tokenFile?: string }} Server */

/**
 * Throws if there is no summary.
 * @param {Server} server
 * @param {Record<string, unknown>} request
 * @param {number} patienceMs
 * @param {AbortSignal} [cancelled]
 * @returns {Promise<import("./protocol.js").Answer>}
 */
export async function summarize(server, request, patienceMs, cancelled) {
  const url = route(server.url);
  const timeoutMs = Math.ceil(Math.min(patienceMs, MAX_TIMEOUT_MS));
  const deadline = AbortSignal.timeout(timeoutMs + Math.min(GRACE_MS, Math.ceil(timeoutMs / 2)));
  const token = server.token || (await readFile(server.tokenFile || defaults.tokenFile, "utf8"));
  const signal = cancelled ? AbortSignal.any([cancelled, deadline]) : deadline;
  const response = await fetch(url, { ...post(token, request, timeoutMs), signal }).catch((error) => {
    throw unanswered(url, error);
  });
  return answerIn(url, response.status, await response.text());
}
