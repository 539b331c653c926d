// Performs recap's task with the script's exports, and reports how that ended.

import { explain } from "./errors.js";
import * as network from "./fetch.js";
import * as web from "./globals.js";
import { call } from "./host.js";
import { advance } from "./loop.js";

const { name, entry, argument } = call("task");
let hasEnded = false;

const { inspect, ...globals } = web;
Object.assign(globalThis, globals, network);

/** @returns {Promise<string | null>} */
async function perform() {
  const { summarize, plan, beforeCompaction, afterCompaction, manifest } = await import(entry);
  if (name === "describe") {
    const [isProvider, isPlanner] = [typeof summarize === "function", typeof plan === "function"];
    const hasHooks = Boolean(beforeCompaction ?? afterCompaction);
    if (!isProvider && !isPlanner && !hasHooks) {
      throw new Error("it must have: export function summarize(request) { ... }, or plan(request) for a planner");
    }
    return JSON.stringify({ isProvider, isPlanner, hasHooks, manifest: manifest && JSON.stringify(manifest) });
  }
  argument.settings = JSON.parse(argument.settings);
  if (name === "plan") {
    // `condition && { cut }` gives false.
    const decision = await plan(argument);
    return (decision ?? false) === false ? null : JSON.stringify(decision);
  }
  if (name !== "summarize") {
    await (name === "before" ? beforeCompaction : afterCompaction)?.(argument);
    return null;
  }
  const summary = (await summarize(argument)) ?? null;
  if (summary === null || typeof summary === "string") return summary;
  throw new TypeError(`summarize must return text, not ${inspect(summary).slice(0, 80)}`);
}

/** @param {object} ending */
function end(ending) {
  if (!hasEnded) call("end", ending);
  hasEnded = true;
}

/** @type {(error: unknown) => void} */
const fail = (error) => end({ failed: explain(error, entry) });

perform().then((returned) => end({ returned }), fail);

/**
 * The interpreter calls this whenever no promise can go on.
 * @returns {boolean} False once the task has ended.
 */
export function step() {
  if (hasEnded) return false;
  try {
    if (!advance()) throw new Error("it waits for a promise that nothing will settle");
  } catch (error) {
    fail(error);
  }
  return true;
}
