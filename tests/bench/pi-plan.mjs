// What pi does before it can ask for a summary: pi-plan.mjs PI_PACKAGE FILE. Its time without start-up goes to stderr.
const [pi, file] = process.argv.slice(2);
const { SessionManager } = await import(`${pi}/dist/core/session-manager.js`);
const { prepareCompaction, DEFAULT_COMPACTION_SETTINGS } = await import(`${pi}/dist/core/compaction/compaction.js`);

const started = performance.now();
const session = SessionManager.open(file);
session.buildSessionContext();
if (!prepareCompaction(session.getBranch(), DEFAULT_COMPACTION_SETTINGS)) throw new Error("pi planned nothing");
console.error((performance.now() - started) / 1000);
