// A chain of 30,000 calls, from f0 to f29999.
import assert from "node:assert/strict";
import { check } from "./reader.mjs";

check("the graph is cut with a label, and goes on from there", "deep", async (reader, page) => {
  assert.match(await page.locator(".frame.cut").textContent(), /Cut after 200 rows: go on from f199$/);
  await page.locator("#graph-window").evaluate((box) => box.scrollTo(0, box.scrollHeight));
  await reader.click(page.locator(".frame.cut"));
  assert.match(await page.locator(".frame.cut").textContent(), /go on from f399$/);
  await reader.after(page.locator("#search").fill("f29999"));
  await reader.press("Enter");
  assert.ok(await reader.isInView(reader.frame("f29999"), "#graph-window"));
});
