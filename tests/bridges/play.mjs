// Each driver plays one agent's part in a compaction: node AGENT.mjs BRIDGE_FOLDER RECORDING

import { readFile } from "node:fs/promises";
import { pathToFileURL } from "node:url";

export const bridge = await import(pathToFileURL(`${process.argv[2]}/index.js`));
export const recorded = JSON.parse(await readFile(process.argv[3], "utf8"));
/** The agent's own summarizer answers with this. */
export const OWN_SUMMARY = "The model wrote this.";

const warnings = [];
const requests = [];
const send = globalThis.fetch;
globalThis.fetch = (url, init) => {
  requests.push(JSON.parse(init.body));
  return send(url, init);
};

export function warn(message) {
  warnings.push(message);
}

export function report(outcome) {
  console.log(JSON.stringify({ ...outcome, warnings, requests }));
}
