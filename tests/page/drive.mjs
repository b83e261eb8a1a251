// Drives the page of the `work_tree` program: node drive.mjs CHROMIUM PAGE NAME_OF_THE_LEAF
import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const [executablePath, file, leaf] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
const page = await browser.newPage();
const [problems, requests] = [[], []];
page.on("console", (message) => problems.push(message.text()));
page.on("pageerror", (error) => problems.push(error.message));
page.on("request", (request) => requests.push(request.url()));
await page.goto(pathToFileURL(file).href);

const names = () => page.locator("#rows .name").allTextContents();
const details = () => page.locator("#details").innerText();
const frame = (name) => page.locator(".frame").and(page.getByTitle(name)).first();
const widthOf = async (name) => (await frame(name).boundingBox()).width;

assert.equal((await names())[0], leaf);
assert.match(await details(), /<\/script><!--<img src=x>/);
assert.match(await frame(leaf).getAttribute("class"), /inlined/);

await page.keyboard.press("/");
await page.keyboard.type("LIGHT");
assert.deepEqual(await names(), ["worker_light"]);
assert.equal(await page.locator(".frame.match").count(), 1);
await page.locator("#search").fill("");

await page.getByRole("button", { name: "Function" }).click();
assert.deepEqual(await names(), [leaf, "main", "operator< 2", "worker_light"]);
await page.getByRole("button", { name: "Function" }).click();
assert.equal((await names())[0], "worker_light");

const [whole, narrow] = [await widthOf("main"), await widthOf("worker_light")];
assert.ok(narrow < whole / 4);
await frame("worker_light").click();
assert.equal(await widthOf("worker_light"), whole);
assert.match(await details(), /^worker_light[^]*Callers[^]*main[^]*Inlined code/);
await page.keyboard.press("Escape");
assert.equal(await widthOf("worker_light"), narrow);
for (const key of ["ArrowDown", "ArrowDown", "Enter"]) await page.keyboard.press(key);
assert.match(await details(), /^operator< 2/);

await page.locator("#rows .name", { hasText: "main" }).click();
assert.match(await details(), /^main[^]*worker_heavy\(argc\)/);

const paper = () => page.evaluate("getComputedStyle(document.body).backgroundColor");
const light = await paper();
await page.emulateMedia({ colorScheme: "dark" });
assert.notEqual(await paper(), light);
await page.setViewportSize({ width: 360, height: 700 });
assert.ok(await page.evaluate("document.documentElement.scrollWidth <= 360"));

assert.deepEqual(problems, []);
assert.deepEqual(requests, [pathToFileURL(file).href]);
await browser.close();
console.log("ok");
