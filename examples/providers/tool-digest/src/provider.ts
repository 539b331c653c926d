// The latest request and a count of the tools used. It shows TypeScript and the host's functions.

import { context, estimateTokens, type Manifest, type Request, Unsupported } from "recap";

export const manifest: Manifest = { label: "Counts what the agent did", version: "0.1.0" };

const EARLIER = "\n\n## From an earlier summarizer\n";
const REQUEST = "## Latest request\n";

export function summarize({ messages, maxChars }: Request): string {
  // Another summarizer's text is carried over unread: it may quote tool output, which could imitate these lines.
  const { text = "", isOwn = false } = context.previous() ?? {};
  const [previousSummary, ...inherited] = isOwn ? text.split(EARLIER) : ["", text];
  const uses = new Map<string, number>();
  for (const [, name, count] of previousSummary.matchAll(/^- (\S+): (\d+) calls$/gm)) {
    uses.set(name, Number(count));
  }
  for (const { name } of messages.flatMap((message) => message.toolCalls)) {
    uses.set(name, (uses.get(name) ?? 0) + 1);
  }
  if (uses.size === 0) {
    throw new Unsupported("no tool was used");
  }
  const earlier = previousSummary.split(REQUEST)[1]?.split("\n")[0];
  const request = messages.findLast(({ role }) => role === "user")?.text ?? earlier ?? "None.";
  const quoted = [...request.replace(/\s+/g, " ")].slice(0, maxChars / 4).join("");
  const tools = [...uses].map(([name, count]) => `- ${name}: ${count} calls`);
  const digest = `${REQUEST}${quoted}\n\n## Tools used\n${tools.join("\n")}`;
  const summary = [digest, ...inherited].filter(Boolean).join(EARLIER);
  console.debug(`wrote ${estimateTokens(summary)} tokens`);
  return summary;
}
