// What the page of a comparison shows in place of one profile's figures.

/** A frame has its function's colour if it changed by at least this part of the function's own relative change. */
const PART_OF_THE_CHANGE = 1 / 3;

/** @type {View | null} The side that is not shown. */
let otherSide = null;

/** @param {Choices} choices */
function openOtherSide(choices) {
  return catalogue.comparison && openView({ ...choices, side: choices.side === "old" ? "new" : "old" });
}

/**
 * A frame's time on the old and on the new side. Only measured stacks can tell, and only in the flame graph.
 * @param {Frame} frame
 */
function timesOnBothSides(frame) {
  if (!otherSide?.isMeasured || !view.isMeasured || state.graph !== "calls" || frame.key === ROOT) return null;
  let branches = [otherSide.root];
  for (const { key } of pathTo(frame).slice(1)) {
    branches = branches.flatMap((branch) => branch.children.filter((child) => child.key === key));
  }
  const [here, there] = [frame.time.samples, sum(branches, (branch) => branch.time.samples)];
  const values = [comparedValue(here, view), comparedValue(there, otherSide)];
  return state.side === "old" ? values : values.reverse();
}

/**
 * In the unit of the comparison's own figures.
 * @param {number} samples
 * @param {View} side
 */
function comparedValue(samples, { total, rate, runs }) {
  return catalogue.comparison?.isOfShares ? (100 * samples) / Math.max(total, 1) : samples / (rate ?? 1) / runs;
}

/**
 * A verdict is on a function as a whole. A frame that has no part in the change must not be blamed for it.
 * @param {Frame} frame
 */
function colourOfChange(frame) {
  const [change, times] = [catalogue.comparison?.rows[frame.key], timesOnBothSides(frame)];
  if (!change || !times) return change?.colour ?? "unclear";
  const relative = (/** @type {number[]} */ [old, now]) => (now - old) / (now + old);
  const hasNoPart = relative(times) / relative(change.inclusiveValues) < PART_OF_THE_CHANGE;
  return hasNoPart ? "unclear" : change.colour;
}

/** @param {Frame} frame */
function changeInWords(frame) {
  const [change, times] = [catalogue.comparison?.rows[frame.key], timesOnBothSides(frame)];
  const spell = (/** @type {number} */ value) => (catalogue.comparison?.isOfShares ? `${fixed(value, 1)}%` : fixed(value, 2));
  const facts = times ? [`here ${times.map(spell).join(" → ")}`] : [];
  if (change) facts.push(`verdict on the function: ${change.verdict}`);
  return facts;
}

/** @param {Change} change */
function changeFacts(change) {
  /** @type {[string, string][]} */
  const facts = [
    ["Verdict", change.verdict],
    ["Self", `${change.old} → ${change.new}`],
    ["Change", change.change + (change.margin && ` ± ${change.margin}`) + (change.percent && ` (${change.percent})`)],
    ["Inclusive", change.inclusive],
    ["Calls", change.calls === "?" ? "not counted" : change.calls],
  ];
  if (change.remark) facts.push(["Remark", change.remark]);
  return factList(facts);
}

/**
 * @param {Comparison} comparison
 * @returns {Column[]}
 */
function comparisonColumns({ rows }) {
  /** @type {(id: "old" | "new" | "change", title: string, valueOf: (values: number[]) => number) => Column} */
  const figure = (id, title, valueOf) => ({
    id,
    title,
    className: `number ${id}`,
    compare: (a, b) => valueOf(rows[b].values) - valueOf(rows[a].values),
    cell: (key) => element("td", `number ${id}`, rows[key][id]),
  });
  const rise = (/** @type {number[]} */ [old, now]) => now - old;
  return [
    figure("old", "Old self", ([old]) => old),
    figure("new", "New self", ([, now]) => now),
    figure("change", "Change", rise),
    {
      id: "inclusive",
      title: "Inclusive",
      className: "number both",
      compare: (a, b) => rise(rows[b].inclusiveValues) - rise(rows[a].inclusiveValues),
      cell: (key) => element("td", "number both", rows[key].inclusive),
    },
    {
      id: "",
      title: "Verdict",
      className: "verdict",
      compare: () => 0,
      cell: (key) => element("td", "verdict", element("span", `badge ${rows[key].colour}`, rows[key].verdict)),
    },
    NAME_COLUMN,
  ];
}
