// A fake host, which takes the place of "recap" in unit tests. Replace an answer with `t.mock.method`.

const none = () => undefined;
export const context = {
  messageDetails: () => [],
  tail: () => [],
  previous: none,
  systemPrompt: none,
  roomFor: () => 8000,
};
export const state = { load: none, save: none };
export const providers = { summarize: async () => "A summary." };
export const llm = {
  complete: async () => "An answer.",
  completeAll: (prompts) => Promise.all(prompts.map((prompt) => llm.complete(prompt))),
  maxPromptTokens: () => 16_000,
};
export const estimateTokens = (text) => Math.ceil(text.length / 4);
export class Unsupported extends Error {}
export class InvalidSettings extends Error {}
export class HostError extends Error {}

export const message = (role, text, fields) => ({ role, text, thinking: "", toolCalls: [], images: [], ...fields });
export function request(messages, fields) {
  const usual = { instructions: "", identifierPolicy: "strict", trigger: "manual", part: { number: 1, total: 1 } };
  return { ...usual, messages, maxChars: 8000, settings: {}, ...fields };
}
