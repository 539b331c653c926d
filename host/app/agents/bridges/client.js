// This module calls `recap serve` from Node or Bun.

import { readFile } from "node:fs/promises";
import defaults from "./defaults.js";
import { answerIn, post, route, unanswered } from "./protocol.js";

/** @typedef {{ url?: string, token?: string, tokenFile?: string }} Server */

/**
 * @param {Server} server
 * @returns {import("./protocol.js").Call}
 */
export function caller(server) {
  return async (name, request, timeoutMs, cancelled) => {
    const url = route(server.url, name);
    const token = server.token || (await readFile(server.tokenFile || defaults.tokenFile, "utf8"));
    const signal = AbortSignal.any([AbortSignal.timeout(timeoutMs), ...(cancelled ? [cancelled] : [])]);
    const response = await fetch(url, { ...post(token, request), signal }).catch((error) => {
      throw unanswered(url, error);
    });
    return answerIn(name, url, response.status, await response.text());
  };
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
