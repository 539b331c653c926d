/// <reference path="./recap.d.ts" />
// Compacts a long conversation after a pause, when its prompt cache has expired anyway.

/** @type {import("recap").Manifest} */
export const manifest = { label: "Compacts after a pause", version: "0.1.0" };

/**
 * @param {import("recap").PlanRequest} request
 * @returns {import("recap").Decision | undefined}
 */
export function plan({ messages, tokens, isCacheWarm }) {
  if (isCacheWarm || tokens < 60_000) return undefined;
  // To drop only some tool results, return their indexes instead, as in { stubs: [12, 14] }.
  return { cut: messages.length - 20 };
}
