// Prints the messages that real pi builds from each session file, a line each: pi-context.mjs PI_PACKAGE FILE...
const [pi, ...files] = process.argv.slice(2);
const { SessionManager } = await import(`${pi}/dist/core/session-manager.js`);
for (const file of files) {
  console.log(JSON.stringify(SessionManager.open(file).buildSessionContext().messages));
}
