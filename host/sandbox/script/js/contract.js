// The imports of the WIT as jco presents them, for a project that runs without its build.

import { context } from "./api.js";
import { ask, call } from "./host.js";

export { estimateTokens } from "./api.js";
export const { messageDetails, tail, systemPrompt, previous, roomFor } = context;

/** @type {(payload: unknown, message?: string) => never} */
function refuse(payload, message) {
  throw Object.assign(new Error(message), { payload });
}

/** @type {(answer: import("./host.js").Answer) => { tag: "ok" | "err", val: any }} */
function asResult({ value, kind, message }) {
  return kind ? { tag: "err", val: { tag: kind, val: message } } : { tag: "ok", val: value };
}

/** @type {(hostCall: object) => any} */
function run(hostCall) {
  const { tag, val } = asResult(ask("run", hostCall));
  return tag === "ok" ? val : refuse(val, val.val);
}

/** @type {(level: string, text: string) => void} */
export const log = (level, text) => call("log", [level, text]);
export const maxPromptTokens = () => run({ "max-prompt-tokens": null });
/** @type {(prompt: object) => string} */
export const complete = (prompt) => run({ complete: prompt });
/** @type {(prompts: object[]) => object[]} */
export const completeAll = (prompts) =>
  call(
    "run-all",
    prompts.map((complete) => ({ complete })),
  ).map(asResult);
export const load = () => call("load-state");

/** @param {string} text */
export function save(text) {
  const { kind, message } = ask("save-state", text);
  if (kind) refuse(message, message);
}
