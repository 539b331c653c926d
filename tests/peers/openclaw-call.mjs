// Calls a running gateway: openclaw-call.mjs OPENCLAW_PACKAGE, with a line of [method, params] on stdin for each call.
import { createInterface } from "node:readline";

const { callGatewayFromCli } = await import(`${process.argv[2]}/dist/plugin-sdk/gateway-runtime.js`);
const scopes = ["operator.admin", "operator.read", "operator.write"];
for await (const line of createInterface({ input: process.stdin })) {
  const [method, params] = JSON.parse(line);
  const options = { json: true, timeout: "300000" };
  const answer = await callGatewayFromCli(method, options, params, { scopes, expectFinal: method === "agent" }).catch(
    (error) => ({ failed: String(error) }),
  );
  console.log(`answer ${JSON.stringify(answer)} end of answer`);
}
process.exit(0);
