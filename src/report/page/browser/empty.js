// Says why a view has nothing to show, and offers the views that have.

/** @typedef {[words: string, changes: Partial<State>]} Way */

/**
 * @param {string} reason
 * @param {Way[]} ways
 */
function explanation(reason, ways) {
  return element("p", "bar ways", reason, ...ways.map(([words, changes]) => actionButton("control", words, () => go(changes))));
}

/** @param {Key} key */
function isFoldedAway(key) {
  return state.system === "folded" && !view.profile.branchesOf.has(key) && findShape({ ...state, system: "shown" }) !== undefined;
}

/**
 * The views in which any of these functions has time. They keep the chosen thread and period if they can.
 * @param {Key[]} keys
 */
function waysTo(keys) {
  const onStacks = keys.filter((key) => view.profile.branchesOf.has(key));
  const hasTimeIn = (/** @type {View} */ other) => onStacks.some((key) => (other.functions.get(key)?.inclusive.samples ?? 0) > 0);
  /** @type {Way[]} */
  const ways = keys.some((key) => otherSide?.functions.has(key)) ? [[`Show the ${otherSideName()} side`, { side: otherSideName() }]] : [];
  for (const metric of onStacks.length > 0 ? data.metrics : []) {
    const title = titleOfMetric(metric.name);
    if (metric !== view.metric && hasTimeIn(viewOf(view.profile, metric, chosenThreads(), view.period))) {
      ways.push([`Show ${title}`, { metric: metric.name }]);
    } else if (!view.isWhole && hasTimeIn(viewOf(view.profile, metric, data.threads.map(() => true), openingPeriod()))) {
      ways.push([`Show ${title} in all threads and the whole run`, { process: "", thread: "", from: "", to: "", metric: metric.name }]);
    }
  }
  if (keys.some(isFoldedAway)) ways.push(["Show system code", { system: "shown" }]);
  return ways;
}

/**
 * For a function that has no time in this view.
 * @param {Key} key
 */
function whyIdle(key) {
  if (figuresOf(key).inclusive.high > 0) return [];
  let reason = "It has no samples here.";
  if (otherSide?.functions.has(key) && !view.functions.has(key)) reason = `It has no samples or calls on the ${state.side} side.`;
  else if (isFoldedAway(key)) reason = "It is system code, which this view folds into the functions that use it.";
  return [explanation(reason, waysTo([key]))];
}

/** For a table with no rows. */
function whyNoFunctions() {
  if (!isFiltered()) return whyNoSamples();
  const elsewhere = Object.keys(data.functions).map(Number).filter(isFound);
  const reason = elsewhere.length > 0 ? "What matches has no samples in this view." : "No function on this page matches. Only those with samples or calls are on it.";
  return explanation(reason, [...waysTo(elsewhere), ["Show all functions", { search: "", module: "", verdict: "" }]]);
}

function whyNoSamples() {
  /** @type {Way[]} */
  const ways = view.isWhole ? [] : [["Show all threads and the whole run", { process: "", thread: "", from: "", to: "" }]];
  if (view.metric.name !== "blocking") return explanation("There are no samples here, so there is nothing to show.", ways);
  const meaning = "Blocking counts for the thread that waited for a lock, under the code of the thread that held it.";
  return explanation(`${meaning} ${view.isWhole ? "No thread waited for one." : "Nothing that is chosen here waited for one."}`, ways);
}
