/// <reference path="./recap.d.ts" />
// Keeps the user's first request and as many of the newest as fit.

import { context } from "recap";

/** @type {import("recap").Manifest} */
export const manifest = { label: "Keeps the user's requests", version: "0.1.0" };

const HEADING = "## What the user asked for";

/**
 * @param {import("recap").Request} request
 * @returns {string}
 */
export function summarize({ messages, maxChars }) {
  // The new summary replaces the previous one, so that is carried over, whoever wrote it.
  const earlier = (context.previous()?.text ?? "").split("\n").filter((line) => line && line !== HEADING);
  const asked = messages.filter(({ role }) => role === "user").map(({ text }) => text.trim().replace(/\s+/g, " "));
  const lines = [HEADING, ...earlier, ...asked.map((text) => `- ${text}`)].map((line) => line.slice(0, maxChars / 3));

  let used = lines.join("\n").length;
  while (used > maxChars && lines.length > 2) {
    used -= lines.splice(2, 1)[0].length + 1;
  }
  return lines.join("\n");
}
