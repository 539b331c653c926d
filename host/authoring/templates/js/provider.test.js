import assert from "node:assert/strict";
import test from "node:test";
import { compactionProvider } from "./provider.js";

const summarize = (previousSummary, asked) =>
  compactionProvider.summarize({
    previousSummary,
    messages: asked.map((text) => ({ role: "user", text })),
    maxChars: 100,
  });

test("keeps the first request and the newest", () => {
  const previous = summarize(undefined, ["Plan a trip"]);
  const summary = summarize(previous, [...Array(9).fill("Find a hotel"), "Book it"]);
  assert.ok(summary.includes("- Plan a trip") && summary.endsWith("- Book it"));
  assert.ok(summary.length <= 100);
});
