// The table of functions, a page at a time.

const PAGE_ROWS = 100;

/** @type {{ keys: Key[] }} The functions that are found, sorted. */
let listed = { keys: [] };

/** @type {Column} */
const NAME_COLUMN = {
  id: "name",
  title: "Function",
  className: "function",
  compare: (a, b) => Number(nameOf(a) > nameOf(b)) - Number(nameOf(a) < nameOf(b)),
  cell: nameCell,
};

/** @returns {Column[]} */
function profileColumns() {
  const at = (/** @type {Key} */ key) => /** @type {ViewFunction} */ (view.functions.get(key));
  /** @type {Column} */
  const callsColumn = {
    id: "calls",
    title: "Calls",
    className: "number",
    compare: (a, b) => (at(b).calls ?? -1) - (at(a).calls ?? -1),
    cell: (key) => element("td", "number", at(key).callsText),
  };
  /** @type {Column} */
  const waitsColumn = {
    id: "waits",
    title: "Waits for",
    className: "waits",
    compare: (a, b) => at(b).waits.localeCompare(at(a).waits),
    cell: (key) => element("td", "waits", at(key).waits),
  };
  return [
    {
      id: "",
      title: "Self",
      unit: unit(),
      className: "number",
      compare: () => 0,
      cell: (key) => timeCell(timeOf([at(key).own])),
    },
    {
      id: "inclusive",
      title: "Inclusive",
      unit: unit(),
      className: "number",
      // Of two with the same time, the one with less of its own is the caller.
      compare: (a, b) => at(b).inclusive.samples - at(a).inclusive.samples || at(a).own - at(b).own,
      cell: (key) => timeCell(at(key).inclusive),
    },
    state.time === "waiting" ? waitsColumn : callsColumn,
    NAME_COLUMN,
  ];
}

function columns() {
  return catalogue.comparison ? comparisonColumns(catalogue.comparison) : profileColumns();
}

function drawTable() {
  drawIfChanged(drawHeadings, view);
  drawIfChanged(listFunctions, view, state.search, state.module, state.sort, state.order);
  drawIfChanged(drawRows, listed, pageNumber());
  drawIfChanged(markChosenRow, listed, pageNumber(), chosenKey(), state.page);
}

function drawHeadings() {
  const headings = columns().map(({ id, title, unit, className }) => {
    const button = element("button", "", title, element("span", "unit", unit ? ` (${unit})` : ""));
    button.addEventListener("click", () => {
      go({ sort: id, order: id === state.sort && state.order === "usual" ? "reversed" : "usual", page: "0" });
    });
    return element("th", className, button);
  });
  byId("headings").replaceChildren(...headings);
}

function listFunctions() {
  const keys = allKeys().filter(isFound);
  columns().forEach(({ id, compare }, index) => {
    const heading = byId("headings").children[index];
    heading.removeAttribute("aria-sort");
    if (id !== state.sort) return;
    keys.sort(compare);
    heading.setAttribute("aria-sort", (id === "name") === (state.order === "usual") ? "ascending" : "descending");
  });
  listed = { keys: state.order === "reversed" ? keys.reverse() : keys };
}

function pageNumber() {
  const asked = state.page === "" ? listed.keys.indexOf(chosenKey() ?? ROOT) / PAGE_ROWS : Number(state.page) || 0;
  return Math.max(0, Math.floor(Math.min(asked, (listed.keys.length - 1) / PAGE_ROWS)));
}

function drawRows() {
  const [first, all, shownColumns] = [pageNumber() * PAGE_ROWS, listed.keys.length, columns()];
  const keys = listed.keys.slice(first, first + PAGE_ROWS);
  byId("rows").replaceChildren(...keys.map((key) => element("tr", "", ...shownColumns.map(({ cell }) => cell(key)))));
  byId("table-window").scrollTop = 0;
  byId("row-count").textContent =
    all > PAGE_ROWS ? `${first + 1}–${first + keys.length} of ${all.toLocaleString("en")}` : counted(all, "function");
  byId("previous").hidden = byId("next").hidden = all <= PAGE_ROWS;
  // A disabled button would lose the focus.
  byId("previous").setAttribute("aria-disabled", String(first === 0));
  byId("next").setAttribute("aria-disabled", String(first + PAGE_ROWS >= all));
  drawLegend(catalogue.comparison ? [] : keys.flatMap((key) => view.functions.get(key) ?? []));
}

function markChosenRow() {
  const rows = byId("rows");
  const name = rows.querySelector(`[data-key="${chosenKey()}"]`);
  rows.querySelector("[aria-current]")?.removeAttribute("aria-current");
  name?.closest("tr")?.setAttribute("aria-current", "true");
  enterAt(rows, name);
  if (name && state.page === "") bringIntoView(byId("table-window"), name);
}

/**
 * Explains the marks that appear.
 * @param {ViewFunction[]} shown
 */
function drawLegend(shown) {
  const callsOf = (/** @type {ViewFunction} */ it) => (state.time === "waiting" ? "" : it.callsText);
  /** @type {[string, string, (it: ViewFunction) => boolean][]} */
  const marks = [
    [
      "~",
      "is an estimate: it assumes that all calls to a function cost the same.",
      (it) => isEstimate(it.inclusive) && !isWide(it.inclusive),
    ],
    ["A range", "stands where the call counts cannot tell more: the time lies within it.", (it) => isWide(it.inclusive)],
    ["?", "means that its calls were not counted.", (it) => callsOf(it) === "?"],
    ["+", "means that inlined copies ran too, uncounted.", (it) => callsOf(it).endsWith("+")],
    ["inlined", "means that it ran as part of its callers, so there are no calls.", (it) => callsOf(it) === "inlined"],
    ["↻", "marks a cycle: the functions with one number call each other in a circle.", (it) => it.cycle !== null],
  ];
  const used = marks.filter(([, , applies]) => shown.some(applies));
  byId("legend").replaceChildren(
    ...used.map(([mark, meaning]) => element("li", "", element("b", "", mark), ` ${meaning}`)),
    ...(catalogue.comparison?.legend ?? []).map((sentence) => element("li", "", sentence)),
  );
}

function listenToTable() {
  moveByArrows(byId("rows"));
  for (const [id, step] of /** @type {const} */ ([["previous", -1], ["next", 1]])) {
    byId(id).addEventListener("click", () => {
      if (byId(id).getAttribute("aria-disabled") === "false") go({ page: String(pageNumber() + step) });
    });
  }
}
