// Reads the inline source map of a bundled script, so that an error can name the author's own file and line.

const COMMENT = "//# sourceMappingURL=data:application/json;base64,";
const DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/**
 * @param {string} script
 * @returns {string[]} The `file:line` that each line came from, where that is known.
 */
export function originsOf(script) {
  const encoded = script.trimEnd().split("\n").at(-1) ?? "";
  if (!encoded.startsWith(COMMENT)) return [];
  /** @type {{ sources: string[], mappings: string }} */
  const { sources, mappings } = JSON.parse(decodeURIComponent(escape(atob(encoded.slice(COMMENT.length)))));
  let [file, line] = [0, 1];
  return mappings.split(";").map((segments) => {
    let origin = "";
    for (const [, fileStep, lineStep] of segments.split(",").map(numbers)) {
      if (lineStep === undefined) continue;
      [file, line] = [file + fileStep, line + lineStep];
      origin ||= `${decodeURI(sources[file]).replace(/^(\.\.\/)+/, "")}:${line}`;
    }
    return origin;
  });
}

/** @type {(segment: string) => number[]} */
function numbers(segment) {
  // A digit from g on says that more follow, and a number's lowest bit is its sign.
  return (segment.match(/[g-z0-9+/]*[A-Za-f]/g) ?? []).map((digits) => {
    const value = [...digits].reduceRight((sum, digit) => sum * 32 + (DIGITS.indexOf(digit) % 32), 0);
    return value % 2 ? -(value >> 1) : value >> 1;
  });
}
