// Adds up the samples of a metric, some threads and a period, to the same figures as `gmonr top`.

/** Sums that differ by less than this many samples differ only in how they were rounded. */
const ROUNDING = 1e-6;

/**
 * @param {Profile} profile
 * @param {Metric} metric
 * @param {boolean[]} isWanted For each thread.
 * @param {Period | null} period
 * @returns {View}
 */
function viewOf(profile, metric, isWanted, period) {
  const { branches, branchOfStep, samples, activities } = profile;
  const { weights, variances } = weigh(profile, metric, isWanted, period);
  const own = new Float64Array(branches.length);
  /** @type {Map<Key, ViewFunction>} */
  const functions = new Map();
  let hasWaits = false;
  for (const [row, weight] of weights.entries()) {
    if (weight === 0) continue;
    const [branch, activity] = [branchOfStep[samples.step[row]], samples.activity[row]];
    const sampled = functionIn(functions, branch.key);
    own[branch.index] += weight;
    sampled.own += weight;
    sampled.variance += variances[row];
    if (activities[activity].track !== "waiting") continue;
    sampled.waits[activity] = (sampled.waits[activity] ?? 0) + weight;
    hasWaits = true;
  }

  const inclusive = own.slice();
  for (let index = branches.length - 1; index > 0; index--) {
    const { parent, key, isOutermost } = branches[index];
    if (!parent || inclusive[index] === 0) continue;
    inclusive[parent.index] += inclusive[index];
    if (isOutermost) functionIn(functions, key).inclusive.samples += inclusive[index];
  }

  // Only threads with measured stacks can be chosen, so all the estimates are in view or none is.
  const isWhole = isWanted.every(Boolean) && String(period) === String(openingPeriod());
  const bounds = isWhole && metric.covers.includes(0) ? profile.bounds : null;
  const counts = countCalls(profile, metric, isWanted, period, functions);
  for (const it of functions.values()) it.inclusive = exactly(it.inclusive.samples);
  for (const [key, low, high] of bounds?.functions ?? []) {
    const bounded = functionIn(functions, key);
    bounded.inclusive = between(low, bounded.inclusive.samples, high);
  }
  return {
    profile,
    metric,
    period,
    isWhole,
    isMeasured: !bounds,
    weights,
    counts,
    // The fractions of a shared bin add up to whole samples, but a wait has any length.
    total: Math.abs(inclusive[0] - Math.round(inclusive[0])) < ROUNDING ? Math.round(inclusive[0]) : inclusive[0],
    own,
    inclusive,
    functions: ranked(functions),
    hasCounts: [...functions.values()].some((it) => it.calls !== null || it.recursiveCalls > 0),
    hasWaits,
    links: new Map(),
  };
}

/**
 * How much of each sample is in view. Dividing a slice of time is a guess, which adds to the variance.
 * @param {Tables} tables
 * @param {Metric} metric
 * @param {boolean[]} isWanted
 * @param {Period | null} period
 */
function weigh({ samples }, metric, isWanted, period) {
  const checkpoints = data.timeline?.checkpoints ?? [];
  if (period && checkpoints.length > 0 && ["peak", "leaked"].includes(metric.name)) {
    return weighLiveBlocks(samples, isWanted, checkpoints, chooseCheckpoints(checkpoints, metric.name === "peak", period));
  }
  const { thread, slice, seconds, weight, variance } = samples;
  const [weights, variances] = [new Float64Array(weight.length), new Float64Array(weight.length)];
  for (let row = 0; row < weight.length; row++) {
    if (!isWanted[thread[row]] || !metric.covers.includes(samples.metric[row]) || samples.checkpoints[row] > 0) continue;
    const share = period ? shareInPeriod(slice[row], seconds[row], period) : 1;
    weights[row] = weight[row] * share;
    variances[row] = (variance[row] + weight[row] * (1 - share)) * share;
  }
  return { weights, variances };
}

/**
 * The blocks that were live at the chosen checkpoints, whenever they were allocated.
 * @param {Tables["samples"]} samples
 * @param {boolean[]} isWanted
 * @param {Timeline["checkpoints"]} checkpoints
 * @param {number[]} chosen
 */
function weighLiveBlocks(samples, isWanted, checkpoints, chosen) {
  const { thread, weight, variance } = samples;
  const [weights, variances] = [new Float64Array(weight.length), new Float64Array(weight.length)];
  for (const [row, first] of samples.checkpoint.entries()) {
    if (!isWanted[thread[row]] || chosen[first] < first || chosen[first] >= first + samples.checkpoints[row]) continue;
    const scale = variance[row] > 0 ? checkpoints[chosen[first]][2] : 1;
    weights[row] = weight[row] * scale;
    variances[row] = variance[row] * scale * scale;
  }
  return { weights, variances };
}

/**
 * For each checkpoint, the one at which its process had its peak or its end within the period, or `NONE`.
 * @param {Timeline["checkpoints"]} checkpoints
 * @param {boolean} isPeak
 * @param {Period} period
 */
