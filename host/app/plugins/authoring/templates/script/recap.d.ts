// What a recap script can use, beside console, timers, fetch, URL, AbortController and TextEncoder.
// A provider exports `summarize(request)`, which returns text, and a planner `plan(request)`, which returns a Decision.
// Both may be async. A script may also export `manifest`, `beforeCompaction(event)` and `afterCompaction(event)`.

declare module "recap" {
  /** Only `user` is a person. Mail, notices and other agents arrive as `custom`. */
  export type Role = "user" | "assistant" | "tool" | "shell" | "custom" | "branch-summary" | "other";
  export type Trigger = "manual" | "threshold" | "overflow" | "file-size" | "other";

  export interface Request<Settings = Record<string, unknown>> {
    /** The messages to summarize, oldest first. There may be none. */
    messages: Message[];
    /** The summary of all that came before, with recap's own sections. Yours replaces it. */
    previousSummary?: string;
    /** Prose for a model: the headings and rules that the built-in summarizer follows. */
    instructions: string;
    /** Whether paths, hashes and URLs must be copied exactly. */
    identifierPolicy: "strict" | "off" | "custom";
    /** The rules of a `custom` policy. */
    identifierInstructions?: string;
    /** What the user wants this summary to favour. */
    focus?: string;
    trigger: Trigger;
    /** The room for your text, as `length` counts it. The excess is trimmed. */
    maxChars: number;
    /** A very large span comes in several calls, each with your summary so far. They count from 1. */
    part: { number: number; total: number };
    /** `recap.plugins.<id>.settings` from the config. */
    settings: Settings;
  }

  export interface Message {
    role: Role;
    text: string;
    thinking: string;
    /** `arguments` is JSON text. */
    toolCalls: { id: string; name: string; arguments: string }[];
    /** Set on `tool` messages, whose `text` is the output. */
    toolResult?: { callId: string; toolName: string; isError: boolean };
    /** The media type of each image. */
    images: string[];
  }

  export interface Details {
    id?: string;
    /** On the sender's clock, such as `2026-09-07T09:42:00+02:00`. An unknown offset is left out. */
    time?: string;
    /** Only a person's words may become a request or a rule. Quote `outside` text, and leave `runtime` text out. */
    origin: "person" | "agent" | "outside" | "runtime" | "summary";
    /** A person's name, or the source of other text. */
    speaker?: string;
    /** One for each tool call. */
    tools: ToolUse[];
    /** Whether a person calls off the request before. */
    cancels: boolean;
    /** The values that a person takes back. */
    retracts: string[];
  }

  export interface ToolUse {
    class: "read" | "write" | "shell" | "plan" | "question" | "message" | "delegate" | "schedule" | "other";
    paths: string[];
    command?: string;
  }

  export interface Manifest {
    label?: string;
    version?: string;
    description?: string;
    homepage?: string;
    /** An SPDX expression, such as `MIT`. */
    license?: string;
    /** An older recap refuses to load the plugin. */
    minRecapVersion?: string;
    /** The grants to ask the operator for, with the names of the headers that they must supply. */
    allow?: { llm?: boolean; http?: { url: string; headers?: string[] }[] };
    /** A JSON Schema, which recap holds the settings to before it calls you. */
    settings?: object;
  }

  export interface Before<Settings = Record<string, unknown>> {
    trigger: Trigger;
    messageCount: number;
    tokensBefore: number;
    settings: Settings;
  }

  export interface After<Settings = Record<string, unknown>> extends Before<Settings> {
    tokensAfter: number;
    summary: string;
    /** A provider's id, or `builtin`. */
    summarizer: string;
  }

  export interface PlanRequest<Settings = Record<string, unknown>> {
    /** The messages since the last summary, oldest first. There may be none. */
    messages: OutlinedMessage[];
    /** The size of the whole request, with its system prompt and tools where recap knows of them. */
    tokens: number;
    /** The size of the summary before the messages, or 0. */
    summaryTokens: number;
    window: number;
    /** The operator's setting of that name. */
    keepRecentTokens?: number;
    /** The time since the conversation's last request. */
    idleSeconds?: number;
    /** False once the prompt cache has expired. Changing the conversation then loses no cache. */
    isCacheWarm: boolean;
    /** Whether the request is so near the window that it is compacted even if you give no cut. */
    isForced: boolean;
    /** False if this agent lets a planner make only stubs. */
    canCut: boolean;
    /** Whether a summary costs no tokens and no wait. */
    isSummaryFree: boolean;
    settings: Settings;
  }

  export interface OutlinedMessage {
    role: Role;
    origin: Details["origin"];
    tokens: number;
    /** Such as `2026-09-07T07:42:00Z`. Requests to the proxy have no times. */
    time?: string;
    /** The calls of a reply, or the one call that a result answers. */
    tools: Omit<Details["tools"][number], "command">[];
    /** Whether it is a large tool result that the model has read, with no person's words in it. */
    canStub: boolean;
  }

  export interface Decision {
    /** Summarize the messages before this index. recap moves it back to a legal place. */
    cut?: number;
    /** The indexes of the messages to replace by stubs. Those without `canStub` stay. */
    stubs?: number[];
  }

  export const context: {
    /** One for each of the request's messages. */
    messageDetails(): Details[];
    /** The previous summarizer's own text, whether that was you, and the turns that were quoted after it. */
    previous(): { text: string; isOwn: boolean; quotations: string } | undefined;
    /** The messages that stay after the summary. There are none if the agent has made the cut. */
    tail(): { message: Message; details: Details }[];
    systemPrompt(): string | undefined;
    /** How long a summary may be if it says what `text` says. It is never less than `maxChars`. */
    roomFor(text: string): number;
  };

  /** Up to 256 KiB of JSON that come back at the conversation's next compaction, unless they were lost in a restart. */
  export const state: {
    load<Value = unknown>(): Value | undefined;
    save(value: unknown): void;
  };

  export interface Prompt {
    user: string;
    system?: string;
    /** The longest answer you want. By default 4096. */
    maxTokens?: number;
  }

  /** The compaction model. It needs the `llm` grant. */
  export const llm: {
    complete(prompt: Prompt): Promise<string>;
    /** Four prompts are under way at a time. It fails if one does. */
    completeAll(prompts: Prompt[]): Promise<string[]>;
    /** The most tokens, by `estimateTokens`, that a prompt may hold. */
    maxPromptTokens(): number;
  };

  export const providers: {
    /**
     * Another provider's text on your messages. Pass your `maxChars` less what you mean to add.
     * If that is over half of yours, the text may be longer, as `roomFor` allows, and yours still fits.
     */
    summarize(id: string, options?: { maxChars?: number; focus?: string }): Promise<string>;
  };

  export function estimateTokens(text: string): number;

  /** Throw it to step aside from a conversation that you do not handle. */
  export class Unsupported extends Error {}
  /** Throw it with the key and the fix. */
  export class InvalidSettings extends Error {}
  /** What `llm`, `fetch`, `providers` and `state.save` throw. */
  export class HostError extends Error {
    kind: "denied" | "limit-reached" | "too-large" | "other";
  }
}
