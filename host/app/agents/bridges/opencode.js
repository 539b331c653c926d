// This opencode plugin gets each compaction's summary from `recap serve`, and lends it the session's model.
//
// No hook skips opencode's call of its model. So that model is given only recap's summary to read, and its
// answer is overwritten. Were the last step ever to fail, the conversation would still have a summary.

import { caller } from "./client.js";
import { ask } from "./lending.js";
import { Lender } from "./opencode-model.js";
import { recallIn } from "./opencode-recall.js";
import { Stubs } from "./opencode-stubs.js";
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
 * @property {{ id: string, sessionID: string, role: string, time: { created: number }, summary?: unknown, finish?: string, error?: unknown, model?: import("./opencode-model.js").ModelId }} info
 * @property {Part[]} parts
 *
 * @typedef {object} Client
 * @property {{ messages(request: { path: { id: string }, throwOnError: true }): Promise<{ data: Entry[] }> } & import("./opencode-model.js").Sessions} session
 * @property {{ log(request: { body: object }): Promise<unknown> }} app
 * @property {{ showToast(request: { body: object }): Promise<unknown> }} tui
 *
 * @typedef {{ sessionID: string }} InSession
 * @typedef {{ context: string[], prompt?: string }} Additions What plugins add to the request for a summary.
 */

/** @param {{ client: Client, directory?: string }} opencode */
export async function recapBridge({ client, directory: project }) {
  /** @type {Map<string, Additions>} The next messages of these sessions are a span. Ordinary turns use the same hooks. */
  const compacting = new Map();
  /** @type {Map<string, string>} */
  const summaries = new Map();
  /** @type {Map<string, AbortController>} */
  const underWay = new Map();
  const [lender, stubs] = [new Lender(client.session), new Stubs()];
  const recall = recallIn(server(), client.tui);
  return {
    ...recall.hooks,

    /** @param {Parameters<Lender["noteConfig"]>[0] & import("./opencode-recall.js").Config} config */
    config: async (config) => {
      lender.noteConfig(config);
      recall.addCommand(config);
    },

    /**
     * A hook is given no signal, but an interrupted session becomes idle.
     * @param {{ event: { type: string, properties: InSession } }} input
     */
    event: async ({ event }) => {
      if (event.type === "session.idle") underWay.get(event.properties.sessionID)?.abort();
    },

    /**
     * The additions are read later, when the plugins after this one have made theirs.
     * @param {InSession} input
     * @param {Additions} additions
     */
    "experimental.session.compacting": async ({ sessionID }, additions) => {
      if (!lender.isChild(sessionID)) compacting.set(sessionID, additions);
    },

    /**
     * @param {unknown} _input
     * @param {{ messages: Entry[] }} output
     */
    "experimental.chat.messages.transform": async (_input, { messages }) => {
      const info = messages[0]?.info;
      summaries.delete(info?.sessionID);
      const additions = compacting.get(info?.sessionID);
      if (!additions) {
        if (info && !lender.isChild(info.sessionID))
          await stubs.addTo(messages, server(), () => ({ ...forPlanner(messages, lender), project }));
        return;
      }
      compacting.delete(info.sessionID);
      const running = new AbortController();
      underWay.set(info.sessionID, running);
      try {
        const text = await summaryOf(messages, additions, { client, lender, project, signal: running.signal });
        summaries.set(info.sessionID, text);
        messages.splice(0, messages.length, { info: { ...info, role: "user" }, parts: [{ type: "text", text }] });
      } catch (error) {
        if (!running.signal.aborted) await warn(client, `opencode's own summarizer takes over. ${error}`);
      } finally {
        underWay.delete(info.sessionID);
      }
    },

    /**
     * An empty span names no session, so the mark has to be taken off here.
     * @param {Parameters<Lender["noteRequest"]>[0] & { agent: string }} input
     * @param {Parameters<Lender["noteRequest"]>[1]} params
     */
    "chat.params": async (input, params) => {
      if (input.agent === "compaction") compacting.delete(input.sessionID);
      lender.noteRequest(input, params);
    },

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
 * @param {{ client: Client, lender: Lender, project?: string, signal: AbortSignal }} options
 * @returns {Promise<string>}
 */
async function summaryOf(span, { context, prompt }, { client, lender, project, signal }) {
  const conversation = span[0].info.sessionID;
  const { data: all } = await client.session.messages({ path: { id: conversation }, throwOnError: true });
  const previous = all.findLast(({ info }) => info.summary === true && info.finish && !info.error);
  const lastReply = all.findLast(({ info }) => info.role === "assistant" && !info.summary);
  const request = {
    conversation,
    project,
    messageForm: "opencode",
    messages: span.map(withoutBulk),
    // opencode keeps no tail if it is told so, or if the last step is too large for one.
    tail: span.some(({ info }) => info.id === lastReply?.info.id) ? "none" : undefined,
    customInstructions: prompt,
    context: context.join("\n\n"),
    previousSummary: textOf(previous),
    provider: process.env.RECAP_PROVIDER,
    suffix: {},
  };

  const model = lender.modelOf(conversation, all.findLast(({ info }) => info.model)?.info.model);
  const { summary, archive } = await ask(server(), "summarize", request, { model, timeoutMs: TIMEOUT_MS, signal });
  if (archive?.problem) await warn(client, archive.problem);
  return summary;
}

/** @returns {import("./protocol.js").Call} */
function server() {
  return caller({ url: process.env.RECAP_URL, token: process.env.RECAP_TOKEN });
}

/**
 * @param {Entry[]} entries
 * @param {Lender} lender
 * @returns {object}
 */
function forPlanner(entries, lender) {
  const summary = entries.findLast(({ info }) => info.summary === true);
  const model = entries.findLast(({ info }) => info.model)?.info.model;
  return {
    conversation: entries[0].info.sessionID,
    messageForm: "opencode",
    messages: entries.filter((entry) => entry !== summary).map(withoutBulk),
    previousSummary: textOf(summary),
    model: model?.modelID,
    window: lender.windowOf(model),
    suffix: {},
  };
}

/**
 * @param {Entry | undefined} entry
 * @returns {string | undefined}
 */
function textOf(entry) {
  return entry?.parts.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n\n");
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
