import assert from "node:assert/strict";
import test from "node:test";
import { summarize } from "../{{entry}}";
import { message, providers, request } from "./recap.js";

test("adds the tools to the text of extractive", async (t) => {
  t.mock.method(providers, "summarize", async (id) => `By ${id}.`);
  const reply = message("assistant", "", { toolCalls: [{ id: "1", name: "grep", arguments: "{}" }] });
  assert.equal(await summarize(request([reply, reply])), "By extractive.\n\n## Tools used lately\ngrep");
});
