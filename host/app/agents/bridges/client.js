// This module calls `recap serve` from Node or Bun.

import { readFile } from "node:fs/promises";
import defaults from "./defaults.js";
import { answerIn, GRACE_MS, post, route, unanswered, withoutFallback } from "./protocol.js";

/** Node's fetch gives up after five minutes of silence. */
const MAX_TIMEOUT_MS = 290_000;

/** @typedef {{ url?: string, token?: string, tokenFile?: string }} Server */

/**
 * This throws if there is no summary.
 * @param {Server} server
 * @param {Record<string, unknown>} request
 * @param {number} maxTimeoutMs
 * @param {AbortSignal} [cancelled]
 * @returns {Promise<import("./protocol.js").Answer>}
 */
export async function summarize(server, request, maxTimeoutMs, cancelled) {
  const timeoutMs = Math.ceil(Math.min(maxTimeoutMs, MAX_TIMEOUT_MS));
  const deadline = AbortSignal.timeout(timeoutMs + Math.min(GRACE_MS, Math.ceil(timeoutMs / 2)));
  return await call(server, "summarize", withoutFallback(request, timeoutMs), [deadline, cancelled]);
}

/**
 * @param {Server} server
 * @param {"summarize" | "recall"} name
 * @param {Record<string, unknown>} request
 * @param {(AbortSignal | undefined)[]} signals
 * @returns {Promise<any>}
 */
export async function call(server, name, request, signals) {
  const url = route(server.url, name);
  const token = server.token || (await readFile(server.tokenFile || defaults.tokenFile, "utf8"));
  const signal = AbortSignal.any(signals.filter((it) => it !== undefined));
  const response = await fetch(url, { ...post(token, request), signal }).catch((error) => {
    throw unanswered(url, error);
  });
  return answerIn(url, response.status, await response.text(), name === "recall" ? "text" : "summary");
}

/**
 * Providers never see an image's data, which is most of the bytes in the messages of pi and OpenClaw.
 * Only a block in a list of content is an image. A tool's arguments may have any shape, and stay as they are.
 * @param {any} value
 * @param {string} [key] The key that it stands under.
 * @returns {unknown}
 */
export function withoutImageData(value, key) {
  if (typeof value !== "object" || value === null || value.toJSON || key === "arguments") return value;
  if (!Array.isArray(value)) {
    return Object.fromEntries(Object.entries(value).map(([name, field]) => [name, withoutImageData(field, name)]));
  }
  return value.map((item) =>
    key === "content" && item?.type === "image" ? { type: "image", mimeType: item.mimeType } : withoutImageData(item),
  );
}
