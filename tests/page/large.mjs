// A long function with many callees, and a table of several pages.
import assert from "node:assert/strict";
import { check } from "./reader.mjs";

check("every caller and callee can be reached", "long", async (reader) => {
  await reader.use("Show all 150");
  assert.equal((await reader.names("[aria-label=Callees]")).length, 150);
  await reader.click(reader.name("spoke_149", "#details"));
  assert.deepEqual(await reader.names("[aria-current]"), ["spoke_149"]);
  assert.ok(await reader.isInView(reader.name("spoke_149"), "#table-window"));

  await reader.click(reader.name("hub", "#details"));
  await reader.use("Show all 150");
  assert.equal(new Set(await reader.names("[aria-label=Callers]")).size, 150);
});

check("a long function opens at its hottest line", "long", async (reader, page) => {
  assert.equal(await reader.chosen(), "main");
  assert.match(await reader.text(".source .current"), /for \(long/);
  assert.ok(await reader.isInView(page.locator(".source .current"), ".source"));
  assert.ok(!(await reader.isInView(page.locator(".source").getByText("int main"), ".source")));
});

check("lines from an included file are shown, and all lines add up", "long", async (reader) => {
  const lines = await reader.cells(".source tbody");
  assert.ok(lines.some((line) => line.at(-1).endsWith("part.inc")));
  assert.ok(Number(lines.find((line) => line.at(-1).includes("long included"))[1]) > 0);
  const onLines = lines.reduce((sum, [, own]) => sum + Number(own), 0);
  const own = parseFloat((await reader.cells())[0][0]);
  assert.ok(Math.abs(onLines - own) < 0.021, `the lines have ${onLines} of ${own} seconds`);
});

check("sorting shows the first rows", "long", async (reader, page) => {
  await reader.use("Next");
  await page.locator("#rows .name").last().scrollIntoViewIfNeeded();
  await reader.use("Calls");
  assert.equal((await reader.names())[0], "hub");
  assert.ok(await reader.isInView(reader.name("hub"), "#table-window"));
});
