// This module gathers what `recap serve` needs to know of each row, and splits the rows into requests.

import { blocksOf } from "./claude-code-api.js";

/** Claude Code sends no body over 4,194,304 characters. */
const MAX_FIRST_PART_CHARS = 4_100_000;
/** A later request also needs room for the summary of those before it. */
const MAX_PART_CHARS = 3_500_000;
/** Claude Code reads no more than 4 MiB of a file at once. */
const READ_BYTES = 3 << 20;
/** A hook has ten seconds, so no more of a transcript is searched. */
const MAX_SEARCHED_BYTES = 96 << 20;

/**
 * @typedef {import("./claude-code-api.js").Block} ApiBlock
 * @typedef {object} Row A message, or one block of a reply.
 * @property {"user" | "assistant"} role
 * @property {string} text
 * @property {string} [handle] Its id, in the transcript too.
 * @property {{ tool_use_id: string, tool: string, input: unknown }[]} toolUses
 * @property {{ tool_use_id: string, text: string, isError: boolean, result?: { answers?: unknown } }[]} [toolResults]
 *
 * @typedef {{ time?: number, isNotice?: boolean }} Stored What only a row's line in the transcript tells.
 * @typedef {Stored & { row: Row, sent: ApiBlock[] }} Item
 */

/**
 * A row holds each tool's result several times over, so only the fields that recap reads are taken.
 * @param {Row[]} rows
 * @param {import("./claude-code-api.js").Message[]} asSent Rows have no images, and nothing that was typed in mid-turn.
 * @param {Map<string | undefined, Stored>} stored
 * @returns {Item[]}
 */
export function itemsOf(rows, asSent, stored) {
  const sent = asSent.map(blocksOf);
  const outputs = new Map(sent.flat().map((block) => [block.tool_use_id, blocksOf({ content: block.content ?? [] })]));
  const sentWith = new Map(sent.flatMap((blocks) => blocks.map((block) => [block.text?.trim(), blocks])));
  return rows.map(({ role, text, handle, toolUses, toolResults = [] }) => ({
    row: {
      role,
      text,
      handle,
      toolUses: toolUses.map(({ tool_use_id, tool, input }) => ({ tool_use_id, tool, input })),
      toolResults: toolResults.map(({ tool_use_id, text, isError, result }) => {
        return { tool_use_id, text, isError, result: { answers: result?.answers } };
      }),
    },
    ...stored.get(handle),
    sent: [
      ...imagesIn(sentWith.get(text.trim()) ?? []),
      ...toolResults.map(({ tool_use_id, text }) => {
        return { type: "tool_result", tool_use_id, content: beyond(text, outputs.get(tool_use_id) ?? []) };
      }),
    ],
  }));
}

/**
 * The text that the model got is left out where it only repeats the tool's `output`.
 * @param {string} output
 * @param {ApiBlock[]} sent
 * @returns {ApiBlock[]}
 */
function beyond(output, sent) {
  const text = sent.map((block) => block.text).join("\n");
  return [...(text.trim() === output.trim() ? [] : [{ type: "text", text }]), ...imagesIn(sent)];
}

/**
 * Images count towards the size of the tail, but their data is left out.
 * @param {ApiBlock[]} blocks
 * @returns {ApiBlock[]}
 */
function imagesIn(blocks) {
  const images = blocks.filter(({ type }) => type === "image");
  return images.map(({ type, source }) => ({ type, source: { media_type: source?.media_type } }));
}

/**
 * This looks each row up by its handle. The transcript is read from its end, as far back as the first row.
 * @param {Row[]} rows
 * @param {number} size
 * @param {(offset: number, length: number) => Promise<string>} read
 * @returns {Promise<Map<string | undefined, Stored>>}
 */
export async function storedIn(rows, size, read) {
  const stored = new Map();
  // A summary is written after the rows that were kept with it.
  const oldest = rows.slice(0, 2).map((row) => row.handle);
  let [end, cutLine] = [size, ""];
  while (end > Math.max(size - MAX_SEARCHED_BYTES, 0) && !oldest.every((handle) => stored.has(handle))) {
    const start = Math.max(end - READ_BYTES, 0);
    const lines = `${await read(start, end - start)}${cutLine}`.split("\n");
    [end, cutLine] = [start, start > 0 ? (lines.shift() ?? "") : ""];
    for (const line of lines) {
      try {
        const { uuid, timestamp, message } = JSON.parse(line);
        // Claude Code stores its own notices, such as that of a usage limit, as replies of this model.
        const isNotice = message?.model === "<synthetic>" || undefined;
        if (uuid && timestamp) stored.set(uuid, { time: Date.parse(timestamp), isNotice });
      } catch {
        // The last line may be half written.
      }
    }
  }
  return stored;
}

/**
 * This takes as many of the first items as fit one request.
 * @param {Item[]} items
 * @returns {{ messages: Item[], unsentTokens: number }}
 */
export function leading(items) {
  let [count, used, unsent] = [0, 0, 0];
  for (const item of items) {
    const size = JSON.stringify(item).length + 1;
    if (unsent > 0 || used + size > MAX_FIRST_PART_CHARS) unsent += size;
    else [count, used] = [count + 1, used + size];
  }
  return { messages: items.slice(0, count), unsentTokens: Math.ceil(unsent / 4) };
}

/**
 * Each part fits a request, and keeps a reply together with its results. There is always at least one.
 * The parts are filled from the end, so that the last has all that the tail may need.
 * The first may be larger than the others, so that it never holds only the row with the previous summary.
 * @param {Item[]} items
 * @returns {Item[][]}
 */
export function parts(items) {
  const all = [];
  let [end, stepEnd, used, unplaced] = [items.length, items.length, 0, JSON.stringify(items).length];
  for (let start = items.length - 1; start >= 0; start--) {
    const { role, toolResults } = items[start].row;
    if (toolResults?.length || (role === "assistant" && items[start - 1]?.row.role === role)) continue;
    const size = JSON.stringify(items.slice(start, stepEnd)).length;
    if (used > 0 && used + size > MAX_PART_CHARS && unplaced > MAX_FIRST_PART_CHARS) {
      all.unshift(items.slice(stepEnd, end));
      [end, used, unplaced] = [stepEnd, 0, unplaced - used];
    }
    [stepEnd, used] = [start, used + size];
  }
  return [items.slice(0, end), ...all];
}
