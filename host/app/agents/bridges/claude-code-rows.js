// Turns the rows of a Claude Code conversation into the messages that `recap serve` takes.

import { blocksOf } from "./claude-code-api.js";

/** Claude Code sends no body over 4,194,304 characters. The rest is for the previous summary. */
const MAX_PART_CHARS = 3_500_000;
/** Claude Code reads no more than 4 MiB of a file at once. */
const READ_BYTES = 3 << 20;
/** A hook has ten seconds, so no more of a transcript is searched. */
const MAX_SEARCHED_BYTES = 96 << 20;
/** How the message starts that Claude Code makes of a summary. */
const OWN_OPENING = "This session is being continued";
/** The message that `recap compact --output` makes of one. */
const IN_COPY = /^This summary stands for the earlier part of our conversation:\n<summary>\n(.*)\n<\/summary>/s;
/** The command of the last compaction is left behind its summary. */
const OWN_COMMAND = "<command-name>/compact<";
const MID_TURN_WORDS =
  /<system-reminder>\nThe user sent a new message while you were working:\n(.*?)(?:\n\nThis is how Claude Code [^\n]*)?\n<\/system-reminder>/gs;

/**
 * @typedef {import("./protocol.js").Message} Message
 * @typedef {import("./claude-code-api.js").Block} ApiBlock
 * @typedef {object} Row A message, or one block of a reply.
 * @property {"user" | "assistant"} role
 * @property {string} text
 * @property {string} [handle] Its id, in the transcript too.
 * @property {{ tool_use_id: string, tool: string, input: unknown }[]} toolUses
 * @property {{ tool_use_id: string, text: string, isError: boolean, result?: { answers?: unknown } }[]} [toolResults]
 */

/**
 * @param {Row[]} rows
 * @returns {string | undefined}
 */
export function previousSummary([first]) {
  if (first?.role !== "user") return undefined;
  return first.text.startsWith(OWN_OPENING) ? first.text : first.text.match(IN_COPY)?.[1];
}

/**
 * Also gives, for each message, the row at which a tail must start in order to have it whole.
 * @param {Row[]} rows
 * @param {import("./claude-code-api.js").Message[]} asSent Rows have no images, and nothing that was typed in mid-turn.
 * @param {Map<string | undefined, number>} times
 * @returns {{ messages: Message[], starts: number[] }}
 */
export function converted(rows, asSent, times) {
  const tools = new Map(rows.flatMap((row) => row.toolUses).map((use) => [use.tool_use_id, use.tool]));
  const sent = asSent.map(blocksOf);
  const sentOutputs = new Map(
    sent.flat().map((block) => [block.tool_use_id, blocksOf({ content: block.content ?? [] })]),
  );
  const sentWith = new Map(sent.flatMap((blocks) => blocks.map((block) => [block.text?.trim(), blocks])));
  /** @type {Message[]} */
  const messages = [];
  /** @type {number[]} */
  const starts = [];
  let stepStart = 0;
  for (const [place, { role, text, handle, toolUses, toolResults = [] }] of rows.entries()) {
    if ((place === 0 && previousSummary(rows) !== undefined) || text.startsWith(OWN_COMMAND)) continue;
    const add = (/** @type {Message} */ message, /** @type {number} */ start) => {
      messages.push({ ...message, id: handle, timestamp: times.get(handle) });
      starts.push(start);
    };
    if (role === "assistant" && rows[place - 1]?.role !== role) stepStart = place;
    for (const { tool_use_id: id, text, isError, result } of toolResults) {
      const output = sentOutputs.get(id) ?? [];
      const [content, details] = [[{ type: "text", text }, ...imagesIn(output)], { answers: result?.answers }];
      add({ role: "toolResult", toolCallId: id, toolName: tools.get(id), content, isError, details }, stepStart);
      for (const words of saidMeanwhile(output, text)) add({ role: "user", content: words }, stepStart);
    }
    const calls = toolUses.map((use) => ({
      type: "toolCall",
      id: use.tool_use_id,
      name: use.tool,
      arguments: use.input,
    }));
    const said = text ? [{ type: "text", text }, ...imagesIn(sentWith.get(text.trim()) ?? [])] : [];
    const [content, last] = [[...said, ...calls], messages.at(-1)];
    if (role === "assistant" && last?.role === role) last.content = [...blocksOf(last), ...content];
    else if (content.length > 0)
      add({ role, content }, role === "user" && toolResults.length === 0 ? place : stepStart);
  }
  return { messages, starts };
}

/**
 * They count towards the size of the tail.
 * @param {ApiBlock[]} blocks
 * @returns {import("./protocol.js").Block[]}
 */
function imagesIn(blocks) {
  return blocks
    .filter(({ type }) => type === "image")
    .map(({ type, source }) => ({ type, mimeType: source?.media_type }));
}

/**
 * What the person types while a tool runs is in no row. The model gets it after the tool's output.
 * @param {ApiBlock[]} sent
 * @param {string} output The tool's own, which could imitate the same words.
 * @returns {string[]}
 */
function saidMeanwhile(sent, output) {
  const [whole, own] = [sent.map((block) => block.text).join("\n"), output.trim()];
  const added = whole.includes(own) ? whole.slice(whole.indexOf(own) + own.length) : "";
  return [...added.matchAll(MID_TURN_WORDS)].map(([, words]) => words);
}

/**
 * The time of each row by its handle. The transcript is read from its end, as far back as the first row.
 * @param {Row[]} rows
 * @param {number} size
 * @param {(offset: number, length: number) => Promise<string>} read
 * @returns {Promise<Map<string | undefined, number>>}
 */
export async function timesIn(rows, size, read) {
  const times = new Map();
  // A summary is written after the rows that were kept with it.
  const oldest = rows.slice(0, 2).map((row) => row.handle);
  let [end, cutLine] = [size, ""];
  while (end > Math.max(size - MAX_SEARCHED_BYTES, 0) && !oldest.every((handle) => times.has(handle))) {
    const start = Math.max(end - READ_BYTES, 0);
    const lines = `${await read(start, end - start)}${cutLine}`.split("\n");
    [end, cutLine] = [start, start > 0 ? (lines.shift() ?? "") : ""];
    for (const line of lines) {
      try {
        const { uuid, timestamp } = JSON.parse(line);
        if (uuid && timestamp) times.set(uuid, Date.parse(timestamp));
      } catch {
        // The last line may be half written.
      }
    }
  }
  return times;
}

/**
 * Runs that fit a request, and that keep results with their calls. There is always at least one.
 * They are filled from the end, so that the last has all that the tail may need.
 * @param {Message[]} messages
 * @returns {Message[][]}
 */
export function parts(messages) {
  const all = [];
  let [end, stepEnd, used] = [messages.length, messages.length, 0];
  for (let start = messages.length - 1; start >= 0; start--) {
    if (messages[start].role === "toolResult") continue;
    const size = JSON.stringify(messages.slice(start, stepEnd)).length;
    if (used > 0 && used + size > MAX_PART_CHARS) {
      all.unshift(messages.slice(stepEnd, end));
      [end, used] = [stepEnd, 0];
    }
    [stepEnd, used] = [start, used + size];
  }
  return [messages.slice(0, end), ...all];
}
