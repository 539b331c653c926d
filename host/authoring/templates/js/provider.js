// Keeps the user's first request and as many of the newest as fit.

const HEADING = "## What the user asked for";

/** @type {typeof import("recap:compaction/compaction-provider@1.0.0")} */
export const compactionProvider = {
  info: () => ({ label: "Keeps the user's requests", version: "0.1.0" }),

  // To hand over to the built-in summarizer: throw { tag: "unsupported", val: "why" }.
  summarize({ messages, previousSummary = "", maxChars }) {
    // The new summary replaces the previous one, so its list is carried over.
    const earlier = previousSummary.split(`${HEADING}\n- `)[1]?.split("\n\n")[0].split("\n- ") ?? [];
    const asked = messages.filter(({ role }) => role === "user").map(({ text }) => text);
    const bullets = [...earlier, ...asked].map((text) => bullet(text, maxChars / 6));

    let used = HEADING.length + bullets.join("").length;
    while (used > maxChars && bullets.length > 1) {
      used -= bullets.splice(1, 1)[0].length;
    }
    return HEADING + bullets.join("");
  },
};

/**
 * @param {string} text
 * @param {number} maxChars
 * @returns {string}
 */
function bullet(text, maxChars) {
  const line = text.trim().replace(/\s+/g, " ").slice(0, maxChars);
  // Half of an emoji cannot be returned to the host.
  return `\n- ${line.replace(/\p{Surrogate}$/u, "")}`;
}
