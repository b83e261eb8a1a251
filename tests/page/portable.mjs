// Drives Chromium or Firefox through Puppeteer, because Playwright drives only its own builds of Firefox.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import axe from "axe-core";
import puppeteer from "puppeteer-core";
import { FLAGS } from "./browser.mjs";

const isFirefox = process.env.BROWSER.includes("firefox");
const browser = await puppeteer.launch({
  browser: isFirefox ? "firefox" : "chrome",
  executablePath: process.env.BROWSER,
  args: isFirefox ? ["--offline"] : [...FLAGS, ...(process.getuid?.() === 0 ? ["--no-sandbox"] : [])],
  timeout: 120_000,
});
after(() => browser.close());

/** Each action returns once the page has drawn its result. */
class Visit {
  constructor(page) {
    this.page = page;
  }

  async after(action) {
    await action;
    await this.page.evaluate(() => new Promise((done) => setTimeout(done, 50)));
    await this.page.waitForSelector("body[aria-busy=false]");
  }

  /** Goes to the view that this part of an address describes. */
  async open(file, state = "") {
    await this.page.goto("about:blank");
    await this.after(this.page.goto(`${pathToFileURL(`${file}.html`).href}#${state}`));
  }

  click(selector, options) {
    return this.after(this.page.click(selector, options));
  }

  async press(...keys) {
    for (const key of keys) await this.after(this.page.keyboard.press(key));
  }

  async search(text) {
    await this.press("/", ...text, "Enter");
  }

  /** Chooses the entry of a list whose text starts so. */
  async pick(list, start) {
    const find = (options, start) => options.find((option) => option.text.startsWith(start)).value;
    await this.after(this.page.select(list, await this.page.$$eval(`${list} option`, find, start)));
  }

  async back() {
    await this.after(this.page.evaluate(() => new Promise((done) => {
      addEventListener("popstate", () => done(), { once: true });
      history.back();
    })));
  }

  texts(selector) {
    return this.page.$$eval(selector, (elements) => elements.map((element) => element.textContent));
  }

  async text(selector) {
    return (await this.texts(selector)).join("\n");
  }

  chosen() {
    return this.page.$eval("#details h2", (heading) => heading.firstChild.textContent);
  }

  state(name) {
    return this.page.evaluate((name) => new URLSearchParams(location.hash.slice(1)).get(name), name);
  }

  /** Whether all of it is within the window, and is what lies at its own centre. */
  isInView(selector) {
    return this.page.$eval(selector, (element) => {
      const { left, top, right, bottom } = element.getBoundingClientRect();
      const onTop = document.elementFromPoint(Math.min(left + 5, right), (top + bottom) / 2);
      return left >= 0 && top >= 0 && bottom <= innerHeight && element.contains(onTop);
    });
  }

  async assertAccessible() {
    await this.page.evaluate(axe.source);
    const findings = await this.page.evaluate(async () => {
      const { violations } = await window.axe.run();
      return violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html}`));
    });
    assert.deepEqual(findings, []);
  }
}

/** A test on one page, which must also write nothing to the console. */
export function check(title, file, steps, [width, height] = [1280, 800]) {
  test(title, async () => {
    const page = await browser.newPage();
    const problems = [];
    page.setDefaultTimeout(60_000);
    page.on("console", (message) => problems.push(message.text()));
    page.on("pageerror", (error) => problems.push(error.message));
    await page.setViewport({ width, height });
    const visit = new Visit(page);
    await visit.open(file);
    await steps(visit, page);
    assert.deepEqual(problems, []);
    await page.close();
  });
}
