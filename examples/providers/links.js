// The text of `extractive`, and one more section: the links that people gave. It shows `providers`.

import { context, providers } from "recap";

export const manifest = { label: "Adds people's links to extractive", version: "0.1.0", license: "MIT" };

const HEADING = "\n\n## Links that people gave\n";

/**
 * @param {import("recap").Request} request
 * @returns {Promise<string>}
 */
export async function summarize({ messages, maxChars }) {
  // `extractive` carries its own text over, so only this section is ours to carry.
  const previous = context.previous();
  const earlier = previous?.isOwn ? previous.text.split(HEADING).slice(1) : [];
  const said = messages.filter(({ role }) => role === "user").map(({ text }) => text);
  const links = [...new Set([...earlier, ...said].join("\n").match(/https?:\/\/[^\s<>"]*[\w/]/g))];
  while (links.join("\n").length > maxChars / 10) links.shift();
  const section = links.length > 0 ? HEADING + links.join("\n") : "";
  return (await providers.summarize("extractive", { maxChars: maxChars - section.length })) + section;
}
