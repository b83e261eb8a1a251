// The page by keyboard alone, in a narrow window, and in dark mode.
import assert from "node:assert/strict";
import { assertAccessible, check, LOOKS } from "./reader.mjs";

for (const look of LOOKS) {
  check(`it is accessible at ${look.viewport.width} px in ${look.colorScheme} mode`, "cycles", async (reader, page) => {
    await assertAccessible(page);
    await reader.click(reader.frame("read_value"));
    await reader.press("/", ..."read");
    await assertAccessible(page);
  }, look);
}

check("the keyboard reaches every control, and shows where it is", "cpp", async (reader, page) => {
  await reader.click(reader.name("main"));
  await page.evaluate(() => {
    const controls = [...document.querySelectorAll("button:enabled, input, select")].filter((it) => it.checkVisibility());
    // Within each of these, the arrow keys move.
    const stops = controls.map((control) => control.closest("#graph, tbody, [role=radiogroup]") ?? control);
    window.unreached = new Set([...stops, document.querySelector(".source")]);
    document.addEventListener("focusin", ({ target }) => {
      const outlined = target.type === "radio" ? target.parentElement : target;
      const isShown = getComputedStyle(outlined).outlineStyle !== "none";
      for (const stop of window.unreached) if (isShown && stop.contains(target)) window.unreached.delete(stop);
    });
  });
  await reader.press("/");
  for (let step = 0; step < 30; step++) await page.keyboard.press("Tab");
  assert.deepEqual(await page.evaluate(() => [...window.unreached].map((stop) => stop.outerHTML)), []);

  const names = await reader.names();
  await reader.name("main").focus();
  await reader.press("Home", "ArrowDown", "Enter");
  assert.equal(await reader.chosen(), names[1]);
});

for (const [width, height] of [[1024, 800], [1280, 800]]) {
  check(`names and rows have room at ${width} px`, "cpp", async (_, page) => {
    const [table, name] = [await page.locator("#table-window").boundingBox(), await page.locator("#rows td.function").first().boundingBox()];
    assert.ok(name.width >= 180, `a name has ${name.width} px`);
    assert.ok(Math.min(table.height, height - table.y) / name.height >= 9, `the table has ${table.height} px from ${table.y}`);
  }, { viewport: { width, height } });
}

check("on a phone, what a search found and the instructions open within the screen", "cycles", async (reader, page) => {
  const isOnScreen = async (selector) => {
    const { y } = await page.locator(selector).first().boundingBox();
    return y >= 0 && y < 650;
  };
  await reader.press("/", ..."burn");
  assert.ok(await isOnScreen("#rows .name"));
  await reader.press("Enter");
  await reader.use("Instructions");
  assert.ok(await isOnScreen(".instructions"));
}, LOOKS[1]);
