// The module "recap". Its reference is recap.d.ts.

import { call } from "./host.js";
import { perform } from "./loop.js";

export { HostError } from "./host.js";

/** @typedef {{ system?: string, user: string, maxTokens?: number }} Prompt */

export class Unsupported extends Error {}
export class InvalidSettings extends Error {}

/** @type {(text: string) => number} */
export const estimateTokens = (text) => call("estimate-tokens", text);

export const context = {
  messageDetails: () => call("message-details"),
  tail: () => call("tail"),
  systemPrompt: () => call("system-prompt"),
  previous: () => call("previous"),
  /** @type {(text: string) => number} */
  roomFor: (text) => call("room-for", text),
};

export const state = {
  load: () => JSON.parse(call("load-state") ?? "null") ?? undefined,
  /** @type {(value: unknown) => void} */
  save: (value) => call("save-state", JSON.stringify(value ?? null)),
};

export const providers = {
  /** @type {(id: string, options?: { maxChars?: number, focus?: string }) => Promise<string>} */
  summarize: async (id, { maxChars, focus } = {}) => {
    const { text, declined } = call("summarize", [id, maxChars && Math.max(0, Math.floor(maxChars)), focus]);
    if (text === undefined) throw new Unsupported(declined);
    return text;
  },
};

export const llm = {
  maxPromptTokens: () => call("run", { "max-prompt-tokens": null }),
  /** @type {(prompt: Prompt) => Promise<string>} */
  complete: async ({ system = "", user, maxTokens = 4096 }) => {
    if (typeof user !== "string") throw new TypeError("llm.complete takes { system, user, maxTokens }");
    return perform({ complete: { system, user, maxTokens: Math.ceil(maxTokens) } });
  },
  /** @type {(prompts: Prompt[]) => Promise<string[]>} */
  completeAll: (prompts) => Promise.all(prompts.map(llm.complete)),
};
