// This opencode plugin gets each compaction's summary from `recap serve`.
//
// No hook skips opencode's call of its model. So that model is given only recap's summary to read, and its
// answer is overwritten. Were the last step ever to fail, the conversation would still have a summary.

import { summarize } from "./client.js";
import { TIMEOUT_MS } from "./protocol.js";

/**
 * @typedef {object} Part
 * @property {string} type
 * @property {string} [text]
 * @property {boolean} [synthetic] opencode wrote it.
 * @property {boolean} [ignored] The model is not shown it.
 * @property {string} [tool]
 * @property {string} [callID]
 * @property {{ status: string, input?: unknown, output?: string, error?: string, metadata?: { exit?: number } }} [state]
 * @property {string} [filename]
 * @property {string} [mime]
 *
 * @typedef {object} Entry
 * @property {{ id: string, sessionID: string, role: string, time: { created: number }, summary?: unknown, finish?: string, error?: unknown }} info
 * @property {Part[]} parts
 *
 * @typedef {object} Client
 * @property {{ messages(request: { path: { id: string }, throwOnError: true }): Promise<{ data: Entry[] }> }} session
 * @property {{ log(request: { body: object }): Promise<unknown> }} app
 * @property {{ showToast(request: { body: object }): Promise<unknown> }} tui
 *
 * @typedef {{ sessionID: string }} InSession
 * @typedef {{ context: string[], prompt?: string }} Additions What plugins add to the request for a summary.
 */

/** @param {{ client: Client }} opencode */
export async function recapBridge({ client }) {
  /** @type {Map<string, Additions>} The next messages of these sessions are a span. Ordinary turns use the same hooks. */
  const compacting = new Map();
  /** @type {Map<string, string>} */
  const summaries = new Map();
  return {
    /**
     * The additions are read later, when the plugins after this one have made theirs.
     * @param {InSession} input
     * @param {Additions} additions
     */
    "experimental.session.compacting": async ({ sessionID }, additions) => void compacting.set(sessionID, additions),

    /**
     * @param {unknown} _input
     * @param {{ messages: Entry[] }} output
     */
    "experimental.chat.messages.transform": async (_input, { messages }) => {
      const info = messages[0]?.info;
      summaries.delete(info?.sessionID);
      const additions = compacting.get(info?.sessionID);
      if (!additions) return;
      compacting.delete(info.sessionID);
      try {
        const text = await summaryOf(messages, additions, client);
        summaries.set(info.sessionID, text);
        messages.splice(0, messages.length, { info: { ...info, role: "user" }, parts: [{ type: "text", text }] });
      } catch (error) {
        await warn(client, `opencode's own summarizer takes over. ${error}`);
      }
    },

    /**
     * An empty span names no session, so the mark has to be taken off here.
     * @param {InSession & { agent: string }} input
     */
    "chat.params": async ({ sessionID, agent }) => void (agent === "compaction" && compacting.delete(sessionID)),

    /**
     * @param {InSession} input
     * @param {{ text: string }} output
     */
    "experimental.text.complete": async ({ sessionID }, output) => {
      output.text = summaries.get(sessionID) ?? output.text;
      summaries.delete(sessionID);
    },
  };
}

/**
 * @param {Entry[]} span
 * @param {Additions} additions
 * @param {Client} client
 * @returns {Promise<string>}
 */
async function summaryOf(span, { context, prompt }, client) {
  const conversation = span[0].info.sessionID;
  const { data: all } = await client.session.messages({ path: { id: conversation }, throwOnError: true });
  const previous = all.findLast(({ info }) => info.summary === true && info.finish && !info.error);
  const lastReply = all.findLast(({ info }) => info.role === "assistant" && !info.summary);
  const request = {
    conversation,
    messageForm: "opencode",
    messages: span.map(withoutBulk),
    // opencode keeps no tail if it is told so, or if the last step is too large for one.
    tail: span.some(({ info }) => info.id === lastReply?.info.id) ? "none" : undefined,
    customInstructions: prompt,
    context: context.join("\n\n"),
    previousSummary: previous?.parts.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n\n"),
    provider: process.env.RECAP_PROVIDER,
    suffix: {},
  };
  const server = { url: process.env.RECAP_URL, token: process.env.RECAP_TOKEN };
  const { summary, archive } = await summarize(server, request, TIMEOUT_MS);
  if (archive?.problem) await warn(client, archive.problem);
  return summary;
}

/**
 * @param {Client} client
 * @param {string} problem
 */
async function warn(client, problem) {
  const message = `recap-bridge: ${problem}`;
  await Promise.allSettled([
    client.app.log({ body: { service: "recap-bridge", level: "warn", message } }),
    client.tui.showToast({ body: { variant: "warning", message } }),
  ]);
}

/**
 * An entry also holds the data of files and images, and whole diffs. recap reads none of those.
 * @param {Entry} entry
 * @returns {object}
 */
function withoutBulk({ info: { id, role, time }, parts }) {
  const slim = parts.map(({ type, text, synthetic, ignored, tool, callID, filename, mime, state }) => {
    const { status, input, output, error, metadata } = state ?? {};
    const outcome = state && { status, input, output, error, metadata: { exit: metadata?.exit } };
    return { type, text, synthetic, ignored, tool, callID, filename, mime, state: outcome };
  });
  return { info: { id, role, time }, parts: slim };
}
