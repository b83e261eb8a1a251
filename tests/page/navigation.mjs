// Moving through a profile: the history, and the parts of the page following each other.
import assert from "node:assert/strict";
import { check } from "./reader.mjs";

check("Back, a reload and the address each bring a view back", "work_tree_inline_g", async (reader, page) => {
  const look = async () => [await reader.graph(), await reader.names(), await reader.text("#details")];
  await reader.use("Function");
  await reader.click(reader.frame("worker_light"));
  const [earlier, address] = [await look(), page.url()];

  await reader.click(reader.name("leaf_accumulate", "#details"));
  assert.equal(await reader.chosen(), "leaf_accumulate");
  await reader.back();
  assert.deepEqual(await look(), earlier);
  await reader.after(page.reload());
  assert.deepEqual(await look(), earlier);
  await page.goto("about:blank");
  await reader.after(page.goto(address));
  assert.deepEqual(await look(), earlier);
});

check("an address that fits no view still opens the page", "work_tree_inline_g", async (reader, page) => {
  const [file] = page.url().split("#");
  for (const state of ["function=999&zoom=7.x&page=-3&sort=none&graph=none", "system=none", "%"]) {
    await page.goto("about:blank");
    await reader.after(page.goto(`${file}#${state}`));
    assert.equal(await reader.chosen(), "leaf_accumulate");
    assert.equal((await reader.names()).length, 4);
  }
});

check("the table and the graph follow the chosen function", "work_tree_inline_g", async (reader, page) => {
  await reader.click(reader.frame("worker_light"));
  assert.deepEqual(await reader.names("[aria-current]"), ["worker_light"]);
  assert.equal(await reader.widthOf("worker_light"), await reader.widthOf("all"));

  // Both the search and the zoom hide worker_heavy.
  await reader.press("/", ..."LEAF", "Enter");
  assert.deepEqual(await reader.names(), ["leaf_accumulate"]);
  assert.match(await reader.text("#matches"), /^1 found, 100.0% self/);
  await reader.click(reader.name("worker_heavy", "#details"));
  assert.deepEqual(await reader.names("[aria-current]"), ["worker_heavy"]);
  assert.match(await page.locator(".frame.chosen").getAttribute("aria-label"), /^worker_heavy/);
});

check("the arrow keys show each frame's figures", "work_tree_inline_g", async (reader) => {
  await reader.frame("all").focus();
  await reader.press("ArrowDown", "ArrowDown", "ArrowRight");
  assert.match(await reader.text("#readout"), /^worker_light \(inlined\)\s+0.08 s \(9.8%\)/);
  const narrow = await reader.widthOf("worker_light");
  await reader.press("Enter");
  assert.equal(await reader.chosen(), "worker_light");
  assert.ok((await reader.widthOf("worker_light")) > 5 * narrow);
  await reader.press("Escape");
  assert.equal(await reader.widthOf("worker_light"), narrow);
});

check("a touch shows a frame's figures", "work_tree_inline_g", async (reader) => {
  await reader.after(reader.frame("worker_heavy").tap());
  assert.match(await reader.text("#readout"), /^worker_heavy \(inlined\)\s+0.74 s \(90.2%\)/);
}, { hasTouch: true, viewport: { width: 400, height: 800 } });

check("names and source that look like markup stay text", "hostile", async (reader, page) => {
  const leaf = '</script>;"\\&\ufffd';
  assert.equal(await reader.chosen(), leaf);
  assert.match(await reader.text("#details"), /<\/script><!--<img src=x>/);
  await reader.use("Function");
  assert.deepEqual(await reader.names(), [leaf, "main", "operator< 2", "worker_light"]);
  assert.equal(await page.locator("img").count(), 0);
});

check("the address has names, so it means the same on another page of the program", "work_tree_inline_g", async (reader, page) => {
  await reader.click(reader.frame("worker_light"));
  await reader.click(page.locator(".jump").first());
  const address = page.url();
  assert.match(decodeURIComponent(address), /function=worker_light&line=work_tree.c:\d+/);
  await reader.after(page.goto(address.replace("work_tree_inline_g.html", "work_tree_inline_g.html?again")));
  assert.equal(await reader.chosen(), "worker_light");
  assert.equal(await reader.widthOf("worker_light"), await reader.widthOf("all"));
});
