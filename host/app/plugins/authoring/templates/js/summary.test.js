import assert from "node:assert/strict";
import test from "node:test";
import { listRequests } from "./summary.js";

test("keeps the first request and the newest", () => {
  const previous = listRequests("", ["Plan a trip"], 100);
  const summary = listRequests(previous, [...Array(9).fill("Find a hotel"), "Book it"], 100);
  assert.ok(summary.includes("- Plan a trip") && summary.endsWith("- Book it"));
  assert.ok(summary.length <= 100);
});
