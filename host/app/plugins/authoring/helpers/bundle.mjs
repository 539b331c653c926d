// Bundles a project with the bundler that its jco brings, and notes where each line came from.

import { writeFileSync } from "node:fs";
import { createRequire, isBuiltin, SourceMap } from "node:module";
import { dirname, relative, resolve } from "node:path";

const [entry, out] = process.argv.slice(2);
const ofJco = createRequire(resolve("node_modules/@bytecodealliance/jco/package.json"));
const { rolldown } = await import(ofJco.resolve("rolldown"));

try {
  /** @type {(id: string) => boolean} */
  const external = (id) => /^(recap|wasi):/.test(id) || isBuiltin(id);
  const resolution = { mainFields: ["module", "main"] };
  const bundle = await rolldown({ input: entry, external, platform: "neutral", resolve: resolution });
  const { output } = await bundle.generate({ dir: dirname(out), sourcemap: "hidden", codeSplitting: false });
  /** @type {{ code: string, map: object }} */
  const { code, map } = output[0];
  const origins = new SourceMap(JSON.parse(map.toString()));
  const lines = code.split("\n").map((line, number) => {
    const origin = origins.findEntry(number, line.length);
    if (!("originalSource" in origin) || origin.generatedLine !== number) return null;
    return `${relative(".", resolve(dirname(out), origin.originalSource))}:${origin.originalLine + 1}`;
  });
  writeFileSync(out, JSON.stringify({ code, lines }));
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
}
