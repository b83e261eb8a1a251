// The one piece of state. It lives in the address, so Back, a reload and a link all bring a view back.

/** @type {State} */
const OPENING = {
  scope: data.views[0].scope,
  time: data.views[0].time,
  system: data.views[0].system,
  side: data.views[0].side,
  module: "",
  search: "",
  graph: "calls",
  zoom: "",
  function: "",
  sort: "",
  order: "usual",
  page: "",
};
const STATE_KEYS = /** @type {(keyof State)[]} */ (Object.keys(OPENING));

let state = stateOfAddress();

/** @returns {State} */
function stateOfAddress() {
  const given = [...new URLSearchParams(location.hash.slice(1))].filter(([name]) => Object.hasOwn(OPENING, name));
  const asked = { ...OPENING, ...Object.fromEntries(given) };
  return findView(asked) ? asked : OPENING;
}

/**
 * Changes the state and draws it.
 * @param {Partial<State>} changes
 * @param {"pushState" | "replaceState"} record Whether Back undoes this change alone.
 */
function go(changes, record = "pushState") {
  const next = { ...state, ...changes };
  if (STATE_KEYS.some((name) => next[name] !== state[name])) {
    const unusual = STATE_KEYS.filter((name) => next[name] !== OPENING[name]).map((name) => [name, next[name]]);
    history[record](null, "", `#${new URLSearchParams(unusual)}`);
  }
  state = next;
  return draw();
}

/** The function that the details describe, if the view has any. */
function chosenKey() {
  const key = state.function === "" ? ROOT : Number(state.function);
  if (view.functions.has(key) || catalogue.comparison?.rows[key]) return key;
  const keys = allKeys();
  return keys.find(isInModule) ?? keys.at(0);
}

function isFiltered() {
  return state.search.trim() !== "" || state.module !== "";
}

/** @param {Key} key */
function isInModule(key) {
  return state.module === "" || catalogue.functions[key].module === state.module;
}

/**
 * Whether the search and the choice of module both let a function through.
 * @param {Key} key
 */
function isFound(key) {
  if (key === ROOT) return false;
  return isInModule(key) && nameOf(key).toLowerCase().includes(state.search.trim().toLowerCase());
}

/**
 * Chooses a function, and undoes whatever would hide it in the table or the graph.
 * @param {Key} key
 * @param {string} zoom
 */
function choose(key, zoom = zoomThatShows(key)) {
  return go({ function: String(key), zoom, page: "", ...(isFound(key) ? {} : { search: "", module: "" }) });
}

/** @type {Map<() => void, unknown[]>} */
const drawnFrom = new Map();

/**
 * Leaves a part alone while its inputs stay the same, so that it keeps its focus and its scrolling.
 * @param {() => void} drawPart
 * @param {unknown[]} inputs
 */
function drawIfChanged(drawPart, ...inputs) {
  if (drawnFrom.get(drawPart)?.every((input, index) => input === inputs[index])) return;
  drawnFrom.set(drawPart, inputs);
  drawPart();
}
