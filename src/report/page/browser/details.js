// The chosen function: its figures, source, callers, callees and inlined code.

/** A longer list waits for a click, to keep the page quick. */
const FIRST_NEIGHBOURS = 100;

function drawDetails() {
  const [details, key] = [byId("details"), chosenKey()];
  if (key === undefined) return details.replaceChildren();
  const { fullName } = catalogue.functions[key];
  const [chosen, change] = [view.functions.get(key), catalogue.comparison?.rows[key]];
  details.replaceChildren(element("h2", "", nameOf(key), ...marksOf(key)));
  if (fullName !== nameOf(key)) details.append(element("p", "full-name", fullName));
  if (change) details.append(changeFacts(change));
  if (!chosen) return details.append(element("p", "aside", `It did not run on the ${state.side} side.`));
  if (!change) details.append(functionFacts(chosen));
  details.append(
    element("h3", "", "Source"),
    typeof chosen.source === "string" ? element("p", "aside", ...withCode(chosen.source)) : sourceWindow(chosen.source),
    ...neighbours("Callers", chosen.callers),
    ...neighbours("Callees", chosen.callees.filter((link) => !link.isInlined)),
    ...neighbours("Inlined code", chosen.callees.filter((link) => link.isInlined)),
  );
  showHottestLine(details);
}

/** @param {[name: string, value: string][]} facts */
function factList(facts) {
  const items = facts.map(([name, value]) => element("div", "", element("dt", "", name), element("dd", "", value)));
  return element("dl", "facts", ...items);
}

/** @param {ViewFunction} chosen */
function functionFacts({ own, error, inclusive, callsText }) {
  return factList([
    ["Self", `${seconds(own)}${own > 0 ? ` ± ${seconds(error)}` : ""} ${unit()} (${percent(own)})`],
    ["Inclusive", described(inclusive)],
    ["Calls", callsText === "?" ? "not counted" : callsText],
  ]);
}

/**
 * @param {string} title
 * @param {Link[]} links
 */
function neighbours(title, links) {
  if (links.length === 0) return [];
  const rows = element("tbody", "");
  const box = element("div", "window neighbours", element("table", "", rows));
  rows.parentElement?.setAttribute("aria-label", title);
  const addRows = (/** @type {Link[]} */ some) => {
    for (const { key, time, calls } of some) {
      rows.append(element("tr", "", timeCell(time), element("td", "number calls", calls), nameCell(key)));
    }
  };
  addRows(links.slice(0, FIRST_NEIGHBOURS));
  enterAt(rows);
  moveByArrows(rows);
  if (links.length > FIRST_NEIGHBOURS) {
    const more = box.appendChild(element("button", "control", `Show all ${links.length.toLocaleString("en")}`));
    more.addEventListener("click", () => {
      addRows(links.slice(FIRST_NEIGHBOURS));
      const firstNew = /** @type {HTMLElement} */ (rows.children[FIRST_NEIGHBOURS].querySelector(".name"));
      enterAt(rows, firstNew);
      firstNew.focus();
      more.remove();
    });
  }
  return [element("h3", "", `${title} `, element("span", "place", links.length.toLocaleString("en"))), box];
}
