// This module knows what `recap serve` takes and answers. It imports nothing of Node's, which Claude Code's hooks lack.

import defaults from "./defaults.js";

/** The bridge waits this much longer, so that the server's own account of a timeout can arrive. */
export const GRACE_MS = 1000;
/** This applies to an agent that sets no limit of its own. */
export const TIMEOUT_MS = 180_000;

/**
 * @typedef {object} Answer
 * @property {string} summary
 * @property {string[]} readFiles
 * @property {string[]} modifiedFiles
 * @property {number} messagesKept
 * @property {{ problem?: string }} [archive]
 */

/**
 * @param {string | undefined} server
 * @param {"summarize" | "recall"} name
 * @returns {string}
 */
export function route(server, name) {
  return `${(server || defaults.url).replace(/\/+$/, "")}/v1/${name}`;
}

/**
 * @param {string} token
 * @param {Record<string, unknown>} request
 * @returns {{ method: string, headers: Record<string, string>, body: string }}
 */
export function post(token, request) {
  // An invalid header's value would be quoted in fetch's error.
  if (!/^[!-~]+$/.test(token.trim())) throw new Error("the token must be one word of ASCII");
  return {
    method: "POST",
    headers: {
      authorization: `Bearer ${token.trim()}`,
      "content-type": "application/json",
      "x-recap-agent": defaults.agent,
    },
    body: JSON.stringify(request),
  };
}

/**
 * The agent's own summarizer is the fallback, so recap's stays off.
 * @param {Record<string, unknown>} request
 * @param {number} timeoutMs
 * @returns {Record<string, unknown>}
 */
export function withoutFallback(request, timeoutMs) {
  return { ...request, fallback: false, timeoutMs };
}

/**
 * @param {string} url
 * @param {any} error
 * @returns {Error}
 */
export function unanswered(url, error) {
  return new Error(`no answer from ${url} (${error.cause?.code ?? error.message}). Is \`recap serve\` running?`);
}

/**
 * This throws if the answer lacks `field`.
 * @param {string} url
 * @param {number} status
 * @param {string} body
 * @param {"summary" | "text"} field
 * @returns {any}
 */
export function answerIn(url, status, body, field) {
  let answer;
  try {
    answer = JSON.parse(body);
  } catch {
    // Whatever answered is not recap, which the error below says.
  }
  if (status === 200 && typeof answer?.[field] === "string") return answer;
  throw new Error(answer?.error?.message ?? `${url} answered with status ${status} and no ${field}`);
}
