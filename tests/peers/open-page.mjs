// Opens a page in headless Chromium, takes a screenshot, and prints what it found: open-page.mjs PAGE WIDTH SCREENSHOT
import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const { chromium } = createRequire(`${process.env.RECAP_PEERS}/playwright/`)("playwright-core");
const [file, width, screenshot] = process.argv.slice(2);
const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  args: ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"],
});
// The page must hold without its own policy, so that policy is switched off.
const page = await browser.newPage({ viewport: { width: Number(width), height: 900 }, bypassCSP: true });
const requests = [];
page.on("request", (request) => requests.push(request.url()));
await page.goto(pathToFileURL(file).href);
await page.screenshot({ path: screenshot, fullPage: true });
const found = await page.evaluate(() => {
  for (const details of document.querySelectorAll("details")) details.open = true;
  const boxes = (selector) => [...document.querySelectorAll(selector)].map((it) => it.getBoundingClientRect().toJSON());
  return {
    title: document.title,
    text: document.body.textContent,
    pageWidth: document.documentElement.scrollWidth,
    tags: [...new Set([...document.querySelectorAll("*")].map((element) => element.localName))],
    charts: boxes("svg polygon"),
    summaries: boxes(".pair section"),
  };
});
console.log(JSON.stringify({ ...found, requests }));
await browser.close();
