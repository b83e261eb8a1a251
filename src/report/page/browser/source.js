// The chosen function's lines, with their times and calls.

/** The others are summed in one row. */
const MAX_COSTLY_LINES = 150;
/** The page holds this many lines around each one that has samples. */
const CONTEXT = 3;
const JUMPS = 3;
/** @type {[keyof LineCost, string][]} */
const LINE_COLUMNS = [["own", "Self"], ["inlined", "Inlined"], ["called", "Called"], ["calls", "Calls"], ["executions", "Executions"]];

/**
 * The source, and the instructions if they are asked for, beneath a bar that leads to the hottest lines.
 * @param {Listing} listing
 */
function codeOf(listing) {
  const hasLines = [...listing.costs.keys(), data.functions[listing.key].line].some((line) => line !== NONE);
  const reason =
    state.side === "old"
      ? "The page holds the source of the new side only."
      : !hasLines && "The debug information has no lines for it, as when code is compiled without `-g`.";
  const windows = [reason ? aside(reason) : sourceWindow(listing)];
  const bar = element("div", "bar", element("h3", "", "Source"), ...(reason ? [] : jumps(listing)));
  if (data.bodies && state.side === "new") {
    const box = Object.assign(element("input", ""), { id: "instructions", type: "checkbox", name: "instructions" });
    Object.assign(box, { value: "shown", checked: state.instructions === "shown" }).dataset.off = "hidden";
    bar.append(element("label", "check pushed", box, "Instructions"));
    if (box.checked) windows.push(instructionWindow(listing.key));
  }
  return [bar, element("div", "code", ...windows)];
}

/**
 * The costliest first, with all that each inlined and called, as `gmonr annotate` ranks them.
 * @param {Listing} listing
 */
function rankedLines({ costs }) {
  const lines = [...costs].filter(([line]) => line !== NONE);
  return lines.sort(([, a], [, b]) => totalOf(b) - totalOf(a) || b.calls - a.calls);
}

/** @param {Listing} listing */
function hottestLines(listing) {
  return rankedLines(listing).filter(([, cost]) => totalOf(cost) > 0).slice(0, JUMPS).map(([line]) => line);
}

/** @param {Listing} listing */
function jumps(listing) {
  const buttons = hottestLines(listing).map((line) => {
    const button = actionButton("link jump", String(data.lines.number[line]), () => chooseLine(line));
    return Object.assign(button, { title: `Go to line ${button.textContent}` });
  });
  return buttons.length === 0 ? [] : [element("span", "place", "Hottest lines"), ...buttons];
}

/** @param {Line} line */
async function chooseLine(line) {
  await go({ function: String(chosenKey()), line: String(line) }, "line");
  showChosenLine();
}

function chosenLine() {
  const asked = state.line === "" ? (openingFinding()?.line ?? changedLine() ?? NONE) : Number(state.line);
  return asked !== NONE && listing?.costs.has(asked) ? asked : listing && hottestLines(listing).at(0);
}

/**
 * @param {string} label
 * @param {string} className
 * @param {HTMLElement[]} headings
 * @param {HTMLElement[]} rows One that has a line chooses it when it is clicked.
 */
function codeWindow(label, className, headings, rows) {
  const table = element("table", "", element("thead", "", element("tr", "", ...headings)), element("tbody", "", ...rows));
  const box = labelled(element("div", `window ${className}`, table), "group", label);
  box.tabIndex = 0;
  box.addEventListener("click", ({ target }) => {
    const line = /** @type {HTMLElement} */ (target).closest("tr")?.dataset.line;
    if (line && getSelection()?.isCollapsed) chooseLine(Number(line));
  });
  return box;
}

/**
 * The lines to show, in order, and the costs that are on none of them.
 * @param {Listing} listing
 */
