import { type Manifest, providers, type Request } from "recap";

export const manifest: Manifest = { label: "Adds a section to extractive", version: "0.1.0" };

export async function summarize({ messages, maxChars }: Request): Promise<string> {
  const tools = new Set(messages.flatMap(({ toolCalls }) => toolCalls.map(({ name }) => name)));
  const section = tools.size ? `\n\n## Tools used lately\n${[...tools].join(", ")}` : "";
  return (await providers.summarize("extractive", { maxChars: maxChars - section.length })) + section;
}
