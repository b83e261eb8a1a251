// The page of `gmonr diff`, mostly for `growing.c`.
import assert from "node:assert/strict";
import { assertAccessible, check, LOOKS, markdownRows } from "./reader.mjs";

/** The colour of each frame of a function, from left to right. */
function coloursOf(page, name) {
  const frames = page.locator(`.frame[aria-label^="${name}:"]`);
  return frames.evaluateAll((frames) => frames.map((frame) => frame.classList[1]));
}

check("the table has the figures and the verdicts of diff", "slower", async (reader) => {
  const [names, cells] = [await reader.names(), await reader.cells()];
  const rows = cells.map((row, index) => [...row.slice(0, 4), names[index]]);
  const ofDiff = markdownRows("slower.md", ["Old", "New", "Change", "Inclusive", "Function"]);
  assert.deepEqual(rows, ofDiff.filter((row) => !/^(total|wall) /.test(row[4])));
  const verdictOn = (name) => cells[names.indexOf(name)][4];
  assert.deepEqual(["spin", "growing", "steady"].map(verdictOn), ["slower", "slower with callees", "unclear"]);
  assert.match(await reader.text("#summary"), /^Slower overall[^]*Failed --fail-if-slower[^]*95% confidence/);
  assert.match(await reader.text("#details"), /^spin[^]*Verdict\s+slower[^]*noise \+= round/);
});

check("the figures leave room for the names", "slower", async (_, page) => {
  for (const width of [400, 1024, 1280, 1500, 1920]) {
    await page.setViewportSize({ width, height: 800 });
    const room = await page.locator("td.function").first().evaluate((cell) => cell.clientWidth);
    assert.ok(room >= 120, `${room} px at ${width} px`);
  }
});

check("only the frames that changed are coloured", "slower", async (reader, page) => {
  assert.deepEqual(await coloursOf(page, "spin"), ["slower", "unclear"]);
  assert.deepEqual(await coloursOf(page, "growing"), ["slower-beneath"]);
  assert.deepEqual(await coloursOf(page, "steady"), ["unclear"]);
  await reader.frame("growing").hover();
  assert.match(await reader.text("#readout"), /here 0\.\d\d → 1\.\d\d/);

  const wide = await reader.widthOf("growing");
  await reader.use("Old side");
  assert.ok((await reader.widthOf("growing")) < 0.8 * wide);
  assert.deepEqual(await coloursOf(page, "growing"), ["slower-beneath"]);
});

check("what got faster has another colour", "faster", async (_, page) => {
  assert.deepEqual((await coloursOf(page, "spin")).sort(), ["faster", "unclear"]);
});

check("a caller opens on the line that changed, though another is hotter", "faster", async (reader) => {
  await reader.click(reader.name("main"));
  assert.match(await reader.text(".source .current"), /growing\(/);
});

check("with two sizes of input, each function has its exponent", "growth", async (reader) => {
  const [names, cells] = [await reader.names(), await reader.cells()];
  assert.match(cells[names.indexOf("spin")][4], /^\d\.\d\d, /);
});

check("a function that one side lacks can be opened on both", "unrelated", async (reader) => {
  await reader.click(reader.name("leaf_accumulate"));
  assert.match(await reader.text("#details"), /gone[^]*It has no samples or calls on the new side/);
  await reader.use("Callers and callees");
  await reader.use("Old side");
  assert.deepEqual(await reader.names("[aria-label=Callers]"), ["worker_heavy", "worker_light"]);
  assert.match(await reader.frame("leaf_accumulate").getAttribute("class"), /one-sided/);
});

for (const look of LOOKS) {
  check(`it is accessible in ${look.colorScheme} mode`, "slower", (_, page) => assertAccessible(page), look);
}

check("both sides have one unit, and the caller that grew comes first", "slower", async (reader) => {
  assert.match(await reader.text("#headings"), /Old self \(s\)\s+New self \(s\)/);
  for (const side of ["Old side", "New side"]) {
    await reader.use(side);
    const [[cost, , caller]] = await reader.cells("[aria-label=Callers]");
    assert.match(`${caller}: ${cost}`, /^growing.*: 0\.\d\d → 1\.\d\d s$/);
  }
});

check("a comparison that was narrowed says so", "narrowed", async (reader) => {
  assert.match(await reader.text("#part"), /covers only .*0\.1/);
});
