// Asks `recap serve` for a summary.

import { readFile } from "node:fs/promises";
import defaults from "./defaults.js";

/** Node's fetch gives up after five minutes of silence. */
const MAX_TIMEOUT_MS = 290_000;
/** Lets the server's own account of a timeout arrive. */
const GRACE_MS = 1000;

/**
 * @typedef {{ url?: string, token?: string, tokenFile?: string }} Server
 * @typedef {{ summary: string, readFiles: string[], modifiedFiles: string[] }} Answer
 */

/**
 * Throws if there is no summary. The agent's own summarizer is the fallback, so recap's stays off.
 * @param {Server} server
 * @param {Record<string, unknown>} request
 * @param {number} patienceMs
 * @param {AbortSignal | undefined} cancelled
 * @returns {Promise<Answer>}
 */
export async function summarize(server, request, patienceMs, cancelled) {
  const url = `${(server.url || defaults.url).replace(/\/+$/, "")}/v1/summarize`;
  const timeoutMs = Math.ceil(Math.min(patienceMs, MAX_TIMEOUT_MS));
  const deadline = AbortSignal.timeout(timeoutMs + Math.min(GRACE_MS, Math.ceil(timeoutMs / 2)));
  const token = (server.token || (await readFile(server.tokenFile || defaults.tokenFile, "utf8"))).trim();
  // An invalid header's value would be quoted in fetch's error.
  if (!/^[!-~]+$/.test(token)) throw new Error("the token must be one word of ASCII");

  const response = await fetch(url, {
    method: "POST",
    headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
    body: JSON.stringify({ ...request, fallback: false, timeoutMs }, withoutImageData),
    signal: cancelled ? AbortSignal.any([cancelled, deadline]) : deadline,
  }).catch((error) => {
    throw new Error(`no answer from ${url} (${error.cause?.code ?? error.message}). Is \`recap serve\` running?`);
  });
  const answer = /** @type {Answer & { error?: { message: string } }} */ (await response.json().catch(() => ({})));
  if (!response.ok || typeof answer.summary !== "string") {
    throw new Error(answer.error?.message ?? `${url} answered with status ${response.status} and no summary`);
  }
  return answer;
}

/**
 * Providers never see an image's data, which is most of a conversation's bytes.
 * @param {string} _key
 * @param {any} value
 * @returns {unknown}
 */
function withoutImageData(_key, value) {
  return value?.type === "image" ? { type: "image", mimeType: value.mimeType } : value;
}
