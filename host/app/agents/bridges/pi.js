// This pi extension gets each compaction's summary from `recap serve`, lends it pi's model, follows its planner,
// and adds recall and `/recap`.

import { randomUUID } from "node:crypto";
import { caller } from "./client.js";
import { ask } from "./lending.js";
import { PiPlanning } from "./pi-planning.js";
import { earlyPreparation, messagesIn, spanOf } from "./pi-span.js";
import { Preparer, timeLeftMs } from "./preparing.js";
import { COMMAND, lastCompaction, recallTool } from "./recall.js";

/** These are pi's defaults. */
const USUAL_SETTINGS = { enabled: true, reserveTokens: 16_384, keepRecentTokens: 20_000 };

/**
 * @typedef {import("./pi-span.js").Entry} Entry
 * @typedef {import("./pi-span.js").Projected} Projected
 * @typedef {typeof USUAL_SETTINGS} Settings
 * @typedef {{ provider: string, id: string, contextWindow: number, maxTokens: number, promptCache?: { short?: number, long?: number } }} Model
 *
 * @typedef {object} BeforeCompact
 * @property {import("./pi-span.js").Preparation & { firstKeptEntryId: string, tokensBefore: number, settings?: Settings }} preparation
 * @property {Entry[]} branchEntries
 * @property {string} [customInstructions]
 * @property {string} reason
 * @property {AbortSignal} signal
 *
 * @typedef {object} TurnEnd
 * @property {{ usage?: Completion["usage"] }} [message]
 * @property {unknown[]} toolResults
 * @property {{ contextEntries: Projected[] }} [context]
 * @property {object[]} [entries] What the extensions before this one want stored.
 *
 * @typedef {object} Completion
 * @property {{ text?: string }[]} content
 * @property {string} stopReason
 * @property {string} [errorMessage]
 * @property {Record<"input" | "output" | "cacheRead" | "cacheWrite", number>} usage
 *
 * @typedef {object} Context
 * @property {string} cwd
 * @property {boolean} hasUI
 * @property {{ notify(message: string, level: "info" | "warning"): void }} ui
 * @property {{ getSessionId(): string, getBranch(): Entry[], buildSessionProjection(): { entries: Projected[] } }} sessionManager
 * @property {Model} [model]
 * @property {{ complete?(model: Model, context: object, options: object): Promise<Completion> }} modelRegistry
 * @property {() => { tokens: number | null, contextWindow: number } | undefined} getContextUsage
 * @property {(callbacks: Record<"onComplete" | "onError", (outcome: unknown) => void>) => void} compact
 * @property {() => boolean} isIdle
 * @property {AbortSignal} [signal]
 *
 * @typedef {object} Pi
 * @property {(name: string, handler: (event: any, context: Context) => unknown) => void} on
 * @property {(tool: object) => void} registerTool
 * @property {(name: string, command: { description: string, handler(args: string, context: Context): Promise<void> }) => void} registerCommand
 * @property {() => { compaction?: Partial<Settings> & { modelOverrides?: Record<string, Partial<Settings>> } }} [getSettings]
 */

