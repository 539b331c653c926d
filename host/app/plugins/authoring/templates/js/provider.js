import { providers } from "recap";

export const manifest = { label: "Adds a section to extractive", version: "0.1.0" };

/** @type {(request: import("recap").Request) => Promise<string>} */
export async function summarize({ messages, maxChars }) {
  const tools = new Set(messages.flatMap(({ toolCalls }) => toolCalls.map(({ name }) => name)));
  const section = tools.size ? `\n\n## Tools used lately\n${[...tools].join(", ")}` : "";
  return (await providers.summarize("extractive", { maxChars: maxChars - section.length })) + section;
}
