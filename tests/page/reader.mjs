// What the scripts share. `tests/cli/page.rs` runs each of them in a folder that holds its pages.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import axe from "axe-core";
import { startBrowser } from "./browser.mjs";

const browser = await startBrowser();
after(() => browser.close());

/** A page, as someone who reads it would use it. Each action returns once the page has drawn its result. */
class Reader {
  constructor(page) {
    this.page = page;
  }

  async after(action) {
    await action;
    await this.page.waitForSelector("body[aria-busy=false]");
  }

  click(target) {
    return this.after(target.click());
  }

  async press(...keys) {
    for (const key of keys) await this.after(this.page.keyboard.press(key));
  }

  /** Presses the button or the switch with this label. */
  use(label) {
    const button = this.page.getByRole("button", { name: label, exact: true });
    return this.click(button.or(this.page.getByLabel(label, { exact: true })));
  }

  async back() {
    await this.after(this.page.evaluate(() => new Promise((done) => {
      addEventListener("popstate", () => done(), { once: true });
      history.back();
    })));
  }

  text(selector) {
    return this.page.locator(selector).innerText();
  }

  /** The link to a function, in the table or in another part. */
  name(name, part = "#rows") {
    return this.page.locator(part).getByRole("button", { name, exact: true });
  }

  names(part = "#rows") {
    return this.page.locator(`${part} .name`).allTextContents();
  }

  /** The text of each cell, row by row. */
  cells(part = "#rows") {
    const rows = this.page.locator(`${part} tr`);
    return rows.evaluateAll((rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent)));
  }

  /** The function that the details describe. */
  chosen() {
    return this.page.locator("#details h2").evaluate((heading) => heading.firstChild.textContent);
  }

  frame(name) {
    return this.page.locator(`.frame[aria-label^="${name}:"], .frame[aria-label^="${name} (inlined):"]`).first();
  }

  /** The labels of the graph's frames, row by row. */
  graph() {
    const rows = this.page.locator("#graph .row:has(.frame)");
    return rows.evaluateAll((rows) => rows.map((row) => [...row.querySelectorAll(".frame")].map((frame) => frame.ariaLabel)));
  }

  async widthOf(name) {
    return (await this.frame(name).boundingBox()).width;
  }

  /** Whether it lies within the part of a scrolling box that can be seen. */
  async isInView(target, box) {
    const [inner, outer] = [await target.boundingBox(), await this.page.locator(box).boundingBox()];
    return inner.y >= outer.y - 1 && inner.y + inner.height <= outer.y + outer.height + 1;
  }
}

/** A test on one page, which must also write nothing to the console and load nothing else. */
export function check(title, file, steps, options = {}) {
  test(title, async () => {
    const address = pathToFileURL(`${file}.html`).href;
    const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, ...options });
    page.setDefaultTimeout(60_000);
    const problems = [];
    page.on("console", (message) => problems.push(message.text()));
    page.on("pageerror", (error) => problems.push(error.stack));
    page.on("request", (request) => request.url().startsWith(address) || problems.push(request.url()));
    const reader = new Reader(page);
    await reader.after(page.goto(address));
    await steps(reader, page);
    assert.deepEqual(problems, []);
    await page.close();
  });
}

export const LOOKS = [
  { viewport: { width: 1280, height: 900 }, colorScheme: "light" },
  { viewport: { width: 400, height: 800 }, colorScheme: "dark" },
];

/** Nothing sticks out of the window, and axe-core finds no serious fault. */
export async function assertAccessible(page) {
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate(() => window.axe.run());
  const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
  assert.deepEqual(serious.flatMap(({ nodes }) => nodes.map((node) => `${node.html}: ${node.failureSummary}`)), []);
}

/** Some columns of a table that gmonr wrote as Markdown. */
export function markdownRows(file, wanted) {
  const lines = readFileSync(file, "utf8").split("\n").filter((line) => line.startsWith("|"));
  const [titles, , ...rows] = lines.map((line) => line.split("|").map((cell) => cell.trim().replace(/`|\\/g, "")));
  return rows.map((row) => wanted.map((title) => row[titles.indexOf(title)]));
}
