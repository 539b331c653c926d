// This module finds the session that a span of OpenClaw's belongs to.
//
// A provider is not told, but a hook is, just before. Several sessions may compact at once, and a wrong id would
// open one person's archive to another. So a session counts only if it alone has the span's last message.

import { basename } from "node:path";
import { setTimeout } from "node:timers/promises";

/** A compaction that is announced may end before it asks a provider. */
const MAX_AGE_MS = 60_000;
const READ_TIMEOUT_MS = 5000;
/** OpenClaw gives no more than this. The span's last message comes just before the tail. */
const MAX_MESSAGES = 1000;

/**
 * @typedef {{ role?: string, timestamp?: number, content?: unknown, provider?: string, model?: string }} Message
 * @typedef {{ subagent: { getSessionMessages(request: { sessionKey: string, limit: number }): Promise<{ messages: Message[] }> } }} Runtime
 * @typedef {{ at: number, sessionKey?: string, project?: string, messages?: Message[] }} Announced
 * @typedef {{ id: string, sessionKey?: string, project?: string, messages: Message[] }} Session Its messages include the tail.
 */

/** @type {Map<string, Announced>} */
const announced = new Map();

/**
 * Within a run, OpenClaw gives the messages and the session's file, and otherwise the session's id.
 * @param {{ messages?: Message[], sessionFile?: string }} event
 * @param {{ sessionId?: string, sessionKey?: string, workspaceDir?: string }} context
 */
export function noteCompaction({ messages, sessionFile }, { sessionId, sessionKey, workspaceDir: project }) {
  for (const [id, { at }] of announced) if (Date.now() - at > MAX_AGE_MS) announced.delete(id);
  const id = sessionId ?? basename(sessionFile ?? "").match(/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/)?.[0];
  if (id) announced.set(id, { at: Date.now(), sessionKey, project, messages: messages && [...messages] });
}

/**
 * Without an id, the archive links the span by the handle in its previous summary.
 * @param {Message[]} span
 * @param {Runtime} runtime
 * @returns {Promise<Session | undefined>}
 */
export async function sessionOf(span, runtime) {
  const last = span.findLast((message) => message.role === "assistant") ?? span.at(-1);
  if (!last?.timestamp) return undefined;
  const isSame = (/** @type {Message} */ other) =>
    other.timestamp === last.timestamp && JSON.stringify(other.content) === JSON.stringify(last.content);
  const sessions = await Promise.all(
    [...announced].map(async ([id, it]) => ({
      id,
      sessionKey: it.sessionKey,
      project: it.project,
      messages: await messagesOf(it, runtime),
    })),
  );
  const [session, other] = sessions.filter(({ messages }) => messages.some(isSame));
  if (!session || other) return undefined;
  announced.delete(session.id);
  return session;
}

/**
 * A session that cannot be read has no messages, since the summary matters more than its id.
 * @param {Announced} session
 * @param {Runtime} runtime
 * @returns {Promise<Message[]>}
 */
async function messagesOf({ messages, sessionKey }, runtime) {
  if (messages || !sessionKey) return messages ?? [];
  try {
    const read = runtime.subagent.getSessionMessages({ sessionKey, limit: MAX_MESSAGES });
    return (await Promise.race([read, setTimeout(READ_TIMEOUT_MS, { messages: [] }, { ref: false })])).messages;
  } catch {
    return [];
  }
}
