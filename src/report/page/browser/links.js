// How one function's time divides among its callers, its callees and its lines.

/**
 * The costliest first.
 * @param {View} view
 * @param {Key} key
 */
function linksOf(view, key) {
  return entry(view.links, key, () => ({ callers: findLinks(view, key, "callers"), callees: findLinks(view, key, "callees") }));
}

/**
 * @param {View} view
 * @param {Key} key
 * @param {"callers" | "callees"} direction
 */
function findLinks(view, key, direction) {
  const { branchesOf, calls, bareLinks, boundsOfLinks } = view.profile;
  const isUp = direction === "callers";
  /** @type {Map<string, Link>} */
  const links = new Map();
  /** @type {(caller: Key, callee: Key, isInlined: boolean) => Link} */
  const link = (caller, callee, isInlined) =>
    entry(links, linkId(caller, callee, isInlined), () => ({ key: isUp ? caller : callee, isInlined, time: exactly(0), calls: 0 }));

  const own = branchesOf.get(key) ?? [];
  for (const branch of isUp ? own : own.flatMap((it) => it.children)) {
    const [caller, samples] = [branch.parent?.key ?? ROOT, view.inclusive[branch.index]];
    if (caller !== ROOT && samples > 0 && branch.isOutermostLink) link(caller, branch.key, branch.isInlined).time.samples += samples;
  }
  for (const row of rowsWith(isUp ? calls.callee : calls.caller, key)) {
    if (view.counts[row] > 0 && calls.caller[row] !== NONE) link(calls.caller[row], calls.callee[row], false).calls += view.counts[row];
  }
  for (const [caller, callee, isInlined] of view.isWhole && view.metric === data.metrics[0] ? bareLinks : []) {
    if ((isUp ? callee : caller) === key) link(caller, callee, isInlined);
  }

  for (const [id, it] of links) {
    const bounds = view.isMeasured ? undefined : boundsOfLinks.get(id);
    it.time = bounds ? between(bounds[0], it.time.samples, bounds[1]) : exactly(it.time.samples);
  }
  const shown = [...links.values()].filter((it) => !onlyStartsTheProgram(view, it.key));
  return shown.sort((a, b) => b.time.samples - a.time.samples || b.calls - a.calls);
}

/** @type {Map<Key[], Map<Key, number[]>>} */
const indexes = new Map();

/**
 * The rows of a table that have a function in one column.
 * @param {Key[]} column
 * @param {Key} key
 */
function rowsWith(column, key) {
  return entry(indexes, column, () => groups([...column.keys()], (row) => column[row])).get(key) ?? [];
}

/**
 * A sample goes to the line that the function's innermost call was at. So the lines add up to its inclusive time, in
 * recursion too.
 * @param {View} view
 * @param {Key} key
 * @returns {Listing}
 */
function listingOf(view, key) {
  const { steps, samples, calls } = view.profile;
  /** @type {Map<Line, LineCost>} */
  const costs = new Map();
  const costAt = (/** @type {Line} */ line) => entry(costs, line, () => ({ own: 0, inlined: 0, called: 0, calls: 0, executions: 0 }));
  /** @type {Listing["throughCallees"]} */
  const throughCallees = new Map();
  const { exits, isBeneathACall } = exitsFrom(view.profile, key);
  for (const [row, weight] of view.weights.entries()) {
    const step = samples.step[row];
    if (weight > 0 && steps.key[step] === key) costAt(samples.line[row]).own += weight;
    const exit = exits[step];
    if (weight === 0 || exit === NONE || (isBeneathACall[step] && !view.isMeasured)) continue;
    costAt(steps.line[exit])[isBeneathACall[step] ? "called" : "inlined"] += weight;
    const callee = idOf({ key: steps.key[exit], isInlined: steps.isInlined[exit] === 1 });
    const byLine = entry(throughCallees, callee, () => new Map());
    byLine.set(steps.line[exit], (byLine.get(steps.line[exit]) ?? 0) + weight);
  }
  for (const row of rowsWith(calls.user, key)) {
    if (view.counts[row] > 0) costAt(calls.line[row]).calls += view.counts[row];
  }
  for (const [owner, line, count] of view.isWhole ? view.profile.executions : []) {
    if (owner === key) costAt(line).executions += count;
  }
  return { key, costs, throughCallees };
}

/**
 * The lines that lead to a callee, each with the time that it passes on.
 * @param {Listing} listing
 * @param {Link} callee
 */
function linesTo({ throughCallees }, callee) {
  return [...(throughCallees.get(idOf(callee)) ?? [])];
}

/**
 * For each step: the step by which its stack last left a function, and whether a real call lies between.
 * @param {Profile} profile
 * @param {Key} key
 */
function exitsFrom({ steps, callers }, key) {
  const exits = new Int32Array(callers.length).fill(NONE);
  const isBeneathACall = new Uint8Array(callers.length);
  for (let step = 0; step < callers.length; step++) {
    const caller = callers[step];
    if (caller === NONE || steps.key[step] === key) continue;
    const isExit = steps.key[caller] === key;
    exits[step] = isExit ? step : exits[caller];
    isBeneathACall[step] = (isExit ? 0 : isBeneathACall[caller]) | (1 - steps.isInlined[step]);
  }
  return { exits, isBeneathACall };
}

/** @param {{ key: Key, isInlined: boolean }} branch */
function idOf({ key, isInlined }) {
  return isInlined ? `${key}i` : String(key);
}

/** @param {LineCost} cost */
function totalOf({ own, inlined, called }) {
  return own + inlined + called;
}
