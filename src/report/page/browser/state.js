// The one piece of state. It lives in the address, so Back, a reload and a link all bring a view back.

/** @type {State} */
let state;
/** @type {View} The sums that the state asks for. */
let view;
/** What the reader is in the middle of, such as typing a search. It takes one step of the history as a whole. */
let gesture = "";

/** @returns {State} */
function openingState() {
  const [{ system, side }] = data.shapes;
  const figures = { metric: data.metric, process: "", thread: "", from: "", to: "", system, side };
  const filters = { module: "", verdict: "", search: "" };
  const chosen = { zoom: "", function: "", line: "", sort: "", page: "" };
  return { ...figures, ...filters, ...chosen, graph: "calls", instructions: "hidden", order: "usual" };
}

/**
 * Changes the state and draws it.
 * @param {Partial<State>} changes
 * @param {string} partOf The gesture that this goes on with, if any.
 */
function go(changes, partOf = "") {
  const next = { ...state, ...changes };
  const names = /** @type {(keyof State)[]} */ (Object.keys(next));
  // A zoom names a path, which means something else in other stacks or in another kind of graph.
  const reshaping = /** @type {const} */ (["metric", "process", "thread", "system", "graph"]);
  if (reshaping.some((name) => next[name] !== state[name])) Object.assign(next, { zoom: "", page: "" });
  if (names.some((name) => next[name] !== state[name])) {
    const goesOn = partOf !== "" && partOf === gesture;
    if (!goesOn) saveScrolling();
    history[goesOn ? "replaceState" : "pushState"](null, "", addressOf(next));
    gesture = partOf;
  }
  state = next;
  return draw();
}

/** The period that the page was narrowed to when it was written. */
function openingPeriod() {
  return data.timeline?.isCut ? data.timeline.period : null;
}

/** @returns {Period | null} */
function chosenPeriod() {
  if (!data.timeline) return null;
  const [start, end] = data.timeline.period;
  const limit = (/** @type {string} */ text, /** @type {number} */ usual) => (text === "" ? usual : clamp(Number(text), start, end));
  const [from, to] = [limit(state.from, start), limit(state.to, end)];
  return from < to && (from > start || to < end) ? [from, to] : openingPeriod();
}

/** Whether each thread is in the chosen process, and is the chosen one. */
function chosenThreads() {
  const isChosen = (/** @type {string} */ choice, /** @type {number} */ number) => choice === "" || Number(choice) === number;
  return data.threads.map(({ process, thread }) => isChosen(state.process, process) && isChosen(state.thread, thread));
}

/** @type {Map<Profile, { choices: string, view: View }>} */
const latestViews = new Map();

/** @param {Profile} profile */
function chosenViewOf(profile) {
  const period = chosenPeriod();
  const choices = [state.metric, state.process, state.thread, period].join();
  const latest = latestViews.get(profile);
  if (latest?.choices === choices) return latest.view;
  const metric = data.metrics.find(({ name }) => name === state.metric) ?? data.metrics[0];
  const made = viewOf(profile, metric, chosenThreads(), period);
  latestViews.set(profile, { choices, view: made });
  return made;
}

/** The functions that the table can list, in the order of `gmonr top` or `gmonr diff`. */
function allKeys() {
  const { comparison, changes } = view.profile;
  return comparison ? [...changes.keys()].filter((key) => !onlyStartsTheProgram(view, key)) : [...view.functions.keys()];
}

/** The function that the details describe, if there is any. */
function chosenKey() {
  if (Object.hasOwn(data.functions, state.function)) return Number(state.function);
  const keys = allKeys();
  return openingFinding()?.key ?? keys.find(isInTheLists) ?? keys.at(0);
}

/** Until the reader chooses, the page shows what the report found in this metric. */
function openingFinding() {
  if (state.function !== "" || !view.isWhole || state.module !== "") return undefined;
  return data.findings?.find(({ metric, key }) => metric === state.metric && key !== null && view.functions.has(key));
}

/**
 * Chooses a function, and undoes whatever would hide it in the table or the graph.
 * @param {Key} key
 * @param {string} zoom
 */
function choose(key, zoom = zoomThatShows(key), partOf = "") {
  const filters = isFound(key) ? {} : { search: "", module: "", verdict: "" };
  return go({ function: String(key), zoom, line: "", page: "", ...filters }, partOf);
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
