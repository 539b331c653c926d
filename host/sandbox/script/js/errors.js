// Describes an exception in terms of the author's own source.

import { InvalidSettings, Unsupported } from "./api.js";
import { inspect } from "./globals.js";
import { call, HostError } from "./host.js";
import { originsOf } from "./source_map.js";

const SHOWN_CALLERS = 4;
const NO_NODE = "A plugin runs without Node";
/** @type {[RegExp, string][]} */
const ADVICE = [
  [/^(require|module|exports) is not defined/, `${NO_NODE}, as an ES module: export function summarize(request) {}`],
  [/^process is not defined/, `${NO_NODE}. Take values from request.settings, and throw to give up`],
  [/^Buffer is not defined/, `${NO_NODE}. Use TextEncoder and Uint8Array`],
  [/^(XMLHttpRequest|WebSocket) is not defined/, "Call services with fetch"],
  [
    /^Could not find export .* in module 'recap:/,
    'recap.d.ts lists what "recap" exports. The plugin may need a newer recap',
  ],
];

/**
 * @param {any} error
 * @param {string} entry The script's module.
 * @returns {{ kind: string, message: string }}
 */
export function explain(error, entry) {
  if (error instanceof Unsupported) return { kind: "unsupported", message: error.message };
  if (error instanceof InvalidSettings) return { kind: "invalid-settings", message: error.message };
  const file = entry.replace("./", "");
  if (!(error instanceof Error)) return { kind: "other", message: `${file}: it threw ${inspect(error)}` };
  // The host wrote this message, and it already names the line.
  if (error.message.includes(': cannot import "')) return { kind: "other", message: error.message };

  const [place = file, ...callers] = places(error, entry);
  const advice = ADVICE.find(([symptom]) => symptom.test(error.message))?.[1];
  const name = error instanceof HostError ? "" : `${error.name}: `;
  const lines = [`${place}: ${name}${error.message}${advice ? `. ${advice}` : ""}`];
  lines.push(
    ...callers
      .filter((it) => !it.startsWith("node_modules/"))
      .slice(0, SHOWN_CALLERS)
      .map((caller) => `  called from ${caller}`),
  );
  const isOverflow = error.message.startsWith("Maximum call stack");
  return { kind: error instanceof HostError ? error.kind : isOverflow ? "trap" : "other", message: lines.join("\n") };
}

/** @type {(error: Error, entry: string) => string[]} */
function places(error, entry) {
  const frames = String(error.stack).split(`${entry}:`).slice(1);
  /** @type {string[]} */
  let origins = [];
  try {
    origins = originsOf(call("source"));
  } catch {
    // A damaged source map must not hide the error itself.
  }
  const lines = frames.map((frame) => Number.parseInt(frame, 10));
  return [...new Set(lines.map((line) => origins[line - 1] || `${entry.replace("./", "")}:${line}`))];
}