function excerptOf(listing) {
  const { key, costs } = listing;
  const { file, number } = data.lines;
  const ranked = rankedLines(listing);
  const wanted = ranked.slice(0, MAX_COSTLY_LINES).map(([line]) => line);
  const start = data.functions[key].line;
  /** @type {Map<string, { file: number, number: number, line: Line }>} */
  const shown = new Map();
  for (const line of start === NONE ? wanted : [start, ...wanted]) {
    const cost = costs.get(line);
    const context = line === start || (cost && totalOf(cost) > 0) ? CONTEXT : 0;
    const floor = start !== NONE && file[start] === file[line] && number[start] <= number[line] ? number[start] : 1;
    for (let at = Math.max(floor, number[line] - context); at <= number[line] + context; at++) {
      if (at in data.files[file[line]].text) shown.set(`${file[line]} ${at}`, { file: file[line], number: at, line: NONE });
    }
  }
  for (const line of wanted) shown.set(`${file[line]} ${number[line]}`, { file: file[line], number: number[line], line: NONE });
  const colder = [];
  for (const [line, cost] of ranked) {
    const place = shown.get(`${file[line]} ${number[line]}`);
    if (place) place.line = line;
    else colder.push(cost);
  }
  return { lines: [...shown.values()].sort((a, b) => a.file - b.file || a.number - b.number), colder };
}

/** @param {Listing} listing */
function sourceWindow(listing) {
  const [{ lines, colder }, all] = [excerptOf(listing), [...listing.costs.values()]];
  if (lines.length === 0) return aside("None of its lines has a sample, and the page does not hold their text.");
  const columns = LINE_COLUMNS.filter(([name]) => name === "own" || all.some((cost) => cost[name] > 0));
  const hottest = all.reduce((most, cost) => Math.max(most, totalOf(cost)), 0);
  /** @type {(text: Node | string, number?: string, costs?: LineCost[]) => HTMLElement} */
  const row = (text, number = "", costs = []) => {
    const cells = columns.map(([name]) => costCell(name, sum(costs, (cost) => cost[name]), hottest));
    const total = costCell("total", sum(costs, totalOf), hottest);
    return element("tr", "", total, ...cells, element("td", "number line", number), element("td", "text", text));
  };

  const withoutLine = listing.costs.get(NONE);
  const rows = withoutLine ? [row(remark("(no line)"), "", [withoutLine])] : [];
  if (colder.length > 0) rows.push(row(remark("(colder lines)"), "", colder));
  const hasSeveralFiles = lines.some(({ file }) => file !== lines[0].file);
  for (const [index, { file, number, line }] of lines.entries()) {
    const [previous, { path, text }] = [lines[index - 1], data.files[file]];
    if (hasSeveralFiles && file !== previous?.file) rows.push(row(remark(path)));
    else if (number in text && previous?.number + 1 < number) rows.push(row("", "⋮"));
    const missing = () => remark(Object.keys(text).length > 0 ? "left out of the page" : `not found: ${path.split("/").at(-1)}`);
    const cost = line === NONE ? undefined : listing.costs.get(line);
    const made = row(text[number] ?? missing(), String(number), cost && [cost]);
    if (cost) made.dataset.line = String(line);
    rows.push(made);
  }
  const titles = [["total", "Total"], ...columns, ["line", "Line"]];
  const headings = titles.map(([name, title]) => element("th", `number ${name}`, title));
  return codeWindow("Source", "source", [...headings, element("th", "text", unit() ? `Times are in ${unit()}` : "Code")], rows);
}

/** @param {string} text */
function remark(text) {
  return element("i", "line", text);
}

/**
 * @param {keyof LineCost | "total"} name
 * @param {number} value
 * @param {number} hottest
 */
function costCell(name, value, hottest) {
  if (value === 0) return element("td", name);
  const cell = name === "calls" || name === "executions" ? element("td", "number", callsPerRun(value)) : meterCell(value / hottest, fineAmount(value));
  cell.classList.add(name);
  return cell;
}

function markChosenLine() {
  const line = String(chosenLine());
  for (const row of byId("details").querySelectorAll("tr")) row.classList.toggle("current", row.dataset.line === line);
}

/** Of a line's instructions, the hottest comes into view. */
function showChosenLine() {
  for (const box of /** @type {NodeListOf<HTMLElement>} */ (byId("details").querySelectorAll(".code .window"))) {
    const rows = [.../** @type {NodeListOf<HTMLElement>} */ (box.querySelectorAll(chosenLine() === undefined ? "tbody tr" : ".current"))];
    const row = largest(rows, (it) => Number(it.dataset.samples ?? 0));
    if (row) bringIntoView(box, row);
  }
}
