// This module asks `recap serve` for a summary, and meanwhile has the agent's model answer recap's prompts.
//
// The agent makes those calls itself, so its login never leaves it.

import { GRACE_MS } from "./protocol.js";

/** The server answers a poll within ten seconds. */
const POLL_TIMEOUT_MS = 20_000;
/** A connection may break, and behind a load balancer a reply may reach other replicas first. */
const MAX_ATTEMPTS = 120;

/**
 * @typedef {import("./protocol.js").Call} Call
 * @typedef {{ id: number, system: string, user: string, maxTokens: number }} Prompt
 *
 * @typedef {object} Reply
 * @property {string} [text]
 * @property {boolean} [isCutShort]
 * @property {number} [inputTokens]
 * @property {number} [outputTokens]
 * @property {string} [error]
 * @property {number | null} [status]
 * @property {boolean} [isFinal]
 *
 * @typedef {object} Model
 * @property {string} name
 * @property {number} [window]
 * @property {number} [maxTokens]
 * @property {(prompt: Prompt, signal: AbortSignal) => Promise<Reply>} complete A throw means that the agent refused.
 *
 * @typedef {{ model?: Model, timeoutMs: number, signal?: AbortSignal }} Options
 */

/**
 * @param {Call} call
 * @param {"summarize" | "prepare" | "commit"} name
 * @param {object} request
 * @param {Options} options
 * @returns {Promise<any>}
 */
export async function ask(call, name, request, { model, timeoutMs, signal }) {
  const channel = `${Date.now()}${Math.random()}${Math.random()}`;
  const agentModel = model && { channel, name: model.name, window: model.window, maxTokens: model.maxTokens };
  // Without a lent model, the agent's own summarizer is the only fallback.
  const body = { ...request, agentModel, fallback: false, timeoutMs };
  const answer = call(name, body, timeoutMs + Math.min(GRACE_MS, Math.ceil(timeoutMs / 2)), signal);
  const ended = new AbortController();
  // If polling fails, the server notices and says so in its answer.
  if (model) answerPrompts(call, channel, model, ended.signal).catch(() => {});
  try {
    return await answer;
  } finally {
    ended.abort();
  }
}

/**
 * @param {Call} call
 * @param {string} channel
 * @param {Model} model
 * @param {AbortSignal} ended
 */
async function answerPrompts(call, channel, model, ended) {
  /** @type {Map<number, AbortController>} */
  const known = new Map();
  const stopAll = () => {
    for (const running of known.values()) running.abort();
  };
  ended.addEventListener("abort", stopAll);
  let isLost = false;
  while (!ended.aborted && !isLost) {
    const poll = () => call("prompts", { channel, known: [...known.keys()] }, POLL_TIMEOUT_MS, ended);
    const { prompts, finished } = await withRetries(poll, ended);
    for (const id of finished) {
      known.get(id)?.abort();
      known.delete(id);
    }
    for (const prompt of ended.aborted ? [] : prompts) {
      const running = new AbortController();
      known.set(prompt.id, running);
      answerPrompt(call, channel, model, prompt, running.signal).catch(() => {
        isLost ||= !running.signal.aborted;
      });
    }
  }
}

/**
 * This throws if the reply cannot be delivered.
 * @param {Call} call
 * @param {string} channel
 * @param {Model} model
 * @param {Prompt} prompt
 * @param {AbortSignal} unwanted
 */
async function answerPrompt(call, channel, model, prompt, unwanted) {
  const reply = await model.complete(prompt, unwanted).catch((error) => {
    return { error: String(error?.message ?? error), isFinal: true };
  });
  await withRetries(() => call("replies", { ...reply, channel, id: prompt.id }, POLL_TIMEOUT_MS), unwanted);
}

/**
 * @template Answer
 * @param {() => Promise<Answer>} send
 * @param {AbortSignal} unwanted
 * @returns {Promise<Answer>}
 */
async function withRetries(send, unwanted) {
  for (let attempt = 1; ; attempt++) {
    if (unwanted.aborted) throw new Error("it is no longer wanted");
    try {
      return await send();
    } catch (error) {
      if (attempt === MAX_ATTEMPTS) throw error;
    }
  }
}
