// The part of the web's globals that providers use. The language itself has none of these.

import { call } from "./host.js";
import { addTimer, removeTimer } from "./loop.js";

/** @type {(name: string, message: string) => Error} */
const named = (name, message) => Object.assign(new Error(message), { name });

export class AbortSignal {
  aborted = false;
  /** @type {unknown} */
  reason;
  /** @type {Set<() => void>} */
  listeners = new Set();

  /** @param {number} milliseconds */
  static timeout(milliseconds) {
    const [controller, reason] = [new AbortController(), named("TimeoutError", `no answer in ${milliseconds} ms`)];
    addTimer(() => controller.abort(reason), milliseconds, false);
    return controller.signal;
  }

  /** @type {(type: string, listener: () => void) => void} */
  addEventListener(_, listener) {
    this.listeners.add(listener);
  }

  /** @type {(type: string, listener: () => void) => void} */
  removeEventListener(_, listener) {
    this.listeners.delete(listener);
  }

  throwIfAborted() {
    if (this.aborted) throw this.reason;
  }
}

export class AbortController {
  signal = new AbortSignal();

  /** @param {unknown} reason */
  abort(reason = named("AbortError", "the operation was aborted")) {
    if (this.signal.aborted) return;
    Object.assign(this.signal, { aborted: true, reason });
    for (const listener of this.signal.listeners) listener();
  }
}

/** A URL is frozen, so that a change throws instead of being lost. */
export class URL {
  href = "";

  /**
   * @param {string | URL} url
   * @param {string | URL} [base]
   */
  constructor(url, base) {
    Object.freeze(Object.assign(this, call("parse-url", [String(url), base && String(base)])));
  }

  toString() {
    return this.href;
  }

  toJSON() {
    return this.href;
  }
}

export class TextEncoder {
  encode(text = "") {
    return Uint8Array.from(unescape(encodeURIComponent(text.toWellFormed())), (byte) => byte.charCodeAt(0));
  }
}

export class TextDecoder {
  constructor(encoding = "utf-8") {
    if (!/^utf-?8$/i.test(encoding)) throw new RangeError(`TextDecoder reads only utf-8, not ${encoding}`);
  }

  /** @param {ArrayBuffer | Uint8Array} bytes */
  decode(bytes) {
    const latin1 = Array.from(new Uint8Array(bytes), (byte) => String.fromCharCode(byte)).join("");
    return latin1.replace(/[\x80-\xff][\x80-\xbf]*/g, (character) => {
      try {
        return decodeURIComponent(escape(character));
      } catch {
        return "\ufffd";
      }
    });
  }
}

/** @type {(value: unknown) => string} */
export function inspect(value) {
  /** @type {(key: string, inner: unknown) => unknown} */
  const listed = (_, inner) => (inner instanceof Map || inner instanceof Set ? [...inner] : inner);
  try {
    return typeof value === "object" && !(value instanceof Error) ? JSON.stringify(value, listed) : String(value);
  } catch {
    return "[an object with a cycle]";
  }
}

/** @type {(level: string) => (...values: unknown[]) => void} */
const logger =
  (level) =>
  (...values) =>
    call("log", [level, values.map(inspect).join(" ")]);

/** @type {(repeats: boolean) => (run: Function, milliseconds: number, ...values: unknown[]) => number} */
const timer =
  (repeats) =>
  (run, milliseconds, ...values) =>
    addTimer(() => run(...values), milliseconds, repeats);

export const console = Object.fromEntries(["log", "debug", "info", "warn", "error"].map((it) => [it, logger(it)]));
export const [setTimeout, setInterval] = [timer(false), timer(true)];
export const [clearTimeout, clearInterval] = [removeTimer, removeTimer];
