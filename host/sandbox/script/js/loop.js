// Timers, and the completions and requests that are under way.

import { call, HostError, unwrap } from "./host.js";

/** The host accepts at most this many host calls at a time. */
const MAX_UNDER_WAY = 4;

/** @type {Map<number, { due: number, run: () => void }>} */
const timers = new Map();
/** @type {Map<number, { hostCall: object | null, settle: (answer: import("./host.js").Answer) => void }>} */
const hostCalls = new Map();
let lastId = 0;

/**
 * @param {() => void} run
 * @param {number} milliseconds
 * @param {boolean} repeats
 * @returns {number}
 */
export function addTimer(run, milliseconds, repeats) {
  const id = ++lastId;
  const fire = () => {
    if (repeats) arm();
    run();
  };
  const arm = () => timers.set(id, { due: performance.now() + (Number(milliseconds) || 0), run: fire });
  arm();
  return id;
}

/** @param {number} id */
export function removeTimer(id) {
  timers.delete(id);
}

/**
 * @param {object} hostCall
 * @param {import("./globals.js").AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export async function perform(hostCall, signal) {
  signal?.throwIfAborted();
  const [ticket, error] = [++lastId, new HostError()];
  const answer = await new Promise((settle, reject) => {
    hostCalls.set(ticket, { hostCall, settle });
    signal?.addEventListener("abort", () => {
      hostCalls.delete(ticket);
      call("cancel", ticket);
      reject(signal.reason);
    });
  });
  return unwrap(answer, error);
}

/**
 * Waits for the next timer or answer, and passes it on.
 * @returns {boolean} False if there is nothing to wait for.
 */
export function advance() {
  if (timers.size + hostCalls.size === 0) return false;
  for (const [ticket, entry] of hostCalls.entries().take(MAX_UNDER_WAY)) {
    const { hostCall } = entry;
    entry.hostCall = null;
    try {
      if (hostCall) call("start", [ticket, hostCall]);
    } catch (error) {
      return settle(ticket, { value: null, kind: "other", message: /** @type {Error} */ (error).message });
    }
  }
  const [id, timer] = [...timers].sort(([, one], [, other]) => one.due - other.due)[0] ?? [];
  const ended = call("wait", timer ? (timer.due - performance.now()) / 1000 : null);
  if (ended) return settle(ended[0], ended[1]);
  timers.delete(id);
  timer.run();
  return true;
}

/**
 * @param {number} ticket
 * @param {import("./host.js").Answer} answer
 * @returns {true}
 */
function settle(ticket, answer) {
  hostCalls.get(ticket)?.settle(answer);
  hostCalls.delete(ticket);
  return true;
}
