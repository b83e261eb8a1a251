// The pages of `shop.c`, in either browser: its metrics, its timeline, and the ways in which a reader could get lost.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { check } from "./portable.mjs";

const frame = (name) => `.frame[aria-label^="${name}:"]`;
const row = (name) => `#rows ::-p-text(${name})`;

/** The page's own sums, before they are rounded. */
const SUMS = `[...view.functions.values()].map((it) =>
  [data.functions[it.key].name, inUnits(it.own, view), inUnits(it.inclusive.samples, view)])`;

check("the sums are those of top for any metric, thread and period", "shop", async (visit, page) => {
  for (const { state, thread, top } of JSON.parse(readFileSync("views.json", "utf8"))) {
    await visit.open("shop", state);
    if (thread) await visit.pick("#thread", thread);
    const sums = await page.evaluate(SUMS);
    const expected = top.rows.filter((it) => it.module === "exe" && it.inclusive_value > 0);
    assert.ok(expected.length > 0, state);
    for (const { name, self_value: own, inclusive_value: inclusive } of expected) {
      const found = sums.find(([other]) => other === name);
      const isClose = (a, b) => Math.abs(a - b) <= 1e-6 * top.total_value;
      assert.ok(found && isClose(found[1], own) && isClose(found[2], inclusive), `${state}: ${found} against ${own}, ${inclusive}`);
    }
  }
});

check("dragging over the tracks, or the keyboard, chooses a period", "shop", async (visit, page) => {
  assert.match(await visit.text("#track-list"), /Heap, up to 1\.0\d MB[^]*picker/);
  const { x, y, width, height } = await (await page.$("#axis")).boundingBox();
  await page.mouse.move(x + 0.9 * width, y + height + 5);
  await page.mouse.down();
  await page.mouse.move(x + 0.4 * width, y + height + 5, { steps: 3 });
  await visit.after(page.mouse.up());
  assert.match(await visit.text("#headline"), /from [\d.]+ to [\d.]+ s/);
  assert.ok(!(await visit.texts("#rows .name")).includes("load"));
  await visit.click("#whole-run");
  await visit.press("ArrowRight");
  assert.deepEqual([await visit.state("from"), Number(await visit.state("to")) > 0], [null, true]);
  await visit.assertAccessible();
});

check("the account tells of waiting, and notes follow the thread", "shop", async (visit, page) => {
  assert.match(await visit.text("#accounts"), /Wall time [^]*with the whole program blocked \(\d+%\)/);
  // On a busy machine the first sample comes late.
  for (let to = 0.05; to < 10; to += 0.05) {
    await visit.open("shop", `to=${to}`);
    if (await page.evaluate("view.total > 0")) break;
  }
  assert.ok(await visit.isInView(".of-whole-run"));
  assert.match(await visit.text("#notes"), /rest on \d+ samples?/);
  await visit.open("picker");
  assert.match(await visit.text("#part"), /only 1 of 2 threads: picker/);
});

check("instructions stand beside the source", "shop", async (visit) => {
  await visit.search("copy");
  await visit.click("#instructions");
  assert.equal(await visit.state("instructions"), "shown");
  assert.match(await visit.text(".instructions"), /clock_gettime[^]*Scalar/);
  assert.ok((await visit.texts(".instructions td.own")).some((cost) => parseFloat(cost) > 0));
  await visit.assertAccessible();
});

check("a recursive function shows all its calls", "shop", async (visit) => {
  await visit.search("fib");
  assert.match(await visit.text("#details .facts"), /Calls1, and 242[,.\d]+k? from itself/);
});

check("search finds the very name and a file's, and Back undoes one search", "shop", async (visit) => {
  await visit.search("load");
  assert.equal(await visit.chosen(), "load");
  await visit.search("shop.c");
  assert.deepEqual([await visit.state("search"), await visit.chosen()], ["shop.c", "copy"]);
  await visit.back();
  assert.deepEqual([await visit.state("search"), await visit.chosen()], ["load", "load"]);
});

check("a double click zooms once, and Escape or another metric ends a zoom", "shop", async (visit) => {
  await visit.click(frame("upload"), { count: 2 });
  assert.equal(await visit.chosen(), "upload");
  await visit.click(row("download"));
  await visit.press("Escape");
  assert.equal(await visit.state("zoom"), null);
  await visit.click(frame("upload"));
  await visit.pick("#metric", "Waiting");
  assert.equal(await visit.state("zoom"), null);
});

