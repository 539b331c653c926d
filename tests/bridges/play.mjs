// Each driver plays one agent's part in a compaction: node AGENT.mjs BRIDGE_FOLDER RECORDING

import { readFile } from "node:fs/promises";
import { pathToFileURL } from "node:url";

export const bridge = await import(pathToFileURL(`${process.argv[2]}/index.js`));
export const recorded = JSON.parse(await readFile(process.argv[3], "utf8"));
/** The agent's own summarizer answers with this. */
export const OWN_SUMMARY = "The model wrote this.";
/** The model that the bridge lends answers with this. */
export const LENT_SUMMARY = "The lent model wrote this.";
/** Each driver notes here what the agent's API was called with. */
export const modelCalls = [];

const warnings = [];
/** These are the requests for a summary. */
const requests = [];
const send = globalThis.fetch;
globalThis.fetch = (url, init) => {
  if (url.endsWith("/summarize")) requests.push(JSON.parse(init.body));
  if (url.endsWith(`/${recorded.lost?.[0]}`)) return Promise.reject(new Error(`${recorded.lost.shift()} was lost`));
  return send(url, init);
};

export function warn(message) {
  warnings.push(message);
}

export function report(outcome) {
  console.log(JSON.stringify({ ...outcome, warnings, requests, modelCalls }));
}
