// Prints the messages that real pi builds from a session file: pi-context.mjs PI_PACKAGE FILE
const [pi, file] = process.argv.slice(2);
const { SessionManager } = await import(`${pi}/dist/core/session-manager.js`);
console.log(JSON.stringify(SessionManager.open(file).buildSessionContext().messages));
