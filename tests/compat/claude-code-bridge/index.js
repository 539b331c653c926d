// A Claude Code plugin that gets each compaction's summary from `recap serve`.

import defaults from "./defaults.js";
import {
  answerIn,
  GRACE_MS,
  openTurnLength,
  PATIENCE_MS,
  post,
  route,
  unanswered,
  withoutFallback,
} from "./protocol.js";

/** Claude Code sends no body over 4,194,304 characters. The rest is for the previous summary. */
const MAX_PART_CHARS = 3_500_000;
const OPENING = "This summary stands for the earlier part of our conversation:\n<summary>\n";
const CLOSING = "\n</summary>";
const CARRY_ON = "\nCarry on with the work that was under way.";
/** How Claude Code's own summary starts. */
const OWN_OPENING = "This session is being continued";
/** The command of the last compaction is left behind its summary. */
const OWN_COMMAND = "<command-name>/compact<";
const MID_TURN_WORDS =
  /<system-reminder>\nThe user sent a new message while you were working:\n(.*?)(?:\n\nThis is how Claude Code [^\n]*)?\n<\/system-reminder>/gs;

/**
 * @typedef {import("./protocol.js").Message} Message
 * @typedef {object} Row A message, or one block of a reply.
 * @property {"user" | "assistant"} role
 * @property {string} text
 * @property {{ tool_use_id: string, tool: string, input: unknown }[]} toolUses
 * @property {{ tool_use_id: string, text: string, isError: boolean, result?: { answers?: unknown } }[]} [toolResults]
 *
 * @typedef {{ trigger: string, agentId?: string, instructions?: string, messages: Row[] }} Compaction
 * @typedef {{ type: string, text?: string, tool_use_id?: string, content?: string | ApiBlock[] }} ApiBlock
 * @typedef {{ content: string | ApiBlock[] }} ApiMessage
 *
 * @typedef {object} Engine
 * @property {{ get(name: string): Promise<string | undefined> }} env
 * @property {{ read(path: string): Promise<string> }} fs
 * @property {{ fetch(url: string, init: object): Promise<{ status: number, text: string }> }} http
 * @property {{ messages(which: { as: "api", agentId?: string }): Promise<ApiMessage[] | object> }} session
 * @property {{ log(text: string): void }} ui
 *
 * @typedef {($: Engine, event: Compaction, next: (event: Compaction) => unknown) => Promise<unknown>} Hook
 */

/** @param {(name: string, hook: Hook) => void} on */
export function register(on) {
  on("session.compact", async ($, event, next) => {
    if (event.trigger === "precompute") return { skip: "recap summarizes when the time has come" };
    try {
      const url = route(await $.env.get("RECAP_URL"), "summarize");
      const token = (await $.env.get("RECAP_TOKEN")) || (await $.fs.read(defaults.tokenFile));
      const provider = await $.env.get("RECAP_PROVIDER");
      const asSent = await $.session.messages({ as: "api", agentId: event.agentId });
      return await compact(event, Array.isArray(asSent) ? asSent : [], async (request) => {
        const body = withoutFallback({ ...request, provider }, PATIENCE_MS);
        const init = { ...post(token, body), timeoutMs: PATIENCE_MS + GRACE_MS };
        const response = await $.http.fetch(url, init).catch((error) => {
          throw unanswered(url, error);
        });
        const { summary, archive } = answerIn(url, response.status, response.text, "summary");
        if (archive?.problem) $.ui.log(`recap-bridge: ${archive.problem}`);
        return summary;
      });
    } catch (error) {
      $.ui.log(`recap-bridge: Claude Code's own summarizer takes over. ${error}`);
      return next(event);
    }
  });
}

/**
 * @param {Compaction} event
 * @param {ApiMessage[]} asSent
 * @param {(request: Record<string, unknown>) => Promise<string>} summarize
 * @returns {Promise<{ messages: Row[] }>} The whole new history.
 */
