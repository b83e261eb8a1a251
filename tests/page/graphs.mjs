// The kinds of graph. In both profiles `main` calls two workers, which call one leaf.
import assert from "node:assert/strict";
import { check } from "./reader.mjs";

check("the inverted graph has each self time above its callers", "work_tree_inline_g", async (reader) => {
  await reader.use("Inverted");
  assert.deepEqual(await reader.graph(), [
    ["all: 100.0%"],
    ["leaf_accumulate (inlined): 100.0%"],
    ["worker_heavy (inlined): 90.2%", "worker_light (inlined): 9.8%"],
    ["main: 90.2%", "main: 9.8%"],
  ]);
  await reader.click(reader.frame("worker_light"));
  assert.equal(await reader.chosen(), "worker_light");
  assert.equal(await reader.widthOf("main"), await reader.widthOf("all"));
});

check("callers and callees surround the chosen function", "work_tree_inline_g", async (reader) => {
  await reader.use("Callers and callees");
  assert.deepEqual(await reader.graph(), [
    ["main: 90.2%", "main: 9.8%"],
    ["worker_heavy (inlined): 90.2%", "worker_light (inlined): 9.8%"],
    ["leaf_accumulate (inlined): 100.0%"],
  ]);
  await reader.frame("leaf_accumulate").focus();
  await reader.press("ArrowUp", "ArrowRight", "Enter");
  assert.deepEqual(await reader.graph(), [
    ["main: 9.8%"],
    ["worker_light (inlined): 9.8%"],
    ["leaf_accumulate (inlined): 9.8%"],
  ]);
});

check("a frame whose width is a guess looks so, and shows its range", "work_tree_pg_g", async (reader, page) => {
  const isHatched = (name) => reader.frame(name).evaluate((frame) => getComputedStyle(frame).backgroundImage !== "none");
  for (const graph of ["Flame graph", "Inverted", "Callers and callees"]) {
    await reader.use(graph);
    assert.ok(await isHatched("worker_heavy"));
    assert.equal(await reader.frame("worker_heavy").innerText(), "worker_heavy (0–100%)");
    await reader.frame("worker_heavy").hover();
    assert.match(await reader.text("#readout"), /\(0–100%\) · drawn as 9[01]\.\d%/);
    assert.ok(await page.getByText("width is a guess").isVisible());
  }
  assert.ok(!(await isHatched("leaf_accumulate")));
});
