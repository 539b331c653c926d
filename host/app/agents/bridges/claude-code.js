// This Claude Code plugin gets each compaction's summary from `recap serve`, and lends it the session's model.
//
// Claude Code runs its own compaction, so the user's hooks run and it restores all that it would. This plugin only
// answers the one request that asks the model for a summary, and then keeps a longer tail.

import { answerWith, REFUSAL, textAfter } from "./claude-code-api.js";
import { planning, planWhileIdle } from "./claude-code-planning.js";
import { allowRecall, COMMAND_NAME, registerRecall, runRecall, showLast, TOOL_NAME } from "./claude-code-recall.js";
import { leading, parts } from "./claude-code-rows.js";
import { caller, gather, lentModel, usual } from "./claude-code-session.js";
import { ask } from "./lending.js";
import { Preparer, timeLeftMs } from "./preparing.js";

/** `claude -p` exits within this time of its last reply, and so pays for no summary that it could not use. */
const PREPARE_AFTER_MS = 1000;
/** A resumed session is planned for before any request, so the plugin's store remembers `seesRequests`. */
const SEES_REQUESTS = "seesRequests";

/**
 * @typedef {import("./claude-code-rows.js").Row} Row
 * @typedef {import("./claude-code-api.js").Fetch} Fetch
 * @typedef {{ trigger: string, agentId?: string, instructions?: string, messages: Row[] }} Compaction
 * @typedef {{ messages?: Row[], tokensAfter?: number }} Compacted It has no messages after a veto.
 * @typedef {{ summary: string, firstKept: number }} Summary
 * @typedef {{ event: Compaction, signal: AbortSignal, planned?: import("./planning.js").Cut, summary?: Promise<Summary | undefined> }} UnderWay
 * @typedef {import("./claude-code-session.js").Engine} Engine
 */

/**
 * @template Event, Result
 * @typedef {((event: Event) => Promise<Result>) & { origin: { plugin: string }, signal: AbortSignal }} Next
 */

/** @type {Map<string, UnderWay>} Each goes by the mark in its instructions, since sub-agents compact at the same time. */
const underWay = new Map();
/** Under some organizations' policies, a user's plugin is not shown Claude Code's requests. */
let seesRequests = false;
/** A summary that was prepared without the focus of the user's hooks would be thrown away. */
let hooksGiveFocus = false;
/** @type {number | undefined} There is none while automatic compaction is off. */
let threshold;
let isCheckDue = false;
let isInteractive = false;

const preparer = new Preparer();

/**
 * @typedef {($: Engine, event: any, next: Next<any, any>) => Promise<unknown>} Hook
 * @param {(name: string, ...hook: [Hook] | [matcher: object, Hook]) => void} on
 */
export function register(on) {
  on("session.compact", compact);
  on("classic.PreCompact", hideMark);
  on("http.fetch", answerForModel);
  on("turn.complete", planAfterTurn);
  on("session.start", noteStart);
  on("session.measure", afterTurn);
  on("session.end", stopPreparing);
  on("tool.check", { tool: TOOL_NAME }, allowRecall);
  on("tool.run", { tool: TOOL_NAME }, runRecall);
  on("command.run", { command: COMMAND_NAME }, showLast);
}

/**
 * @param {Engine} $
 * @param {Compaction} event
 * @param {Next<Compaction, Compacted>} next
 */
async function compact($, event, next) {
  if (event.trigger === "precompute") {
    return seesRequests ? { skip: "recap summarizes when the time has come" } : next(event);
  }
  const planned = event.trigger === "manual" && !event.instructions ? planning.cut : undefined;
  if (planned) planning.cut = undefined;
  const mark = `[recap-bridge ${Math.random().toString(36).slice(2)}]`;
  /** @type {UnderWay} */
  const compaction = { event, signal: next.signal, planned };
  underWay.set(mark, compaction);
  try {
    const compacted = await next({ ...event, instructions: `${event.instructions ?? ""}${mark}` });
    if (!compacted.messages) return compacted;
    if (!compaction.summary) {
      seesRequests = false;
      await $.store.set(SEES_REQUESTS, false);
      $.ui.log("recap-bridge: Claude Code wrote this summary itself, since it did not show the plugin its request.");
    }
    const summary = await compaction.summary;
    return summary ? withTail(compacted, event.messages, summary.firstKept) : compacted;
  } catch (error) {
    // Nobody should wait for Claude Code's own summarizer before the window demands it.
    if (planned && !next.signal.aborted) {
      planning.planner.pause();
      return { skip: "recap has no summary for a planned compaction" };
    }
    if (next.signal.aborted || !(await compaction.summary)) throw error;
    $.ui.log(`recap-bridge: Claude Code did not take recap's summary, so its own summarizer takes over. ${error}`);
    return await next(event);
  } finally {
    underWay.delete(mark);
  }
}

/**
 * Claude Code refuses a plugin's compaction without a terminal.
 * @param {Engine} $
 * @param {{ agentId?: string }} event
 * @param {Next<object, unknown>} next
 */
async function planAfterTurn($, event, next) {
  const result = await next(event);
  if (isInteractive && !event.agentId) planWhileIdle($, seesRequests);
  return result;
}

/**
 * The user's own hooks get the instructions as they were typed.
 * @param {Engine} _$
 * @param {{ custom_instructions: string | null }} event
 * @param {Next<object, unknown>} next
 */
async function hideMark(_$, event, next) {
  const mark = [...underWay.keys()].find((mark) => event.custom_instructions?.includes(mark));
  return next(mark ? { ...event, custom_instructions: event.custom_instructions?.replace(mark, "") || null } : event);
}

