// The latest request and a count of the tools used. It shows TypeScript and the host's functions.

import type * as Contract from "recap:compaction/compaction-provider@1.0.0";
import { estimateTokens, log } from "recap:compaction/host@1.0.0";
import { previous } from "recap:context/context@1.0.0";

const REQUEST = "## Latest request\n";

export const compactionProvider: typeof Contract = {
  info: () => ({ label: "Counts what the agent did", version: "0.1.0" }),

  summarize({ messages, maxChars }: Contract.Request): string {
    // Only its own text: the rest of the previous summary quotes tool output, which could imitate these lines.
    const before = previous();
    const previousSummary = before?.isOwn ? before.text : "";
    const uses = new Map<string, number>();
    for (const [, name, count] of previousSummary.matchAll(/^- (\S+): (\d+) calls$/gm)) {
      uses.set(name, Number(count));
    }
    for (const { name } of messages.flatMap((message) => message.toolCalls)) {
      uses.set(name, (uses.get(name) ?? 0) + 1);
    }
    if (uses.size === 0) {
      throw { tag: "unsupported", val: "no tool was used" } satisfies Contract.ProviderError;
    }
    const earlier = previousSummary.split(REQUEST)[1]?.split("\n")[0];
    const request = messages.findLast(({ role }) => role === "user")?.text ?? earlier ?? "None.";
    const quoted = [...request.replace(/\s+/g, " ")].slice(0, maxChars / 4).join("");
    const tools = [...uses].map(([name, count]) => `- ${name}: ${count} calls`);
    const summary = `${REQUEST}${quoted}\n\n## Tools used\n${tools.join("\n")}`;
    log("debug", `wrote ${estimateTokens(summary)} tokens`);
    return summary;
  },
};
