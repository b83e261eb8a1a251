// What the page of a comparison shows in place of one profile's figures.

/** A frame has its function's colour if it changed by at least this part of the function's own relative change. */
const PART_OF_THE_CHANGE = 1 / 3;
/** @type {Record<string, (change: Change) => boolean>} */
const VERDICT_FILTERS = {
  changed: ({ colour }) => colour !== "unclear",
  slower: ({ colour }) => colour.startsWith("slower"),
  faster: ({ colour }) => colour.startsWith("faster"),
  "one-sided": ({ isOneSided }) => isOneSided,
};

/** @type {View | null} The side that is not shown. */
let otherSide = null;

/** @param {Key} key */
function hasChosenVerdict(key) {
  if (!view.profile.comparison || !Object.hasOwn(VERDICT_FILTERS, state.verdict)) return true;
  const change = view.profile.changes.get(key);
  return change !== undefined && VERDICT_FILTERS[state.verdict](change);
}

/**
 * The frames with the same path on the other side, inlined or not.
 * @param {Frame} frame
 * @param {View} side
 * @returns {Frame[]}
 */
function twinsOf(frame, side) {
  for (const it of pathTo(frame)) {
    if (it.parent) it.twins ??= (it.parent.twins ?? []).flatMap((twin) => twin.children().filter(({ key }) => key === it.key));
    else if (it.key === ROOT) it.twins ??= [graphRoot(side)];
    else it.twins ??= [framesAround(side, it.key)?.[it.isCaller ? "callers" : "callees"] ?? []].flat();
  }
  return frame.twins ?? [];
}

/**
 * A frame's figure on the old and on the new side. Only measured stacks can tell.
 * @param {Frame} frame
 * @param {(frame: Frame) => number} samplesOf
 */
function onBothSides(frame, samplesOf) {
  if (!otherSide?.isMeasured || !view.isMeasured) return null;
  const values = [comparedValue(samplesOf(frame), view), comparedValue(sum(twinsOf(frame, otherSide), samplesOf), otherSide)];
  return state.side === "old" ? values : values.reverse();
}

/**
 * In the unit of the comparison's own figures.
 * @param {number} samples
 * @param {View} side
 */
function comparedValue(samples, side) {
  return view.profile.comparison?.isOfShares ? (100 * samples) / (side.total || 1) : inUnits(samples, side);
}

/**
 * A verdict is on a function as a whole. A frame that has no part in the change must not be blamed for it.
 * @param {Frame} frame
 */
function colourOfChange(frame) {
  const [width, own] = [(/** @type {Frame} */ it) => it.time.samples, (/** @type {Frame} */ it) => it.own ?? 0];
  // A caller's frame holds a part of the function that its path starts from, so that one's verdict counts.
  const subject = frame.isCaller ? (pathTo(frame).find((it) => it.key !== ROOT) ?? frame) : frame;
  const change = view.profile.changes.get(subject.key);
  if (!change) return "unclear";
  if (change.colour === "one-sided" || !onBothSides(frame, width)) return subject === frame ? change.colour : "unclear";

  const relative = (/** @type {number[]} */ [old, now]) => (now - old) / (now + old);
  const hasPart = (/** @type {typeof width} */ samplesOf, /** @type {number[]} */ ofFunction) =>
    relative(onBothSides(frame, samplesOf) ?? []) / relative(ofFunction) >= PART_OF_THE_CHANGE;
  const isInverted = state.graph === "inverted";
  const hasVerdictOnSelf = change.colour === "slower" || change.colour === "faster";
  if (hasVerdictOnSelf && hasPart(isInverted ? width : own, change.values)) return change.colour;
  return !isInverted && hasPart(width, change.inclusiveValues) ? change.inclusiveColour : "unclear";
}

/** @param {Frame} frame */
function changeInWords(frame) {
  const [whole, own] = [onBothSides(frame, (it) => it.time.samples), onBothSides(frame, (it) => it.own ?? 0)];
  const change = view.profile.changes.get(frame.key);
  const facts = whole ? [`here ${bothInWords(whole)}`] : [];
  if (own?.some((value) => value > 0)) facts.push(`self ${bothInWords(own)}`);
  if (change) facts.push(`verdict on the function: ${change.verdict}`);
  return facts;
}

/** Shares say that themselves. */
function unitOfRows() {
  return view.profile.comparison?.isOfShares ? "" : unit();
}

/** @param {string} figures */
function withUnitOfRows(figures) {
  return figures && `${figures} ${unitOfRows()}`.trim();
}

