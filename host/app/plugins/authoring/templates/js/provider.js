// What recap calls.

import { previous } from "recap:context/context@1.0.0";
import { listRequests } from "./summary.js";

/** @type {typeof import("recap:compaction/compaction-provider@1.0.0")} */
export const compactionProvider = {
  info: () => ({ label: "Keeps the user's requests", version: "0.1.0" }),

  // To hand over to the built-in summarizer: throw { tag: "unsupported", val: "why" }.
  summarize({ messages, maxChars }) {
    const asked = messages.filter(({ role }) => role === "user").map(({ text }) => text);
    return listRequests(previous()?.text ?? "", asked, maxChars);
  },
};
