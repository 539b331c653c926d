// This module gets from Claude Code what a request to `recap serve` needs: the rows, the model and the network.

import { itemsOf, storedIn } from "./claude-code-rows.js";
import defaults from "./defaults.js";
import { answerIn, post, route, unanswered } from "./protocol.js";

/** Every model that Claude Code offers can write this much. */
const MAX_REPLY_TOKENS = 16_384;

/**
 * @typedef {import("./claude-code-rows.js").Row} Row
 *
 * @typedef {object} Engine
 * @property {{ get(name: string): Promise<string | undefined> }} env
 * @property {{ read(path: string, range?: object): Promise<string>, stat(path: string): Promise<{ size: number }> }} fs
 * @property {{ stream(url: string, init: object, options: object): AsyncGenerator<{ text: string }, { status: number }> }} http
 * @property {{ after(ms: number, work: () => unknown): unknown, now(): Promise<number> }} clock
 * @property {{ get(key: string): Promise<unknown>, set(key: string, value: unknown): Promise<void> }} store
 * @property {{ complete(request: object, options: object): Promise<Completion> }} model
 * @property {{ run(input: { command: string }): Promise<unknown>, register(command: object): Promise<unknown> }} command
 * @property {{ register(tool: object): Promise<unknown> }} tool
 * @property {Session} session
 * @property {{ log(text: string): void }} ui
 *
 * @typedef {object} Session
 * @property {() => Promise<string>} id
 * @property {() => Promise<string>} root
 * @property {() => Promise<{ transcriptPath: string, state?: { status: string } }>} info
 * @property {() => Promise<string>} model
 * @property {(detail?: { breakdown: "summary" }) => Promise<{ context: Usage, promptCache?: { ttl: "5m" | "1h", expiresAt?: number } }>} usage
 * @property {(which: { as?: "api", agentId?: string, id?: string }) => Promise<unknown>} messages
 *
 * @typedef {{ tokens?: number, window?: number, breakdown?: { autoCompactThreshold?: number } }} Usage
 *
 * @typedef {object} Completion
 * @property {boolean} isAnswered
 * @property {string} [text]
 * @property {string} [reason]
 * @property {string} [error]
 * @property {number | null} [status]
 * @property {Record<`${"input" | "output" | "cache_read_input" | "cache_creation_input"}_tokens`, number>} usage
 */

/**
 * @param {Engine} $
 * @param {string} trigger
 * @param {string} [agentId]
 */
export async function usual($, trigger, agentId) {
  return {
    messageForm: "claude-code",
    suffix: {},
    provider: await $.env.get("RECAP_PROVIDER"),
    conversation: await $.session.id(),
    project: await $.session.root(),
    subAgent: agentId,
    window: (await $.session.usage()).context.window,
    trigger: trigger === "auto" ? "threshold" : trigger,
  };
}

/**
 * @param {Engine} $
 * @param {Row[]} rows
 * @param {string} [agentId]
 * @returns {Promise<import("./claude-code-rows.js").Item[]>}
 */
export async function gather($, rows, agentId) {
  const asSent = await $.session.messages({ as: "api", agentId });
  return itemsOf(rows, Array.isArray(asSent) ? asSent : [], await storedOf($, rows, agentId));
}

/**
 * @param {Engine} $
 * @returns {import("./protocol.js").Call}
 */
export function caller($) {
  return async (name, request, timeoutMs, signal) => {
    const url = route(await $.env.get("RECAP_URL"), name);
    const token = (await $.env.get("RECAP_TOKEN")) || (await $.fs.read(defaults.tokenFile));
    // Unlike a fetch, a stream can be cancelled.
    const pieces = $.http.stream(url, { ...post(token, request), timeoutMs }, { signal });
    for (let body = ""; ; ) {
      const piece = await pieces.next().catch((error) => {
        throw unanswered(url, error);
      });
      if (piece.done) return answerIn(name, url, piece.value.status, body);
      body += piece.value.text;
    }
  };
}

/**
 * @param {Engine} $
 * @returns {Promise<import("./lending.js").Model>}
 */
export async function lentModel($) {
  const model = await $.session.model();
  return {
    name: `anthropic/${model}`,
    window: (await $.session.usage()).context.window,
    maxTokens: MAX_REPLY_TOKENS,
    async complete({ system, user, maxTokens }, signal) {
      const request = { model, prompt: user, system: system || undefined, maxTokens };
      const { isAnswered, text, reason, error, status, usage } = await $.model.complete(request, { signal });
      if (!isAnswered) return { error: error ?? reason, status, isFinal: reason === "aborted" };
      const inputTokens = usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens;
      return { text, inputTokens, outputTokens: usage.output_tokens };
    },
  };
}

/**
 * A row has no time, but its line in the transcript has. A session may keep no transcript.
 * @param {Engine} $
 * @param {Row[]} rows
 * @param {string} [agentId]
 * @returns {Promise<Map<string | undefined, import("./claude-code-rows.js").Stored>>}
 */
export async function storedOf($, rows, agentId) {
  try {
    const { transcriptPath } = await $.session.info();
    const path = agentId ? transcriptPath.replace(/\.jsonl$/, `/subagents/agent-${agentId}.jsonl`) : transcriptPath;
    const { size } = await $.fs.stat(path);
    return await storedIn(rows, size, (offset, length) => $.fs.read(path, { offset, length }));
  } catch {
    return new Map();
  }
}
