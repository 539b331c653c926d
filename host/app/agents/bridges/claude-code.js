// This Claude Code plugin gets each compaction's summary from `recap serve`.
//
// Claude Code runs its own compaction, so the user's hooks run and it restores all that it would. This plugin only
// answers the one request that asks the model for a summary, and then keeps a longer tail.

import { answerWith, textAfter } from "./claude-code-api.js";
import { itemsOf, parts, storedIn } from "./claude-code-rows.js";
import defaults from "./defaults.js";
import { answerIn, GRACE_MS, post, route, TIMEOUT_MS, unanswered, withoutFallback } from "./protocol.js";

/**
 * @typedef {import("./claude-code-rows.js").Row} Row
 * @typedef {import("./claude-code-api.js").Fetch} Fetch
 * @typedef {{ trigger: string, agentId?: string, instructions?: string, messages: Row[] }} Compaction
 * @typedef {{ messages?: Row[], tokensAfter?: number }} Compacted It has no messages after a veto.
 * @typedef {{ summary: string, firstKept: number }} Summary
 * @typedef {{ event: Compaction, summary?: Promise<Summary | undefined> }} UnderWay
 *
 * @typedef {object} Engine
 * @property {{ get(name: string): Promise<string | undefined> }} env
 * @property {{ read(path: string, range?: object): Promise<string>, stat(path: string): Promise<{ size: number }> }} fs
 * @property {{ fetch(url: string, init: object): Promise<{ status: number, text: string }> }} http
 * @property {Session} session
 * @property {{ log(text: string): void }} ui
 *
 * @typedef {object} Session
 * @property {() => Promise<string>} id
 * @property {() => Promise<{ transcriptPath: string }>} info
 * @property {() => Promise<{ context: { window?: number } }>} usage
 * @property {(which: { as: "api", agentId?: string }) => Promise<unknown>} messages
 */

/**
 * @template Event, Result
 * @typedef {((event: Event) => Promise<Result>) & { origin: { plugin: string }, signal: AbortSignal }} Next
 */

/** @type {Map<string, UnderWay>} Each goes by the mark in its instructions, since sub-agents compact at the same time. */
const underWay = new Map();
/** Under some organizations' policies, a user's plugin is not shown Claude Code's requests. */
let seesRequests = false;

/** @param {(name: string, hook: ($: Engine, event: any, next: Next<any, any>) => Promise<unknown>) => void} on */
export function register(on) {
  on("session.compact", compact);
  on("classic.PreCompact", hideMark);
  on("http.fetch", answerForModel);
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
  const mark = `[recap-bridge ${Math.random().toString(36).slice(2)}]`;
  /** @type {UnderWay} */
  const compaction = { event };
  underWay.set(mark, compaction);
  try {
    const compacted = await next({ ...event, instructions: `${event.instructions ?? ""}${mark}` });
    if (!compacted.messages) return compacted;
    if (!compaction.summary) {
      $.ui.log("recap-bridge: Claude Code wrote this summary itself, since it did not show the plugin its request.");
    }
    const summary = await compaction.summary;
    return summary ? withTail(compacted, event.messages, summary.firstKept) : compacted;
  } catch (error) {
    if (next.signal.aborted || !(await compaction.summary)) throw error;
    $.ui.log(`recap-bridge: Claude Code did not take recap's summary, so its own summarizer takes over. ${error}`);
    return await next(event);
  } finally {
    underWay.delete(mark);
  }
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
  seesRequests = true;
  const [mark, compaction] = [...underWay].find(([mark]) => body.includes(mark)) ?? [];
  if (!mark || !compaction) return next(request);
  compaction.summary ??= summarize($, compaction.event, textAfter(mark, body)).catch((error) => {
    $.ui.log(`recap-bridge: Claude Code's own summarizer takes over. ${error}`);
    return undefined;
  });
  const summary = await compaction.summary;
  return summary ? { value: answerWith(summary.summary, request) } : next(request);
}

/**
 * @param {Engine} $
 * @param {Compaction} event
 * @param {string} fromHooks What the user's PreCompact hooks printed.
 * @returns {Promise<Summary>}
 */
async function summarize($, { trigger, agentId, instructions, messages: rows }, fromHooks) {
  const url = route(await $.env.get("RECAP_URL"), "summarize");
  const token = (await $.env.get("RECAP_TOKEN")) || (await $.fs.read(defaults.tokenFile));
  const usual = {
    messageForm: "claude-code",
    suffix: {},
    provider: await $.env.get("RECAP_PROVIDER"),
    conversation: await $.session.id(),
    subAgent: agentId,
    window: (await $.session.usage()).context.window,
    focus: `${instructions ?? ""}\n${fromHooks}`.trim(),
    trigger: trigger === "auto" ? "threshold" : trigger,
  };
  const asSent = await $.session.messages({ as: "api", agentId });
  const all = parts(itemsOf(rows, Array.isArray(asSent) ? asSent : [], await storedOf($, rows, agentId)));
  let summary;
  let kept = 0;
  for (const part of all) {
    const request = {
      ...usual,
      messages: part,
      previousSummary: summary,
      tail: part === all.at(-1) ? "cut" : undefined,
    };
    const init = { ...post(token, withoutFallback(request, TIMEOUT_MS)), timeoutMs: TIMEOUT_MS + GRACE_MS };
    const response = await $.http.fetch(url, init).catch((error) => {
      throw unanswered(url, error);
    });
    const answer = answerIn(url, response.status, response.text, "summary");
    if (answer.archive?.problem) $.ui.log(`recap-bridge: ${answer.archive.problem}`);
    [summary, kept] = [answer.summary, answer.messagesKept];
  }
  return { summary: summary ?? "", firstKept: rows.length - kept };
}

/**
 * A row has no time, but its line in the transcript has. A session may keep no transcript.
 * @param {Engine} $
 * @param {Row[]} rows
 * @param {string | undefined} agentId
 * @returns {Promise<Map<string | undefined, import("./claude-code-rows.js").Stored>>}
 */
async function storedOf($, rows, agentId) {
  try {
    const { transcriptPath } = await $.session.info();
    const path = agentId ? transcriptPath.replace(/\.jsonl$/, `/subagents/agent-${agentId}.jsonl`) : transcriptPath;
    const { size } = await $.fs.stat(path);
    return await storedIn(rows, size, (offset, length) => $.fs.read(path, { offset, length }));
  } catch {
    return new Map();
  }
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
