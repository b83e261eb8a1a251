// The table of functions, a page at a time.

const PAGE_ROWS = 50;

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

/** @param {Key} key */
function figuresOf(key) {
  return view.functions.get(key) ?? idleFunction(key);
}

/** @type {Column} */
const CALLS_COLUMN = {
  id: "calls",
  title: "Calls",
  className: "number calls",
  compare(a, b) {
    const [first, second] = [a, b].map(figuresOf).map((it) => (it.calls ?? -1) + it.recursiveCalls);
    return second - first;
  },
  cell(key) {
    const { recursiveCalls } = figuresOf(key);
    const recursion = recursiveCalls > 0 ? ` ↺${callsPerRun(recursiveCalls)}` : "";
    return element("td", "number calls", callsInWords(figuresOf(key)) + recursion);
  },
};

/** @type {Column} */
const WAITS_COLUMN = {
  id: "waits",
  title: "Waits for",
  className: "waits",
  compare: (a, b) => waitsInWords(figuresOf(b)).localeCompare(waitsInWords(figuresOf(a))),
  cell(key) {
    const kinds = waitsInWords(figuresOf(key));
    return Object.assign(element("td", "waits", kinds), { title: kinds });
  },
};

/** @returns {Column[]} */
function columns() {
  if (view.profile.comparison) return comparisonColumns();
  return [
    {
      id: "",
      title: "Self",
      unit: unit(),
      className: "number",
      compare: () => 0,
      cell: (key) => timeCell(exactly(figuresOf(key).own)),
    },
    {
      id: "inclusive",
      title: "Inclusive",
      unit: unit(),
      className: "number",
      // Of two with the same time, the one with less of its own is the caller.
      compare: (a, b) => figuresOf(b).inclusive.samples - figuresOf(a).inclusive.samples || figuresOf(a).own - figuresOf(b).own,
      cell: (key) => timeCell(figuresOf(key).inclusive),
    },
    ...(view.hasCounts && !view.hasWaits ? [CALLS_COLUMN] : []),
    NAME_COLUMN,
    ...(view.hasWaits ? [WAITS_COLUMN] : []),
  ];
}

function drawTable() {
  drawIfChanged(drawHeadings, view);
  drawIfChanged(listFunctions, view, filters(), state.sort, state.order);
  drawIfChanged(drawRows, listed, pageNumber());
  drawIfChanged(markChosenRow, listed, pageNumber(), chosenKey());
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
  byId("no-rows").replaceChildren(...(all === 0 ? [whyNoFunctions()] : []));
  byId("row-count").textContent =
    all > PAGE_ROWS ? `${first + 1}–${first + keys.length} of ${all.toLocaleString("en")}` : counted(all, "function");
  byId("previous").hidden = byId("next").hidden = all <= PAGE_ROWS;
  // A disabled button would lose the focus.
  byId("previous").setAttribute("aria-disabled", String(first === 0));
  byId("next").setAttribute("aria-disabled", String(first + PAGE_ROWS >= all));
  drawLegend(keys.map(figuresOf));
}

function markChosenRow() {
  const rows = byId("rows");
  const name = rows.querySelector(`[data-key="${chosenKey()}"]`);
  rows.querySelector("[aria-current]")?.removeAttribute("aria-current");
  name?.closest("tr")?.setAttribute("aria-current", "true");
  enterAt(rows, name);
}

function showChosenRow() {
  const row = state.page === "" && byId("rows").querySelector("[aria-current]");
  drawIfChanged(scrollTableToTop, listed, pageNumber());
  if (row) bringIntoView(byId("table-window"), row);
}

function scrollTableToTop() {
  byId("table-window").scrollTop = 0;
}

/**
 * Explains the marks that appear.
 * @param {ViewFunction[]} shown
 */
function drawLegend(shown) {
  const callsOf = (/** @type {ViewFunction} */ it) => (columns().includes(CALLS_COLUMN) ? callsInWords(it) : "");
  /** @type {[string, string, (it: ViewFunction) => boolean][]} */
  const marks = [
    [
      "~",
      "is an estimate: it assumes that all calls to a function cost the same.",
      (it) => isEstimate(it.inclusive) && !isWide(it.inclusive),
    ],
    ["A range", "is shown where call counts give only a range for a time.", (it) => isWide(it.inclusive)],
    ["?", "means that its calls were not counted.", (it) => callsOf(it) === "?"],
    ["+", "means that some calls were inlined or not counted.", (it) => callsOf(it).endsWith("+")],
    ["inlined", "means that it ran as part of its callers, so there are no calls.", (it) => callsOf(it) === "inlined"],
    ["↺", "counts its calls to itself.", (it) => callsOf(it) !== "" && it.recursiveCalls > 0],
    ["↻", "marks a cycle: the functions with one number call each other in a circle.", (it) => it.key in view.profile.cycles],
  ];
  const used = marks.filter(([, , applies]) => shown.some(applies));
  byId("legend").replaceChildren(
    ...used.map(([mark, meaning]) => element("li", "", element("b", "", mark), ` ${meaning}`)),
    ...(view.profile.comparison ? [element("li", "", element("b", "", "unclear"), " means that noise could explain the change.")] : []),
    ...(view.isMeasured ? [] : [element("li", "", view.profile.bounds?.caveat ?? "")]),
  );
  const terms = [...byId("legend").querySelectorAll("b")].map((term) => term.textContent.replace("A range", "ranges"));
  byId("key").hidden = byId("legend").childElementCount === 0;
  byId("key").firstElementChild?.replaceChildren(view.isMeasured ? "Key" : "Inclusive figures are estimates. Key", terms.length > 0 ? ` to ${terms.join("  ")}` : "");
}

function listenToTable() {
  moveByArrows(byId("rows"));
  for (const [id, step] of /** @type {const} */ ([["previous", -1], ["next", 1]])) {
    byId(id).addEventListener("click", () => {
      if (byId(id).getAttribute("aria-disabled") === "false") go({ page: String(pageNumber() + step) });
    });
  }
}
