import { readFile } from "node:fs/promises";
import { bridge, LENT_SUMMARY, modelCalls, OWN_SUMMARY, recorded, report, warn } from "./play.mjs";

const { event, info, request, compacted } = recorded;
const transcript = recorded.transcript.map((line) => `${JSON.stringify(line)}\n`).join("");
const engine = {
  env: { get: async () => undefined },
  fs: {
    stat: async () => ({ size: transcript.length }),
    read: async (path, range) =>
      path === info.transcriptPath
        ? transcript.slice(range.offset, range.offset + range.length)
        : readFile(path, "utf8"),
  },
  session: {
    id: async () => recorded.id,
    root: async () => "/work/shop",
    info: async () => info,
    model: async () => "m",
    usage: async () => recorded.usage,
    messages: async () => recorded.asSent,
  },
  ui: { log: warn },
  model: {
    async complete(request) {
      modelCalls.push(request);
      const usage = {
        input_tokens: 1,
        cache_read_input_tokens: 20,
        cache_creation_input_tokens: 300,
        output_tokens: 4000,
      };
      return { isAnswered: true, text: LENT_SUMMARY, usage, ...recorded.completion };
    },
  },
  http: {
    async *stream(url, init, { signal }) {
      if (init.body.length > 4_194_304) throw new Error("the body is too large");
      const response = await fetch(url, { ...init, signal });
      yield { text: await response.text() };
      return { status: response.status };
    },
  },
};

const hooks = {};
bridge.register((name, hook) => (hooks[name] = hook));
const asNext = (next) => Object.assign(next, { origin: request.origin, signal: new AbortController().signal });
const model = async () => ({ value: { text: `data: ${JSON.stringify({ delta: { text: OWN_SUMMARY } })}` } });

async function compact({ instructions }) {
  const body = JSON.stringify(request.body).replace("INSTRUCTIONS", instructions);
  const { value } = await hooks["http.fetch"](engine, { url: request.url, init: { body } }, asNext(model));
  const events = value.text.match(/(?<=^data: ).*/gm).map((data) => JSON.parse(data));
  const [summary, ...kept] = compacted.messages;
  return { ...compacted, messages: [{ ...summary, text: events.map((it) => it.delta?.text).join("") }, ...kept] };
}

const [summary, ...kept] = (await hooks["session.compact"](engine, event, asNext(compact))).messages;
report({ summary: summary.text, kept });