/**
 * The callers or callees that a function has on either side, with the largest change first.
 * @param {Key} key
 * @param {"callers" | "callees"} direction
 * @param {View} other
 */
function linksOnBothSides(key, direction, other) {
  /** @type {Map<Key, { key: Key, links: Link[][], values: number[] }>} */
  const pairs = new Map();
  for (const [place, side] of (state.side === "old" ? [view, other] : [other, view]).entries()) {
    for (const link of linksOf(side, key)[direction]) {
      const pair = entry(pairs, link.key, () => ({ key: link.key, links: [[], []], values: [0, 0] }));
      pair.links[place].push({ ...link, calls: Math.round(link.calls / side.profile.runs) });
      pair.values[place] += comparedValue(link.time.samples, side);
    }
  }
  const change = (/** @type {number[]} */ [old, now]) => Math.abs(now - old);
  return [...pairs.values()].sort((a, b) => change(b.values) - change(a.values) || b.values[1] - a.values[1]);
}

/** If the chosen function changed only with its callees: the line that leads to the one that changed most that way. */
function changedLine() {
  const [chosen, colour] = [listing, listing && view.profile.changes.get(listing.key)?.colour];
  if (!chosen || !otherSide || !colour?.endsWith("-beneath")) return undefined;
  const sign = colour.startsWith("slower") ? 1 : -1;
  const callees = linksOnBothSides(chosen.key, "callees", otherSide).filter(({ key }) => key !== chosen.key);
  const links = largest(callees, ({ values: [old, now] }) => sign * (now - old))?.links[1] ?? [];
  return largest(links.flatMap((link) => linesTo(chosen, link)), ([, samples]) => samples)?.[0];
}

/** @param {ReturnType<typeof linksOnBothSides>[number]} pair */
function pairRow({ key, links, values }) {
  const calls = links.map((its) => sum(its, (link) => link.calls));
  const cost = key === chosenKey() ? "recursion" : (links.flat().some((link) => isEstimate(link.time)) ? "~" : "") + bothInWords(values);
  const counts = calls.some((count) => count > 0) ? `${calls.map(countInWords).join(" → ")} calls` : "";
  return element("tr", "", element("td", "number", cost), element("td", "number calls", counts), nameCell(key));
}

/** @param {number[]} values On the old side and on the new. */
function bothInWords(values) {
  if (view.profile.comparison?.isOfShares) return values.map((value) => `${fixed(value, 1)}%`).join(" → ");
  return withUnit(values.map((value) => spelled(value)).join(" → "));
}

/** @param {Change} change */
function changeFacts(change) {
  /** @type {[string, string][]} */
  const facts = [
    ["Verdict", change.verdict],
    ["Self", withUnitOfRows(`${change.old} → ${change.new}`)],
    ["Change", withUnitOfRows(change.change + (change.margin && ` ± ${change.margin}`)) + (change.percent && ` (${change.percent})`)],
    ["Inclusive", withUnitOfRows(change.inclusive)],
  ];
  if (/\d/.test(change.calls)) facts.push(["Calls", change.calls]);
  if (change.remark) facts.push(["Remark", change.remark]);
  return factList(facts);
}

/** @returns {Column[]} */
function comparisonColumns() {
  const at = (/** @type {Key} */ key) => /** @type {Change} */ (view.profile.changes.get(key));
  /** @type {(id: "old" | "new" | "change", title: string, valueOf: (values: number[]) => number) => Column} */
  const figure = (id, title, valueOf) => ({
    id,
    title,
    unit: unitOfRows(),
    className: `number ${id}`,
    compare: (a, b) => valueOf(at(b).values) - valueOf(at(a).values),
    cell: (key) => element("td", `number ${id}`, at(key)[id]),
  });
  const rise = (/** @type {number[]} */ [old, now]) => now - old;
  return [
    figure("old", "Old self", ([old]) => old),
    figure("new", "New self", ([, now]) => now),
    figure("change", "Change", rise),
    {
      id: "inclusive",
      title: "Inclusive",
      unit: unitOfRows(),
      className: "number both",
      compare: (a, b) => rise(at(b).inclusiveValues) - rise(at(a).inclusiveValues),
      cell: (key) => element("td", "number both", at(key).inclusive),
    },
    {
      id: "",
      title: "Verdict",
      className: "verdict",
      compare: () => 0,
      cell: (key) => element("td", "verdict", element("span", `badge ${at(key).colour}`, at(key).verdict)),
    },
    NAME_COLUMN,
  ];
}