/**
 * Any other request goes on untouched, and so does this one if recap has no summary.
 * @param {Engine} $
 * @param {Fetch} request
 * @param {Next<Fetch, unknown>} next
 */
async function answerForModel($, request, next) {
  const body = request.init?.body;
  if (next.origin.plugin !== "engine" || typeof body !== "string") return next(request);
  if (!seesRequests && isInteractive) await $.store.set(SEES_REQUESTS, true).catch(() => {});
  seesRequests = true;
  const [mark, compaction] = [...underWay].find(([mark]) => body.includes(mark)) ?? [];
  if (!mark || !compaction) {
    // A long turn may reach the threshold before it ends.
    if (request.url.includes("/messages") || request.url.includes("/model")) prepareSoon($);
    return next(request);
  }
  compaction.summary ??= summarize($, compaction, textAfter(mark, body)).catch((error) => {
    const outcome = compaction.planned
      ? "a planned compaction was left out"
      : "Claude Code's own summarizer takes over";
    if (!compaction.signal.aborted) $.ui.log(`recap-bridge: ${outcome}. ${error}`);
    return undefined;
  });
  const summary = await compaction.summary;
  if (summary) return { value: answerWith(summary.summary, request) };
  return compaction.planned ? { value: REFUSAL } : next(request);
}

/**
 * @param {Engine} $
 * @param {{ isInteractive: boolean }} event
 * @param {Next<object, unknown>} next
 */
async function noteStart($, event, next) {
  isInteractive = event.isInteractive;
  await registerRecall($);
  if (isInteractive) planWhileIdle($, (await $.store.get(SEES_REQUESTS)) === true);
  return next(event);
}

/**
 * @param {Engine} $
 * @param {object} event
 * @param {Next<object, unknown>} next
 */
async function afterTurn($, event, next) {
  prepareSoon($);
  return next(event);
}

/**
 * After `/clear`, nobody would use the summary.
 * @param {Engine} _$
 * @param {object} event
 * @param {Next<object, unknown>} next
 */
async function stopPreparing(_$, event, next) {
  preparer.stop();
  planning.idleTime++;
  return next(event);
}

/**
 * A timer's work holds up no hook, and goes on when the user interrupts a turn.
 * @param {Engine} $
 */
function prepareSoon($) {
  if (!seesRequests || hooksGiveFocus || isCheckDue) return;
  isCheckDue = true;
  $.clock.after(PREPARE_AFTER_MS, () => {
    isCheckDue = false;
    return prepare($).catch(() => {});
  });
}

/** @param {Engine} $ */
async function prepare($) {
  // Without a terminal, Claude Code waits after each turn for a plugin's calls of the model.
  if (!isInteractive && (await $.session.info()).state?.status !== "idle") return;
  const { tokens, breakdown } = (await $.session.usage({ breakdown: "summary" })).context;
  threshold = breakdown?.autoCompactThreshold;
  if (!tokens || !threshold || underWay.size > 0) return;
  await preparer.prepareIfNear(caller($), { tokens, threshold }, async () => {
    const request = await usual($, "auto");
    const rows = await $.session.messages({ id: request.conversation });
    if (!Array.isArray(rows)) return undefined;
    const { messages, unsentTokens } = leading(await gather($, rows));
    return unsentTokens > 0 ? undefined : { request: { ...request, messages, tail: "cut" }, model: await lentModel($) };
  });
}

/**
 * @param {Engine} $
 * @param {UnderWay} compaction
 * @param {string} fromHooks What the user's PreCompact hooks printed.
 * @returns {Promise<Summary>}
 */
async function summarize($, { event: { trigger, agentId, instructions, messages: rows }, signal, planned }, fromHooks) {
  const [started, call, items] = [Date.now(), caller($), await gather($, rows, agentId)];
  const request = {
    ...(await usual($, planned ? "auto" : trigger, agentId)),
    planned,
    focus: `${instructions ?? ""}\n${fromHooks}`.trim(),
  };
  const warn = (/** @type {import("./protocol.js").Answer} */ { archive }) => {
    if (archive?.problem) $.ui.log(`recap-bridge: ${archive.problem}`);
  };
  if (!agentId && !planned) {
    hooksGiveFocus = fromHooks !== "";
    const { messages, unsentTokens } = leading(items);
    const options = { threshold: threshold ?? request.window, unsentTokens, signal };
    const prepared = await preparer.commit(call, { ...request, messages, tail: "cut" }, options);
    if (prepared) {
      warn(prepared);
      return { summary: prepared.summary, firstKept: messages.length - prepared.messagesKept };
    }
  }
  const [all, options] = [parts(items), { model: await lentModel($), timeoutMs: timeLeftMs(started), signal }];
  let answer;
  for (const messages of all) {
    const tail = messages === all.at(-1) ? "cut" : undefined;
    answer = await ask(call, "summarize", { ...request, messages, previousSummary: answer?.summary, tail }, options);
    warn(answer);
  }
  return { summary: answer.summary, firstKept: rows.length - answer.messagesKept };
}

/**
 * This adds the rows from `firstKept` on to those that Claude Code has kept itself.
 * @param {Compacted} compacted
 * @param {Row[]} rows
 * @param {number} firstKept
 * @returns {Compacted}
 */
function withTail(compacted, rows, firstKept) {
  const [summary, ...own] = compacted.messages ?? [];
  const handles = new Set(own.map((row) => row.handle));
  const more = rows.slice(firstKept).filter((row) => !handles.has(row.handle));
  return more.length === 0 ? compacted : { ...compacted, tokensAfter: undefined, messages: [summary, ...more, ...own] };
}