check("All undoes the choice of a thread", "shop", async (visit) => {
  const whole = await visit.text("#headline");
  await visit.pick("#thread", "picker");
  assert.notEqual(await visit.text("#headline"), whole);
  await visit.pick("#thread", "All");
  assert.equal(await visit.text("#headline"), whole);
});

check("a function opens on its costliest line in any order of the table, and one without time shows a way on", "shop", async (visit) => {
  await visit.open("shop", "function=handle&sort=inclusive");
  assert.match(await visit.text(".source .current"), /the hottest line of handle/);
  await visit.open("shop", "function=handle");
  assert.match(await visit.text(".source .current"), /the hottest line of handle/);
  assert.ok(await visit.isInView(".source .current .text"));
  await visit.pick("#metric", "Leaked");
  assert.match(await visit.text("#details .ways"), /no samples here.*Show CPU/);
});

check("a narrow window keeps the code and the details in view", "shop", async (visit, page) => {
  await visit.click(row("handle"));
  assert.ok(await visit.isInView("#details h2"));
  assert.ok(await page.$eval(".source .current .text", (code) => innerWidth - code.getBoundingClientRect().left > 220));
  const scrolled = await page.evaluate(() => Math.round(scrollY));
  await visit.after(page.setViewport({ width: 402, height: 800 }));
  await visit.after(page.reload());
  assert.ok(scrolled > 100 && Math.abs((await page.evaluate(() => scrollY)) - scrolled) < 30);
  await visit.assertAccessible();
}, [400, 800]);

check("a long line of source wraps", "shop", async (visit, page) => {
  await visit.search("parse_value");
  assert.match(await visit.text(".source .current"), /else SPIN/);
  assert.ok(await page.$eval(".source", (box) => box.scrollWidth <= box.clientWidth));
}, [1100, 800]);

check("the kinds of wait leave room for the name", "shop", async (visit) => {
  await visit.pick("#metric", "Waiting");
  assert.ok(await visit.isInView("#rows .name"));
}, [1024, 800]);

check("a rise in self time is red where it happened", "changed", async (visit, page) => {
  const colours = await page.$$eval(".frame", (frames) => {
    const leftOf = (name) => frames.find((it) => it.ariaLabel.startsWith(`${name}:`)).style.left;
    const handleUnder = (caller) => frames.find((it) => it.ariaLabel.startsWith("handle:") && it.style.left === leftOf(caller));
    return ["upload", "download"].map((caller) => handleUnder(caller).classList.contains("slower"));
  });
  assert.deepEqual(colours, [true, false]);
  assert.match(await visit.text("#summary"), /CPU time [\d.]+ s → [\d.]+ s/);
  assert.match(await visit.text("#accounts"), /Old wall time[^]*New wall time/);
  await visit.assertAccessible();
});

check("a comparison finds verdicts, modules of either side, and folds system code", "changed", async (visit, page) => {
  await visit.press("/", ..."faster");
  assert.ok((await visit.texts("#rows .name")).includes("copy"));
  await visit.open("changed", "side=old");
  const [first] = (await visit.texts("#module option")).slice(1);
  await visit.pick("#module", first);
  assert.ok((await visit.texts("#rows .name")).includes("handle"));
  assert.equal(await page.$eval("#system-choice", (choice) => choice.hidden), false);
  await visit.open("unrelated", "verdict=one-sided");
  const verdicts = new Set(await visit.texts("#rows .badge"));
  assert.ok([...verdicts].some((it) => it.includes("new")) && [...verdicts].some((it) => it.includes("gone")), [...verdicts].join());
});

check("a function's only frame has the range of its row", "estimated", async (visit, page) => {
  const ranges = await page.evaluate(`drawn.boxes.map(({ frame }) => frame)
    .filter((frame, _, all) => frame.key !== ROOT && all.filter((it) => it.key === frame.key).length === 1)
    .map((frame) => [frame.time, view.functions.get(frame.key).inclusive].map(({ low, high }) => high - low))`);
  assert.ok(ranges.some(([, ofRow]) => ofRow > 0) && (await visit.texts(".frame")).length > 3);
  for (const [ofFrame, ofRow] of ranges) assert.ok(ofFrame <= ofRow + 1e-6, `${ofFrame} against ${ofRow}`);
});

