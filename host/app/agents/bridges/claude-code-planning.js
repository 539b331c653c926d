// This module follows the planner while Claude Code is idle, which is the only time that it lets a plugin compact.
//
// The planner is asked after each turn, and once more when the prompt cache has expired. It can make no stubs, since a
// result that a plugin rewrites loses what Claude Code has attached to it, such as words typed in mid-turn.

import { leading } from "./claude-code-rows.js";
import { caller, gather, storedOf, usual } from "./claude-code-session.js";
import { Planner } from "./planning.js";

const CACHE_SECONDS = { "5m": 300, "1h": 3600 };
/** Claude Code is idle this soon after it reports a turn's end. */
const SETTLE_MS = 200;
/** A timer stands still while the machine sleeps, so the clock is read again this often. */
const TICK_MS = 10_000;

/**
 * @typedef {import("./claude-code-session.js").Engine} Engine
 * @typedef {{ seconds: number, usedAt: number }} Cache
 */

export const planning = {
  planner: new Planner(),
  /** @type {import("./planning.js").Cut | undefined} The cut that waits for its compaction, which takes it from here. */
  cut: undefined,
  /** Each idle time has a number, so that a timer from an earlier one stops. */
  idleTime: 0,
};

/**
 * @param {Engine} $
 * @param {boolean} answersSummaries Whether Claude Code lets this plugin answer its request for a summary.
 */
export function planWhileIdle($, answersSummaries) {
  const idleTime = ++planning.idleTime;
  const isIdle = async () => idleTime === planning.idleTime && (await $.session.info()).state?.status === "idle";
  /** @type {(waitMs: number, cache?: Cache) => unknown} */
  const checkAfter = (waitMs, cache) => $.clock.after(waitMs, () => check(cache).catch(() => {}));
  const check = async (/** @type {Cache | undefined} */ known) => {
    const settings = (await isIdle()) && (await planning.planner.settings(caller($)));
    const cache = settings && (known ?? (await cacheOf($)));
    if (!cache) return;
    const leftMs = cache.usedAt + 1000 * (settings.cacheSeconds ?? cache.seconds) - (await $.clock.now());
    if (!known || leftMs < 0) {
      const { cut } = await planning.planner.decide(caller($), () => requestFor($, cache, answersSummaries));
      if (cut && (await isIdle())) await compactTo($, cut);
    }
    if (leftMs >= 0) checkAfter(Math.min(leftMs + 1, TICK_MS), cache);
  };
  checkAfter(SETTLE_MS);
}

/**
 * @param {Engine} $
 * @returns {Promise<Cache | undefined>}
 */
async function cacheOf($) {
  const { promptCache } = await $.session.usage();
  // A session that was just resumed has no figures yet, and may have had the longer lifetime.
  const seconds = CACHE_SECONDS[promptCache?.ttl ?? "1h"];
  if (promptCache?.expiresAt) return { seconds, usedAt: promptCache.expiresAt - 1000 * seconds };
  const lastReply = (await rowsOf($)).findLast(({ role }) => role === "assistant");
  const usedAt = lastReply && (await storedOf($, [lastReply])).get(lastReply.handle)?.time;
  return usedAt ? { seconds, usedAt } : undefined;
}

/**
 * @param {Engine} $
 * @param {Cache} cache
 * @param {boolean} answersSummaries
 * @returns {Promise<object | undefined>}
 */
async function requestFor($, { seconds, usedAt }, answersSummaries) {
  const { messages, unsentTokens } = leading(await gather($, await rowsOf($)));
  const { tokens, breakdown } = (await $.session.usage({ breakdown: "summary" })).context;
  const threshold = breakdown?.autoCompactThreshold;
  // There is no threshold if the user has switched automatic compaction off.
  const canCut = answersSummaries && threshold !== undefined;
  const idleSeconds = Math.max((await $.clock.now()) - usedAt, 0) / 1000;
  const situation = { tokens, threshold, cacheSeconds: seconds, idleSeconds, canCut, canStub: false };
  return unsentTokens > 0 ? undefined : { ...(await usual($, "auto")), messages, ...situation };
}

/**
 * @param {Engine} $
 * @returns {Promise<import("./claude-code-rows.js").Row[]>}
 */
async function rowsOf($) {
  const rows = await $.session.messages({ id: await $.session.id() });
  return Array.isArray(rows) ? rows : [];
}

/**
 * @param {Engine} $
 * @param {import("./planning.js").Cut} cut
 */
async function compactTo($, cut) {
  planning.cut = cut;
  try {
    // A plugin's own hooks are skipped for its `$.session.compact()`, but not for a command that it runs.
    await $.command.run({ command: "compact" });
  } catch (error) {
    $.ui.log(`recap-bridge: a planned compaction was left out. ${error}`);
  }
  // If the hook has not taken the cut, Claude Code may have paid for a summary of its own, and would do so again.
  if (planning.cut) planning.planner.pause(Number.POSITIVE_INFINITY);
  planning.cut = undefined;
}
