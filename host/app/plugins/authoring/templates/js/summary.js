// Keeps the user's first request and as many of the newest as fit.

const HEADING = "## What the user asked for";

/**
 * @param {string} previous
 * @param {string[]} asked
 * @param {number} maxChars
 * @returns {string}
 */
export function listRequests(previous, asked, maxChars) {
  // The new summary replaces the previous one, so that is carried over, whoever wrote it.
  const earlier = previous.split("\n").filter((line) => line && line !== HEADING);
  const bullets = asked.map((text) => `- ${text.trim().replace(/\s+/g, " ")}`);
  // Half of an emoji cannot be returned to the host.
  const lines = [HEADING, ...earlier, ...bullets].map((line) =>
    line.slice(0, maxChars / 3).replace(/\p{Surrogate}$/u, ""),
  );

  let used = lines.join("\n").length;
  while (used > maxChars && lines.length > 2) {
    used -= lines.splice(2, 1)[0].length + 1;
  }
  return lines.join("\n");
}
