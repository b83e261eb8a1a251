// Prints how long a page takes to open and to answer: BROWSER=/path/to/chromium node page.mjs PAGE
import { statSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { startBrowser } from "../tests/page/browser.mjs";

const ROUNDS = 5;
/** Each clicks on an element, or types a key into it. */
const STEPS = [
  ["Choose a function in the table", "#rows tr:nth-child(8) .name"],
  ["Zoom into a frame", ".frame >> nth=5"],
  ["Move by an arrow key", ".frame:focus", "ArrowDown"],
  ["Sort the table", "#headings th:nth-child(2) button"],
  ["Show the inverted graph", "[value=inverted]"],
  ["Show callers and callees", "[value=around]"],
  ["Fold system code", "#system"],
  ["Choose a range of time", "#tracks", "ArrowRight"],
  ["Type a letter of a search", "#search", "t"],
];

/** Runs in the page. Gives the time from the last click or key, or else from the navigation, to the painted result. */
function startStopwatch() {
  const nextPaint = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const timeSince = async (start) => {
    do await nextPaint();
    while (document.body?.ariaBusy !== "false");
    return performance.now() - start;
  };
  window.milliseconds = timeSince(0);
  for (const type of ["click", "keydown"]) {
    addEventListener(type, (event) => (window.milliseconds = timeSince(event.timeStamp)), { capture: true });
  }
}

/** For opening the page and for each step: the time that passed, and the CPU time of the page's main thread. */
async function measureRound(page, file) {
  const devTools = await page.context().newCDPSession(page);
  await devTools.send("Performance.enable", { timeDomain: "threadTicks" });
  const cpuSoFar = async () => {
    const { metrics } = await devTools.send("Performance.getMetrics");
    return 1000 * metrics.find(({ name }) => name === "TaskDuration").value;
  };
  const measure = async (act) => {
    const before = await cpuSoFar();
    await act();
    return [await page.evaluate(() => window.milliseconds), (await cpuSoFar()) - before];
  };

  await page.addInitScript(startStopwatch);
  const times = [await measure(() => page.goto(pathToFileURL(file).href))];
  for (const [, selector, key] of STEPS) {
    const target = page.locator(selector);
    await (key ? target.focus() : target.hover());
    times.push(await measure(() => (key ? page.keyboard.press(key) : page.mouse.down().then(() => page.mouse.up()))));
  }
  return times;
}

const file = process.argv[2];
const browser = await startBrowser();
const rounds = [];
while (rounds.length < ROUNDS) {
  const page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
  rounds.push(await measureRound(page, file));
  await page.close();
}
await browser.close();

const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];
console.log(`\n| On a page of ${(statSync(file).size / 1e6).toFixed(2)} MB | Until painted | CPU time |\n|---|--:|--:|`);
for (const [step, [title]] of [["Open it"], ...STEPS].entries()) {
  const [painted, cpu] = [0, 1].map((clock) => median(rounds.map((times) => times[step][clock])).toFixed(0));
  console.log(`| ${title} | ${painted} ms | ${cpu} ms |`);
}
