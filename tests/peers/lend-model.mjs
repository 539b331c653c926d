// Eight agents at once have a summary prepared with their own model and commit it, as their bridges do.
//
//   node lend-model.mjs BRIDGE_FOLDER URL TOKEN MESSAGES_FILE

import { readFileSync } from "node:fs";

const [folder, url, token, file] = process.argv.slice(2);
const [{ caller }, { ask }] = await Promise.all(["client", "lending"].map((name) => import(`${folder}/${name}.js`)));
const [call, messages] = [caller({ url, token }), JSON.parse(readFileSync(file, "utf8"))];

async function compact(number) {
  const complete = async () => ({ text: `By the model of agent ${number}.`, isCutShort: false });
  const request = { messages, conversation: `session-${number}`, suffix: {} };
  await ask(call, "prepare", request, { model: { name: "lent/m", complete }, timeoutMs: 300_000 });
  return ask(call, "commit", request, { timeoutMs: 300_000 });
}

console.log(JSON.stringify(await Promise.all(Array.from({ length: 8 }, (_, number) => compact(number)))));
