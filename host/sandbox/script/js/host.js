// The only channel from the interpreter to the host.

/** @typedef {{ value: any, kind?: string, message?: string }} Answer */

/** @type {(request: string) => string} */
const callHost = Reflect.get(globalThis, "callHost");

/** recap's refusal of a completion, a request or a state. */
export class HostError extends Error {
  name = "HostError";
  /** @type {string} */
  kind = "other";
}

/**
 * @param {string} operation
 * @param {unknown} argument
 * @returns {Answer}
 */
export function ask(operation, argument = null) {
  // `slice` can leave half of a surrogate pair, which the host would refuse as invalid text.
  /** @type {(key: string, value: unknown) => unknown} */
  const whole = (_, value) => (typeof value === "string" ? value.toWellFormed() : value);
  return JSON.parse(callHost(JSON.stringify({ [operation]: argument }, whole)));
}

/**
 * @param {Answer} answer
 * @param {HostError} [error] An error made earlier, while the script's line was still on the stack.
 * @returns {any}
 */
export function unwrap({ value, kind, message }, error) {
  if (kind) throw Object.assign(error ?? new HostError(), { kind, message });
  return value ?? undefined;
}

/** @type {(operation: string, argument?: unknown) => any} */
export const call = (operation, argument) => unwrap(ask(operation, argument));