/** @param {Pi} pi */
export default function recapBridge(pi) {
  const call = caller({ url: process.env.RECAP_URL, token: process.env.RECAP_TOKEN });
  const preparer = new Preparer();
  pi.registerTool(recallTool(call));
  pi.registerCommand(COMMAND.name, {
    description: COMMAND.description,
    async handler(_args, context) {
      const text = await lastCompaction(call, context.sessionManager.getSessionId(), { withSummary: true });
      if (context.hasUI) context.ui.notify(text, "info");
      else console.log(text);
    },
  });
  pi.on("session_shutdown", () => preparer.stop());

  const settingsIn = (/** @type {Context} */ context) => {
    const configured = pi.getSettings?.().compaction;
    return { ...USUAL_SETTINGS, ...configured, ...configured?.modelOverrides?.[lentModel(context)?.name ?? ""] };
  };
  const planning = new PiPlanning(call, { settings: settingsIn, usual, lentModel, warn });
  pi.on("input", async (_event, context) => {
    // An older pi cannot show its context, or store an edit of it.
    if (context.isIdle() && "buildSessionProjection" in context.sessionManager) await planning.beforePrompt(context);
  });
  pi.on("context", ({ messages }) => planning.withStubs(messages));

  pi.on("turn_end", async (/** @type {TurnEnd} */ event, context) => {
    const planned = await planning.afterStep(context, event);
    if (planned.length > 0) return { entries: [...(event.entries ?? []), ...planned] };
    const [usage, entries, model] = [context.getContextUsage(), event.context?.contextEntries, lentModel(context)];
    const settings = settingsIn(context);
    // Without a person, pi exits after its last reply, and the summary would be paid for in vain.
    if (!usage?.tokens || !entries || !settings.enabled || (!context.hasUI && event.toolResults.length === 0)) return;
    const threshold = usage.contextWindow - settings.reserveTokens;
    if (usage.tokens > threshold) return;
    preparer.prepareIfNear(call, { tokens: usage.tokens, threshold }, async () => {
      const span = spanOf(earlyPreparation(entries, settings.keepRecentTokens), context.sessionManager.getBranch());
      return { request: { ...span, ...usual(context), trigger: "threshold" }, model };
    });
  });

  pi.on("session_before_compact", async (/** @type {BeforeCompact} */ event, context) => {
    const { preparation, branchEntries, customInstructions: focus, reason: trigger, signal } = event;
    const planned = planning.answerCompaction(context, event);
    if (planned) return planned;
    const started = Date.now();
    try {
      const request = { ...spanOf(preparation, branchEntries), ...usual(context), focus, trigger };
      const threshold = context.model && context.model.contextWindow - (preparation.settings?.reserveTokens ?? 0);
      const { summary, readFiles, modifiedFiles, messagesKept, archive } =
        (await preparer.commit(call, request, { threshold, signal })) ??
        (await ask(call, "summarize", request, { model: lentModel(context), timeoutMs: timeLeftMs(started), signal }));
      if (archive?.problem) warn(context, archive.problem);
      const firstKeptEntryId = messagesKept
        ? messagesIn(context.sessionManager.buildSessionProjection().entries)[request.messages.length - messagesKept].id
        : preparation.firstKeptEntryId;
      const { tokensBefore } = preparation;
      return { compaction: { summary, firstKeptEntryId, tokensBefore, details: { readFiles, modifiedFiles } } };
    } catch (error) {
      if (signal.aborted) return { cancel: true };
      warn(context, `pi's own summarizer takes over. ${error}`);
      return undefined;
    }
  });
}

/**
 * @param {Context} context
 * @returns {object}
 */
function usual(context) {
  return {
    conversation: context.sessionManager.getSessionId(),
    project: context.cwd,
    provider: process.env.RECAP_PROVIDER,
  };
}

/**
 * @param {Context} context
 * @returns {import("./lending.js").Model | undefined}
 */
function lentModel({ model, modelRegistry }) {
  const complete = modelRegistry.complete?.bind(modelRegistry);
  if (!model || !complete) return undefined;
  return {
    name: `${model.provider}/${model.id}`,
    window: model.contextWindow,
    maxTokens: model.maxTokens,
    async complete({ system, user, maxTokens }, signal) {
      const messages = [{ role: "user", content: [{ type: "text", text: user }], timestamp: Date.now() }];
      // No later request starts with this prompt, so writing it to the cache would only cost more.
      const options = { maxTokens, signal, cacheRetention: "none", sessionId: randomUUID() };
      const { content, stopReason, errorMessage, usage } = await complete(
        model,
        { systemPrompt: system, messages },
        options,
      );
      if (!["stop", "length"].includes(stopReason)) {
        // pi has the status only at the start of its message.
        return { error: errorMessage ?? stopReason, status: Number(errorMessage?.match(/^[45]\d\d\b/)?.[0]) || null };
      }
      return {
        text: content.map((block) => block.text).join(""),
        isCutShort: stopReason === "length",
        inputTokens: usage.input + usage.cacheRead + usage.cacheWrite,
        outputTokens: usage.output,
      };
    },
  };
}

/**
 * @param {Context} context
 * @param {string} problem
 */
function warn(context, problem) {
  if (context.hasUI) context.ui.notify(`recap-bridge: ${problem}`, "warning");
  else console.warn(`recap-bridge: ${problem}`);
}
