// This module finds the messages of a pi session that a summary replaces.

import { withoutImageData } from "./client.js";

/**
 * @typedef {object} Message
 * @property {string} role
 * @property {string} [id] That of its entry, which pi does not keep in a message.
 * @property {string | { text?: string, thinking?: string, arguments?: unknown }[]} [content]
 * @property {{ calls?: { name: string, arguments?: { path?: unknown } }[] }} [nestedCalls] The calls that a script made.
 * @property {string} [toolCallId]
 * @property {number} [timestamp]
 *
 * @typedef {object} Entry
 * @property {string} type
 * @property {string} id
 * @property {string} [timestamp]
 * @property {string} [kind] What an entry of usage was spent on.
 * @property {Message} [message]
 * @property {string} [summary]
 * @property {{ readFiles?: string[], modifiedFiles?: string[] }} [details]
 *
 * @typedef {{ sourceEntry: Entry, messages: Message[] }} Projected An entry, and what the model is shown of it.
 *
 * @typedef {object} Preparation
 * @property {Message[]} messagesToSummarize
 * @property {Message[]} turnPrefixMessages
 * @property {string} [previousSummary]
 * @property {Record<"read" | "written" | "edited", Set<string>>} [fileOps]
 */

/**
 * @param {Preparation} preparation
 * @param {Entry[]} entries
 * @returns {{ messages: unknown[], previousSummary?: string, suffix: object }}
 */
export function spanOf({ messagesToSummarize, turnPrefixMessages, previousSummary, fileOps }, entries) {
  // pi forgets the file lists of a compaction that an extension made.
  const earlier = entries.findLast((entry) => entry.type === "compaction")?.details;
  const ids = new Map(entries.map((entry) => [entry.message, entry.id]));
  const span = [...messagesToSummarize, ...turnPrefixMessages];
  return {
    messages: span.map((message) => withoutImageData({ ...message, id: ids.get(message) ?? message.id })),
    previousSummary,
    suffix: {
      splitTurnMessages: turnPrefixMessages.length,
      readFiles: [...(earlier?.readFiles ?? []), ...(fileOps?.read ?? [])],
      modifiedFiles: [...(earlier?.modifiedFiles ?? []), ...(fileOps?.written ?? []), ...(fileOps?.edited ?? [])],
    },
  };
}

/**
 * This lists the messages after the last summary, each with its entry's id. Every span is a start of this list.
 * @param {Projected[]} context
 * @returns {{ id: string, message: Message }[]}
 */
export function messagesIn(context) {
  const entries = context.filter(({ sourceEntry }) => sourceEntry.type !== "compaction");
  const all = entries.flatMap(({ sourceEntry: { id }, messages }) => messages.map((message) => ({ id, message })));
  return all.filter(({ message }) => message.role !== "system");
}

/**
 * pi prepares a span only when it compacts. This one ends no later than pi's will, so pi's own tail always stays.
 * @param {Projected[]} context
 * @param {number} keepRecentTokens
 * @returns {Preparation}
 */
export function earlyPreparation(context, keepRecentTokens) {
  const messages = messagesIn(context).map(({ message }) => message);
  let [cut, kept] = [messages.length, 0];
  while (cut > 0 && (kept < keepRecentTokens || !["user", "assistant"].includes(messages[cut]?.role))) {
    kept += leastTokens(messages[--cut]);
  }
  const request = messages.slice(0, cut + 1).findLastIndex(({ role }) => role === "user");
  const turnStart = request < 0 ? cut : request;

  return {
    messagesToSummarize: messages.slice(0, turnStart),
    turnPrefixMessages: messages.slice(turnStart, cut),
    previousSummary: summaryIn(context),
    fileOps: filesOfScripts(messages.slice(0, cut)),
  };
}

/**
 * This has all the messages after the last summary, for recap to cut.
 * @param {Projected[]} context
 * @param {Entry[]} entries
 * @param {number} [kept] How many of the last messages are likely to stay.
 * @returns {ReturnType<typeof spanOf>}
 */
export function wholeSpan(context, entries, kept = 0) {
  const messages = messagesIn(context).map(({ id, message }) => ({ ...message, id }));
  const fileOps = filesOfScripts(messages.slice(0, messages.length - kept));
  const previousSummary = summaryIn(context);
  return spanOf({ messagesToSummarize: messages, turnPrefixMessages: [], previousSummary, fileOps }, entries);
}

/**
 * @param {Projected[]} context
 * @returns {string | undefined}
 */
function summaryIn(context) {
  const isShown = (/** @type {Projected} */ it) => it.sourceEntry.type === "compaction" && it.messages.length > 0;
  return context.find(isShown)?.sourceEntry.summary;
}

/**
 * recap finds the files of ordinary calls by itself, but not those that pi notes on a script's result.
 * @param {Message[]} messages
 * @returns {Preparation["fileOps"]}
 */
function filesOfScripts(messages) {
  const calls = messages.flatMap((message) => message.nestedCalls?.calls ?? []);
  const filesOf = (/** @type {string} */ tool) => {
    const paths = calls.filter(({ name }) => name === tool).map((call) => call.arguments?.path);
    return new Set(paths.filter((path) => typeof path === "string"));
  };
  return { read: filesOf("read"), written: filesOf("write"), edited: filesOf("edit") };
}

/**
 * pi counts a token for every four characters of these texts, and more for anything else.
 * @param {Message} message
 * @returns {number}
 */
function leastTokens({ content = [] }) {
  if (typeof content === "string") return content.length / 4;
  const texts = content.map((block) => block.text ?? block.thinking ?? JSON.stringify(block.arguments) ?? "");
  return texts.reduce((chars, text) => chars + text.length, 0) / 4;
}
