// Prints the messages that real pi builds from each session file, a line each: pi-context.mjs PI_PACKAGE FILE...
import crypto from "node:crypto";
import { syncBuiltinESMExports } from "node:module";

// pi gives a version 1 file random 32-bit ids and does not check them. Two that collide make a cycle, and pi crashes.
let drawn = 0;
crypto.randomUUID = () => `${(drawn++).toString(16).padStart(8, "0")}-0000-4000-8000-000000000000`;
syncBuiltinESMExports();

const [pi, ...files] = process.argv.slice(2);
const { SessionManager } = await import(`${pi}/dist/core/session-manager.js`);
for (const file of files) {
  console.log(JSON.stringify(SessionManager.open(file).buildSessionContext().messages));
}