async function compact({ trigger, instructions, messages: rows }, asSent, summarize) {
  // An automatic compaction comes between a prompt and its answer.
  const answered = rows.findLastIndex((row) => row.role === "assistant" || row.toolResults?.length) + 1;
  const end = trigger === "manual" ? rows.length : answered || rows.length - 1;
  let summary = summaryIn(rows[0]);
  const span = rows.slice(summary === undefined ? 0 : 1, end).filter((row) => !row.text.startsWith(OWN_COMMAND));
  const messages = converted(span, asSent);
  const all = parts(messages);
  for (const part of all) {
    summary = await summarize({
      messages: part,
      previousSummary: summary,
      focus: instructions,
      trigger: trigger === "auto" ? "threshold" : trigger,
      suffix: { splitTurnMessages: part === all.at(-1) ? openTurnLength(part) : 0 },
    });
  }
  const kept = rows.slice(end);
  const text = `${OPENING}${summary}${CLOSING}${trigger === "auto" && kept.length === 0 ? CARRY_ON : ""}`;
  return { messages: [{ role: "user", text, toolUses: [] }, ...kept] };
}

/**
 * @param {Row | undefined} row
 * @returns {string | undefined}
 */
function summaryIn(row) {
  if (row?.role !== "user") return undefined;
  if (row.text.startsWith(OPENING)) return row.text.slice(OPENING.length, row.text.lastIndexOf(CLOSING));
  return row.text.startsWith(OWN_OPENING) ? row.text : undefined;
}

/**
 * @param {Row[]} rows
 * @param {ApiMessage[]} asSent
 * @returns {Message[]}
 */
function converted(rows, asSent) {
  const tools = new Map(rows.flatMap((row) => row.toolUses).map((use) => [use.tool_use_id, use.tool]));
  const sentOutputs = new Map(asSent.flatMap(blocksOf).map((block) => [block.tool_use_id, block]));
  /** @type {Message[]} */
  const messages = [];
  for (const { role, text, toolUses, toolResults = [] } of rows) {
    for (const { tool_use_id: id, text, isError, result } of toolResults) {
      const details = { answers: result?.answers };
      messages.push({ role: "toolResult", toolCallId: id, toolName: tools.get(id), content: text, isError, details });
      messages.push(...saidMeanwhile(sentOutputs.get(id), text));
    }
    const calls = toolUses.map((use) => ({
      type: "toolCall",
      id: use.tool_use_id,
      name: use.tool,
      arguments: use.input,
    }));
    const content = [...(text ? [{ type: "text", text }] : []), ...calls];
    const last = messages.at(-1);
    if (role === "assistant" && last?.role === role) last.content = [...blocksOf(last), ...content];
    else if (content.length > 0) messages.push({ role, content });
  }
  return messages;
}

/**
 * What the person types while a tool runs is in no row. The model gets it after the tool's output.
 * @param {ApiBlock | undefined} sent
 * @param {string} output The tool's own, which could imitate the same words.
 * @returns {Message[]}
 */
function saidMeanwhile(sent, output) {
  const text = blocksOf({ content: sent?.content ?? [] }).map((block) => block.text);
  const [whole, own] = [text.join("\n"), output.trim()];
  const added = whole.includes(own) ? whole.slice(whole.indexOf(own) + own.length) : "";
  return [...added.matchAll(MID_TURN_WORDS)].map(([, words]) => ({ role: "user", content: words }));
}

/**
 * @param {ApiMessage} message
 * @returns {ApiBlock[]}
 */
function blocksOf({ content }) {
  return typeof content === "string" ? [{ type: "text", text: content }] : content;
}

/**
 * Runs that fit a request, and that keep results with their calls. There is always at least one.
 * @param {Message[]} messages
 * @returns {Message[][]}
 */
function parts(messages) {
  /** @type {Message[][]} */
  const all = [[]];
  let used = 0;
  for (let start = 0, end = 1; start < messages.length; start = end++) {
    while (messages[end]?.role === "toolResult") end++;
    const step = messages.slice(start, end);
    const size = JSON.stringify(step).length;
    if (used > 0 && used + size > MAX_PART_CHARS) {
      all.push([]);
      used = 0;
    }
    all[all.length - 1].push(...step);
    used += size;
  }
  return all;
}
