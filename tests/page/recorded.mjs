// The page of a recorded run of `crew.c`.
import assert from "node:assert/strict";
import { assertAccessible, check, LOOKS, markdownRows } from "./reader.mjs";

const optionsOf = (page, list) => page.getByLabel(list, { exact: true }).locator("option").allTextContents();

async function pick(reader, list, pattern) {
  const label = (await optionsOf(reader.page, list)).findLast((option) => pattern.test(option));
  await reader.after(reader.page.getByLabel(list, { exact: true }).selectOption({ label }));
}

async function assertSameAsTop(reader, file) {
  const [names, cells] = [await reader.names(), await reader.cells()];
  const expected = markdownRows(file, ["Function", "Self", "Share", "Incl."]);
  // The page also adds a function's module if its namesake is in another thread, as with libc's and the vDSO's clock.
  const nameIn = (row) => (names[row].startsWith(`${expected[row]?.[0]} (`) ? expected[row][0] : names[row]);
  const rows = cells.map(([own, inclusive], row) => [nameIn(row), ...own.split(" "), inclusive.split(" ")[0]]);
  assert.deepEqual(rows, expected);
}

check("a thread's figures are those of top --thread", "crew", async (reader, page) => {
  await assertSameAsTop(reader, "all.md");
  await pick(reader, "Thread", /^miller/);
  await assertSameAsTop(reader, "miller.md");
  await reader.after(page.reload());
  await assertSameAsTop(reader, "miller.md");
  await reader.back();
  await assertSameAsTop(reader, "all.md");
});

check("a line has the time of what it called", "crew", async (reader, page) => {
  await reader.click(reader.name("in_child"));
  const [, inclusive] = (await reader.cells()).find((row) => row.at(-1).startsWith("in_child"));
  const hottest = await page.locator(".source .current td").allTextContents();
  assert.match(hottest.at(-1), /spin\(milliseconds\)/);
  assert.ok(Math.abs(parseFloat(inclusive) - Number(hottest[0])) < 0.03);
});

check("no note asks for the sources of libraries", "crew", async (_, page) => {
  assert.doesNotMatch(await page.locator("#notes").textContent(), /source/);
});

check("a process shows only its own work and threads", "crew", async (reader, page) => {
  const seen = [];
  for (const index of [1, 2]) {
    await reader.after(page.locator("#process").selectOption({ index }));
    const functions = (await reader.names()).filter((name) => ["in_child", "mill"].includes(name));
    seen.push([...functions, await page.locator("#thread").isVisible()]);
  }
  assert.deepEqual(seen.sort(), [["in_child", false], ["mill", true]]);
});

check("a module keeps its functions in the table, and bright in the graph", "crew", async (reader) => {
  assert.ok((await reader.page.locator(".frame.library").count()) > 0);
  await pick(reader, "Module", /^libc\.so/);
  assert.ok(!(await reader.names()).includes("spin"));
  assert.match(await reader.frame("spin").getAttribute("class"), /dim/);
  await pick(reader, "Module", /^exe/);
  assert.equal(await reader.chosen(), "spin");
  assert.doesNotMatch(await reader.frame("spin").getAttribute("class"), /dim/);
});

check("a switch shows waiting in place of running", "crew", async (reader) => {
  await reader.use("Waiting");
  await assertSameAsTop(reader, "waiting.md");
  assert.match(await reader.text("#headline"), /s of waiting/);
  await pick(reader, "Thread", /^sleeper/);
  assert.equal(await reader.chosen(), "doze");
  assert.equal((await reader.cells())[0].at(-1), "sleep");
  await reader.use("CPU");
  assert.doesNotMatch(await reader.text("#headline"), /waiting/);
});

check("a page that was narrowed when it was written offers no more", "sleeper", async (reader, page) => {
  assert.equal(await reader.chosen(), "doze");
  assert.equal(await page.locator("#process:visible, #thread:visible").count(), 0);
  assert.match(await reader.text("#part"), /holds only 1 of \d threads: sleeper/);
});

check("every process can be chosen, and no two read alike", "crowd", async (_, page) => {
  assert.equal(new Set(await optionsOf(page, "Process")).size, 72);
});

for (const look of LOOKS) {
  check(`it is accessible in ${look.colorScheme} mode`, "crew", (_, page) => assertAccessible(page), look);
}

check("choosing a thread marks the track of its own process", "crowd", async (reader, page) => {
  await pick(reader, "Thread", /^miller/);
  const process = await page.evaluate("data.participants.process[data.threads.find((it) => String(it.thread) === state.thread).process]");
  assert.deepEqual(await page.locator("#track-list [aria-pressed=true]").allTextContents(), [process]);
});

check("many tracks say how many they are, and each label keeps its number", "crowd", async (reader, page) => {
  const height = async () => (await page.locator("#tracks").boundingBox()).height;
  const before = await height();
  await reader.click(page.getByRole("button", { name: /^All 71 tracks/ }));
  assert.ok((await height()) > 3 * before);
  const [label, number] = await Promise.all([".label", ".label button > :last-child"].map((it) => page.locator(it).first().boundingBox()));
  assert.ok(number.width > 20 && number.x + number.width <= label.x + label.width + 1);
}, LOOKS[1]);
