// The chosen function: its source, callers, callees and inlined code.
/* exported drawDetails */
/* global profile, state, byId, element, percent, timeCell, functionButton */

const MAX_NEIGHBOURS = 10;

function drawDetails() {
  const chosen = profile.functions[state.chosen];
  const calls = chosen.calls === null ? "" : `, called ${chosen.callsText}×`;
  const outgoing = profile.edges.filter(([caller]) => caller === state.chosen);
  byId("details").replaceChildren(
    element("h2", "", chosen.name, element("span", "place", chosen.place)),
    element("p", "aside", chosen.fullName === chosen.name ? "" : chosen.fullName),
    element("p", "aside", `${percent(chosen.self)} self, ${percent(chosen.inclusive)} inclusive${calls}`),
    element("h3", "", "Source"),
    chosen.lines.length > 0
      ? element("div", "scroller", sourceTable(chosen))
      : element("p", "aside", "No lines to show: it has no time of its own, or was compiled without -g."),
    ...neighbours("Callers", profile.edges.filter(([, callee]) => callee === state.chosen), 0),
    ...neighbours("Callees", outgoing.filter((edge) => !edge[4]), 1),
    ...neighbours("Inlined code", outgoing.filter((edge) => edge[4]), 1),
  );
}

/**
 * @param {string} title
 * @param {Profile["edges"]} edges
 * @param {0 | 1} end Which end of each edge to name.
 */
function neighbours(title, edges, end) {
  edges.sort((a, b) => b[2] - a[2] || b[3] - a[3]);
  const rows = edges.slice(0, MAX_NEIGHBOURS).map((edge) => {
    const count = element("td", "number", edge[4] ? "inlined" : `${edge[3].toLocaleString("en")}×`);
    return element("tr", "", timeCell(edge[2]), count, element("td", "", functionButton(edge[end])));
  });
  const more = edges.length > rows.length ? [element("p", "aside", `and ${edges.length - rows.length} lighter ones`)] : [];
  return rows.length > 0 ? [element("h3", "", title), element("table", "", ...rows), ...more] : [];
}

/** @param {ProfiledFunction} chosen */
function sourceTable(chosen) {
  const hottest = Math.max(...chosen.lines.map(([, self, inlined]) => Math.max(self, inlined)));
  /** @param {number} seconds */
  const cell = (seconds) => {
    const made = element("td", "number meter", seconds > 0 ? seconds.toFixed(2) : "");
    made.style.setProperty("--share", `${seconds > 0 ? (100 * seconds) / hottest : 0}%`);
    return made;
  };
  const titles = ["Self", "Inlined", "Calls", "Line"].map((title) => element("th", "number", title));
  const table = element("table", "source", element("tr", "", ...titles, element("th", "")));
  chosen.lines.forEach(([line, self, inlined, calls, text], index) => {
    if (index > 0 && chosen.lines[index - 1][0] + 1 < line) {
      table.append(element("tr", "", cell(0), cell(0), cell(0), element("td", "number line", "⋮")));
    }
    const count = element("td", "number", calls > 0 ? calls.toLocaleString("en") : "");
    const number = element("td", "number line", line > 0 ? String(line) : "");
    const source = element("td", "text", line > 0 ? (text ?? "") : "(no line)");
    table.append(element("tr", "", cell(self), cell(inlined), count, number, source));
  });
  return table;
}
