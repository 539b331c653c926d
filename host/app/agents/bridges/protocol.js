// This module knows what `recap serve` takes and answers. It imports nothing of Node's, which Claude Code's hooks lack.

import defaults from "./defaults.js";

/** The bridge waits this much longer, so that the server's own account of a timeout can arrive. */
export const GRACE_MS = 1000;
/** This applies to an agent that sets no limit of its own. */
export const TIMEOUT_MS = 180_000;
/** Node's fetch gives up after five minutes of silence. */
export const MAX_TIMEOUT_MS = 290_000;
/** Each route's answer has this field, of this type, which tells it from another program's. */
const ANSWER_FIELDS = {
  summarize: ["summary", "string"],
  prepare: ["outcome", "string"],
  commit: ["summary", "string"],
  plan: ["isPlanning", "boolean"],
  prompts: ["prompts", "object"],
  replies: ["id", "number"],
  recall: ["text", "string"],
  last: ["text", "string"],
};

/**
 * @typedef {object} Answer
 * @property {string} summary
 * @property {string[]} readFiles
 * @property {string[]} modifiedFiles
 * @property {number} messagesKept
 * @property {{ problem?: string }} [archive]
 *
 * @typedef {keyof typeof ANSWER_FIELDS} Route
 * @typedef {(name: Route, request: object, timeoutMs: number, signal?: AbortSignal) => Promise<any>} Call
 */

/**
 * @param {string | undefined} server
 * @param {Route} name
 * @returns {string}
 */
export function route(server, name) {
  return `${(server || defaults.url).replace(/\/+$/, "")}/v1/${name}`;
}

/**
 * @param {string} token
 * @param {object} request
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
 * @param {string} url
 * @param {any} error
 * @returns {Error}
 */
export function unanswered(url, error) {
  return new Error(`no answer from ${url} (${error.cause?.code ?? error.message}). Is \`recap serve\` running?`);
}

/**
 * This throws an error with the `status` if the route gave no answer.
 * @param {Route} name
 * @param {string} url
 * @param {number} status
 * @param {string} body
 * @returns {any}
 */
export function answerIn(name, url, status, body) {
  let answer;
  try {
    answer = JSON.parse(body);
  } catch {
    // Whatever answered is not recap, which the error below says.
  }
  const [field, type] = ANSWER_FIELDS[name];
  if (status === 200 && typeof answer?.[field] === type) return answer;
  const message = answer?.error?.message ?? `${url} answered with status ${status} and no ${field}`;
  throw Object.assign(new Error(message), { status });
}
