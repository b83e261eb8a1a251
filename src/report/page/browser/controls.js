// The controls that choose what is shown.

/** More metrics than this take a list in place of a switch. */
const MAX_SWITCHED_METRICS = 4;

function drawMetrics() {
  const choice = byId("metric-choice");
  choice.hidden = data.metrics.length < 2;
  if (data.metrics.length > MAX_SWITCHED_METRICS) {
    const list = Object.assign(element("select", "control"), { id: "metric", name: "metric" });
    list.append(...data.metrics.map(({ name }) => new Option(titleOfMetric(name), name)));
    return choice.append(Object.assign(element("label", "", "Metric"), { htmlFor: "metric" }), " ", list);
  }
  const labels = data.metrics.map(({ name }) => {
    const radio = Object.assign(element("input", ""), { type: "radio", name: "metric", value: name });
    return element("label", "", radio, titleOfMetric(name));
  });
  choice.title = "Waiting is where threads were blocked. Blocking is the code that held the locks they waited for.";
  choice.append(labelled(element("div", "switch", ...labels), "radiogroup", "Metric"));
}

/** @param {string} name */
function titleOfMetric(name) {
  return name === "cpu" ? "CPU" : name.charAt(0).toUpperCase() + name.slice(1);
}

function drawControls() {
  drawIfChanged(drawParticipants, view);
  drawIfChanged(drawModules, view, state.module);
  drawIfChanged(drawMatches, view, filters());
  for (const control of /** @type {NodeListOf<HTMLInputElement>} */ (document.querySelectorAll("input[name], select[name]"))) {
    const value = state[/** @type {keyof State} */ (control.name)];
    if (control.type === "radio" || control.type === "checkbox") control.checked = control.value === value;
    else control.value = value;
  }
  inputById("search").value = state.search;
  for (const choice of /** @type {const} */ (["system", "side"])) {
    byId(`${choice}-choice`).hidden = data.shapes.every((it) => it[choice] === state[choice]);
  }
}

/**
 * A list with nothing to choose between is hidden.
 * @param {Unit | "module"} id
 * @param {HTMLOptionElement[]} options
 */
function drawList(id, options) {
  const all = document.createDocumentFragment();
  for (const option of [new Option("All", ""), ...options]) all.append(option);
  byId(id).replaceChildren(all);
  byId(`${id}-choice`).hidden = options.length < 2 && state[id] === "";
}

/**
 * The processes, or the threads of the chosen process.
 * @param {Unit} unit
 */
function offered(unit) {
  const threads = data.threads.filter((it) => unit === "process" || state.process === "" || it.process === Number(state.process));
  return [...new Set(threads.map((thread) => thread[unit]))].filter((number) => number !== NONE).sort((a, b) => a - b);
}

/** Those with the most of the metric come first. */
function drawParticipants() {
  for (const unit of /** @type {const} */ (["process", "thread"])) {
    const sums = sumsByParticipant(view, unit);
    const numbers = offered(unit).sort((a, b) => sums[b] - sums[a]);
    drawList(unit, numbers.map((it) => new Option(`${data.participants[unit][it]}: ${withUnit(amount(sums[it]))}`, String(it))));
  }
}

function drawModules() {
  /** @type {Map<string, number>} */
  const sums = new Map(state.module === "" ? [] : [[state.module, 0]]);
  for (const key of allKeys()) {
    const { module } = data.functions[key];
    sums.set(module, (sums.get(module) ?? 0) + (view.functions.get(key)?.own ?? 0));
  }
  const modules = [...sums].sort(([, a], [, b]) => b - a);
  drawList("module", modules.map(([name, own]) => new Option(`${name}: ${percent(own)} self`, name)));
}

/** What a new choice makes pointless. */
const UNDONE_BY = {
  process: { thread: "" },
  module: { function: "", line: "", page: "" },
  verdict: { function: "", line: "", page: "" },
};

/** A control's name is that of the choice that it makes. */
function listenToControls() {
  document.addEventListener("change", async ({ target }) => {
    const { name, value, type, checked, dataset } = /** @type {HTMLInputElement} */ (target);
    const undone = UNDONE_BY[/** @type {keyof UNDONE_BY} */ (name)];
    if (name) await go({ [name]: type === "checkbox" && !checked ? dataset.off : value, ...undone });
    if (name === "instructions") document.querySelector(".instructions")?.scrollIntoView({ block: "nearest" });
  });
}
