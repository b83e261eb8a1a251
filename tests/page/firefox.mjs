// A smoke test in Firefox. It uses Puppeteer, because Playwright drives only its own builds of that browser.
import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import puppeteer from "puppeteer-core";

const options = { browser: "firefox", executablePath: process.env.BROWSER, args: ["--offline"], timeout: 120_000 };
const browser = await puppeteer.launch(options);
try {
  const page = await browser.newPage();
  const problems = [];
  page.on("console", (message) => problems.push(message.text()));
  page.on("pageerror", (error) => problems.push(error.message));
  const chosenRowIs = (name) =>
    page.waitForFunction((name) => document.querySelector("[aria-current] .name")?.textContent === name, {}, name);
  const widthOf = (name) => page.$eval(`.frame[aria-label^=${name}]`, (frame) => frame.offsetWidth);

  await page.goto(pathToFileURL("work_tree_inline_g.html").href);
  await chosenRowIs("leaf_accumulate");
  await page.click(".frame[aria-label^=worker_light]");
  await chosenRowIs("worker_light");
  assert.equal(await widthOf("worker_light"), await widthOf("all"));
  await page.evaluate(() => history.back());
  await chosenRowIs("leaf_accumulate");
  assert.deepEqual(problems, []);
} finally {
  await browser.close();
}
