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
