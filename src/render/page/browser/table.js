// The table of functions.
/* exported drawTable, markChosenRow, sortedFunctions */
/* global profile, state, byId, element, timeCell, functionButton */

const PAGE_ROWS = 200;
const sorting = { key: /** @type {SortKey} */ ("self"), isDescending: true, rows: PAGE_ROWS };
const headings = [...byId("functions").querySelectorAll("th")];

function sortedFunctions() {
  const { key, isDescending } = sorting;
  /** @type {(a: ProfiledFunction, b: ProfiledFunction) => number} */
  const ascending = (a, b) =>
    key === "name" ? a.name.localeCompare(b.name) : (a[key] ?? -1) - (b[key] ?? -1) || a.inclusive - b.inclusive;
  return [...(state.found ?? profile.functions.keys())].sort(
    (a, b) => (isDescending ? -1 : 1) * ascending(profile.functions[a], profile.functions[b]),
  );
}

function drawTable() {
  const indices = sortedFunctions();
  const rows = indices.slice(0, sorting.rows).map((index) => {
    const { self, inclusive, callsText, place } = profile.functions[index];
    const name = element("td", "", functionButton(index), element("span", "place", place));
    const row = element("tr", "", timeCell(self), timeCell(inclusive), element("td", "number", callsText), name);
    row.dataset.index = String(index);
    return row;
  });
  byId("rows").replaceChildren(...rows);
  byId("more").hidden = indices.length <= rows.length;
  byId("more").textContent = `Show more (${indices.length - rows.length} left)`;
  for (const heading of headings) {
    heading.ariaSort = heading.dataset.key !== sorting.key ? null : sorting.isDescending ? "descending" : "ascending";
  }
  markChosenRow();
}

function markChosenRow() {
  for (const row of byId("rows").querySelectorAll("tr")) {
    row.classList.toggle("chosen", row.dataset.index === String(state.chosen));
  }
}

for (const heading of headings) {
  heading.addEventListener("click", () => {
    const key = /** @type {SortKey} */ (heading.dataset.key);
    sorting.isDescending = key === sorting.key ? !sorting.isDescending : key !== "name";
    sorting.key = key;
    drawTable();
  });
}

byId("more").addEventListener("click", () => {
  sorting.rows += PAGE_ROWS;
  drawTable();
});