check("the code that leads each metric has its instructions, with the time of its calls", "shop", async (visit) => {
  for (const [state, column, call] of [["function=load", "called", "memset"], ["metric=peak", "own", "malloc"], ["metric=waiting&function=picks", "own", "usleep"]]) {
    await visit.open("shop", `${state}&instructions=shown`);
    assert.match(await visit.text(`.instructions tr:has(td.${column}.meter)`), new RegExp(`call.*${call}`), state);
  }
});

check("every line of a gmon.out has the same time as its instructions", "estimated", async (visit, page) => {
  for (const file of ["estimated", "inlined"]) {
    await visit.open(file, "instructions=shown");
    const lines = await page.evaluate(`[...view.functions.keys()].flatMap((key) => {
      const costs = instructionCosts(key);
      const onLine = (line) => sum(instructionsOf(key, costs).filter((it) => it.line === line), (it) => costs.get(it.index)?.samples ?? 0);
      return rankedLines(listingOf(view, key)).map(([line, cost]) => [nameOf(key), data.lines.number[line], cost.own + cost.inlined, onLine(line)]);
    })`);
    assert.ok(lines.some(([, , ofLine]) => ofLine > 0));
    assert.deepEqual(lines.filter(([, , ofLine, ofInstructions]) => Math.abs(ofLine - ofInstructions) > 1e-6), []);
  }
});

check("a period can be typed, a later one too, and a typo is refused", "shop", async (visit, page) => {
  const type = async (text) => {
    await page.focus("#from");
    await page.$eval("#from", (field) => field.select());
    await visit.press(...[...text].map((key) => (key === "\t" ? "Tab" : key)), "Enter");
    return [await visit.state("from"), await visit.state("to")];
  };
  assert.deepEqual(await type("0.1\t0.2"), ["0.1", "0.2"]);
  assert.deepEqual(await type("0.5\t700ms"), ["0.5", "0.7"]);
  assert.deepEqual(await type("0.x"), ["0.5", "0.7"]);
  assert.match(await visit.text("#period-problem"), /“0.x” is no time/);
});

check("the graph of callers has the recursive ones", "shop", async (visit) => {
  await visit.open("shop", "function=parse_value&graph=around");
  const above = (await visit.texts("#graph .row:has(~ .row .centre) .frame")).reverse();
  assert.deepEqual(above, ["parse_list", "parse_value", "parse_list", "parse_value", "main"]);
});

check("a way to another metric keeps the chosen thread", "shop", async (visit) => {
  await visit.open("shop", "function=picks&metric=peak");
  await visit.pick("#thread", "picker");
  await visit.click("#details .ways ::-p-text(Show Waiting)");
  assert.match(await visit.text("#headline"), /of waiting, in picker/);
});

check("an empty view says why", "shop", async (visit) => {
  await visit.open("shop", "search=nothing_like_it");
  assert.match(await visit.text("#no-rows"), /No function on this page matches/);
  await visit.open("shop", "metric=blocking");
  await visit.pick("#thread", "picker");
  assert.match(await visit.text("#graph"), /counts for the thread that waited.*Show all threads/);
  await visit.open("shop", "search=memset");
  await visit.click("#rows .name");
  await visit.click("#system");
  assert.match(await visit.text("#details .ways"), /system code, which this view folds.*Show system code/);
});

check("the page opens with the report's answer, and each finding leads to its line", "faults", async (visit) => {
  assert.match(await visit.text("#findings"), /No pointer reaches .* from forgets/);
  await visit.click("#findings ::-p-text(not optimized)");
  assert.match(await visit.text(".source .current"), /the slow loop/);
  await visit.click("#findings ::-p-text(No pointer reaches)");
  assert.match(await visit.text("#headline"), /lost/);
  assert.match(await visit.text(".source .current"), /malloc/);
  await visit.assertAccessible();
});

check("lines and loops show how often they ran", "faults", async (visit) => {
  await visit.open("counted", "function=sums&instructions=shown");
  assert.equal(await visit.text(".source .current .executions"), "100001");
  assert.match(await visit.text(".instructions"), /Entered 1 time, for 100000 iterations/);
});
