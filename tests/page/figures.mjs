// The page's figures, and the marks that qualify them.
import assert from "node:assert/strict";
import { check, markdownRows } from "./reader.mjs";

const rowsOfTop = (file) => markdownRows(file, ["Function", "Self", "Share", "Incl.", "Incl. %", "Calls"]);

async function rowsOfPage(reader) {
  const [names, rows] = [await reader.names(), await reader.cells()];
  return rows.map(([own, inclusive, calls], row) => [names[row], ...own.split(" "), ...inclusive.split(" "), calls.split(" ↺")[0]]);
}

for (const name of ["cycles", "cpp", "namesakes", "ties"]) {
  check(`${name} has the names and the rounding of top`, name, async (reader) => {
    assert.deepEqual(await rowsOfPage(reader), rowsOfTop(`${name}.md`));
  });
}

check("a switch folds system code as --fold-system does", "cpp", async (reader) => {
  const unfolded = await rowsOfPage(reader);
  await reader.use("Fold system code");
  assert.deepEqual(await rowsOfPage(reader), rowsOfTop("folded.md"));
  assert.ok((await reader.names()).length < unfolded.length);
  await reader.back();
  assert.deepEqual(await rowsOfPage(reader), unfolded);
});

check("without a sampling rate, times are samples", "rateless", async (reader) => {
  assert.match(await reader.text("#headings"), /Self \(samples\)/);
  assert.match(await reader.text("#readout"), /22.00 samples/);
  assert.doesNotMatch(await reader.text("main"), /seconds|\d s\b|\(s\)/i);
});

check("each mark has a key", "cpp", async (reader, page) => {
  const marks = await page.locator("#legend b").allTextContents();
  for (const mark of ["?", "+", "inlined"]) assert.ok(marks.includes(mark), `${mark} is not among ${marks}`);
});

check("cycles are marked, and notes set code as code", "cycles", async (reader, page) => {
  const names = (await reader.cells()).map((row) => row.at(-1));
  const members = names.filter((name) => name.includes("↻1")).map((name) => name.split(" ")[0]);
  assert.deepEqual(members.sort(), ["read_list", "read_pair", "read_value"]);
  await reader.click(page.locator("#key summary"));
  assert.match(await reader.text("#legend"), /A range is shown[^]*↻ marks a cycle/);
  assert.match(await page.locator("#notes code").first().innerText(), /^gmonr run/);
  assert.doesNotMatch(await reader.text("#notes"), /`/);
});

check("a name from the terminal finds its function, however it was lengthened there", "cycles", async (reader, page) => {
  const place = await page.locator("#rows .place").first().textContent();
  await reader.after(page.locator("#search").fill(`burn (${place}) #2`));
  assert.deepEqual(await reader.names(), ["burn"]);
});
