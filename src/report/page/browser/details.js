// The chosen function: its figures, source, callers, callees and inlined code.

/** A longer list waits for a click, to keep the page quick. */
const FIRST_NEIGHBOURS = 30;

/** @type {Listing | null} */
let listing = null;

function drawDetails() {
  drawIfChanged(drawFunction, view, chosenKey(), state.instructions);
  document.body.classList.toggle("with-instructions", state.instructions === "shown" && Boolean(data.bodies));
  drawIfChanged(markChosenLine, listing, state.line);
}

function drawFunction() {
  const [details, key] = [byId("details"), chosenKey()];
  const focused = details.contains(document.activeElement) ? document.activeElement : null;
  listing = key === undefined ? null : listingOf(view, key);
  details.replaceChildren(...(listing ? describe(listing) : []));
  if (focused) (document.getElementById(focused.id) ?? details).focus({ preventScroll: true });
}

/** @param {Listing} listing */
function describe(listing) {
  const { key } = listing;
  const [{ fullName }, change] = [data.functions[key], view.profile.changes.get(key)];
  return [
    element("h2", "", nameOf(key), ...marksOf(key)),
    ...(fullName === nameOf(key) ? [] : [Object.assign(element("p", "full-name", fullName), { title: fullName })]),
    change ? changeFacts(change) : functionFacts(figuresOf(key)),
    ...whyIdle(key),
    ...(otherSide?.functions.has(key) && !view.functions.has(key) ? [] : codeOf(listing)),
    ...neighbourLists(listing),
  ];
}

/** @param {Listing} listing */
function neighbourLists(listing) {
  if (otherSide) {
    const callers = neighbours("Callers", linksOnBothSides(listing.key, "callers", otherSide), pairRow);
    return [...callers, ...neighbours("Callees", linksOnBothSides(listing.key, "callees", otherSide), pairRow)];
  }
  const { callers, callees } = linksOf(view, listing.key);
  const [called, inlined] = [false, true].map((isInlined) => callees.filter((link) => link.isInlined === isInlined));
  return [
    ...neighbours("Callers", callers, (link) => neighbourRow(link)),
    ...neighbours("Callees", called, (link) => neighbourRow(link, listing)),
    ...neighbours("Inlined code", inlined, (link) => neighbourRow(link, listing)),
  ];
}

function otherSideName() {
  return state.side === "old" ? "new" : "old";
}

/** @param {[name: string, value: string][]} facts */
function factList(facts) {
  const items = facts.map(([name, value]) => element("div", "", element("dt", "", name), element("dd", "", value)));
  return element("dl", "facts", ...items);
}

/** @param {ViewFunction} chosen */
function functionFacts(chosen) {
  const { own, variance, inclusive, recursiveCalls } = chosen;
  /** @type {[string, string][]} */
  const facts = [
    ["Self", `${withUnit(amount(own) + (variance > 0 ? ` ± ${amount(Math.sqrt(variance))}` : ""))} (${percent(own)})`],
    ["Inclusive", described(inclusive)],
  ];
  const recursion = recursiveCalls > 0 ? `, and ${callsPerRun(recursiveCalls)} from itself` : "";
  if (view.hasCounts) facts.push(["Calls", callsInWords(chosen).replace("?", "not counted") + recursion]);
  if (waitsInWords(chosen) !== "") facts.push(["Waits for", waitsInWords(chosen)]);
  return factList(facts);
}

/**
 * @param {Link} link
 * @param {Listing} [ofCaller]
 */
function neighbourRow(link, ofCaller) {
  const { key, time, calls, isInlined } = link;
  const count = callsPerRun(calls);
  const remarks = [isInlined ? "inlined" : calls === 0 ? "" : `${count} ${count === "1" ? "call" : "calls"}`];
  const onLines = ofCaller ? sum(linesTo(ofCaller, link), ([, samples]) => samples) : 0;
  // What comes back to the caller is on the lines that it then runs.
  if (ofCaller && view.isMeasured && onLines < time.samples - ROUNDING) {
    remarks.push(`${withUnit(amount(onLines))} outside recursion`);
  }
  const cost = key === chosenKey() ? element("td", "number", "recursion") : timeCell(time);
  return element("tr", "", cost, element("td", "number calls", remarks.filter(Boolean).join(", ")), nameCell(key));
}

/**
 * @template T
 * @param {string} title
 * @param {T[]} links
 * @param {(link: T) => HTMLElement} rowOf
 */
function neighbours(title, links, rowOf) {
  if (links.length === 0) return [];
  const rows = element("tbody", "", ...links.slice(0, FIRST_NEIGHBOURS).map(rowOf));
  const box = element("div", "neighbours", element("table", "", rows));
  rows.parentElement?.setAttribute("aria-label", title);
  enterAt(rows);
  moveByArrows(rows);
  if (links.length > FIRST_NEIGHBOURS) {
    const more = actionButton("control", `Show all ${links.length.toLocaleString("en")}`, () => {
      for (const link of links.slice(FIRST_NEIGHBOURS)) rows.append(rowOf(link));
      const firstNew = rows.children[FIRST_NEIGHBOURS].querySelector("button");
      enterAt(rows, firstNew);
      firstNew?.focus();
      more.remove();
    });
    box.append(more);
  }
  return [element("h3", "", `${title} `, element("span", "place", links.length.toLocaleString("en"))), box];
}

/** In a narrow window the details lie beneath the table. */
function showDetails() {
  byId("details").scrollTop = 0;
  const { top } = byId("details").getBoundingClientRect();
  if (top < 0 || top > 0.75 * innerHeight) byId("details").scrollIntoView();
  else byId("details").querySelector(".code")?.scrollIntoView({ block: "nearest" });
}