function chooseCheckpoints(checkpoints, isPeak, [from, to]) {
  /** @type {number[]} */
  const chosen = [];
  let best = NONE;
  for (const [index, [seconds, bytes, , isLast]] of checkpoints.entries()) {
    const standsUntil = isLast ? seconds : (checkpoints[index + 1]?.[0] ?? seconds);
    const isHigher = standsUntil > from && (best === NONE || bytes > checkpoints[best][1]);
    if (seconds <= to && (isHigher || !isPeak)) best = index;
    if (!isLast) continue;
    while (chosen.length <= index) chosen.push(best);
    best = NONE;
  }
  return chosen;
}

/**
 * @param {number} slice
 * @param {number} seconds Its width.
 * @param {Period} period
 */
function shareInPeriod(slice, seconds, period) {
  const start = slice * seconds;
  const share = (Math.min(start + seconds, period[1]) - Math.max(start, period[0])) / seconds;
  // A limit such as 0.3 lies a rounding error away from the edge that it means.
  return Math.round(clamp(share, 0, 1) * 1e9) / 1e9;
}

/**
 * Counts have no time, so a period has none. In any metric but the first, only code with samples keeps its calls.
 * @param {Profile} profile
 * @param {Metric} metric
 * @param {boolean[]} isWanted
 * @param {Period | null} period
 * @param {Map<Key, ViewFunction>} functions Those with samples. They get their counts, and the others are added.
 */
function countCalls({ calls }, metric, isWanted, period, functions) {
  const counts = new Float64Array(calls.count.length).fill(NONE);
  if (period) return counts;
  for (const [row, callee] of calls.callee.entries()) {
    if (!isWanted[calls.thread[row]] || (metric !== data.metrics[0] && !functions.has(callee))) continue;
    counts[row] = calls.count[row];
    if (calls.kind[row] === "part") continue;
    const called = functionIn(functions, callee);
    if (calls.kind[row] === "entry") called.calls = (called.calls ?? 0) + counts[row];
    else called.recursiveCalls += counts[row];
  }
  return counts;
}

/**
 * @param {Map<Key, ViewFunction>} functions
 * @param {Key} key
 */
function functionIn(functions, key) {
  return entry(functions, key, () => idleFunction(key));
}

/**
 * @param {Key} key
 * @returns {ViewFunction}
 */
function idleFunction(key) {
  return { key, own: 0, variance: 0, inclusive: exactly(0), calls: null, recursiveCalls: 0, waits: [] };
}

/** @param {Map<Key, ViewFunction>} functions */
function ranked(functions) {
  const compare = (/** @type {number} */ a, /** @type {number} */ b) => Math.round(b / ROUNDING) - Math.round(a / ROUNDING);
  const listed = [...functions.values()].filter((it) => it.own > 0 || !data.functions[it.key].isStartup);
  listed.sort(
    (a, b) =>
      compare(a.own, b.own) ||
      compare(a.inclusive.samples, b.inclusive.samples) ||
      (b.calls ?? 0) - (a.calls ?? 0) ||
      a.key - b.key,
  );
  return new Map(listed.map((it) => [it.key, it]));
}

/**
 * Whether it is `_start` or one of the C library's frames above `main`, and has no time of its own to show.
 * @param {View} view
 * @param {Key} key
 */
function onlyStartsTheProgram(view, key) {
  return key !== ROOT && data.functions[key].isStartup && !view.functions.has(key);
}

/**
 * @param {number} samples
 * @returns {Time}
 */
function exactly(samples) {
  return { samples, low: samples, high: samples };
}

/**
 * @param {number} low
 * @param {number} samples
 * @param {number} high
 * @returns {Time}
 */
function between(low, samples, high) {
  return { samples, low: low < samples - ROUNDING ? low : samples, high: high > samples + ROUNDING ? high : samples };
}

/**
 * The branches with time that pass a test and lie beneath no other that does, so that no sample counts twice.
 * @param {View} view
 * @param {(key: Key) => boolean} isWanted
 */
function outermost(view, isWanted) {
  const found = [];
  const pending = [...view.profile.branches[0].children];
  for (let branch; (branch = pending.pop()); ) {
    if (view.inclusive[branch.index] === 0) continue;
    if (isWanted(branch.key)) found.push(branch);
    else for (const child of branch.children) pending.push(child);
  }
  return found;
}

/**
 * What each process or thread has of the view's metric and period, whichever of them is chosen.
 * @param {View} view
 * @param {Unit} unit
 */
function sumsByParticipant({ profile, metric, period }, unit) {
  const sums = data.participants[unit].map(() => 0);
  const { weights } = weigh(profile, metric, data.threads.map(() => true), period);
  for (const [row, weight] of weights.entries()) {
    const participant = data.threads[profile.samples.thread[row]][unit];
    if (participant !== NONE) sums[participant] += weight;
  }
  return sums;
}
