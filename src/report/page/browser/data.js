// Unpacks the data. Each view is packed by itself, so that the page opens only the one that it shows.

/** The key of the frame that stands for the whole profile. */
const ROOT = -1;

/** @type {PageData} */
const data = JSON.parse(byId("data").textContent ?? "");
/** @type {Catalogue} */
let catalogue;
/** @type {View} The one that the state asks for. */
let view;
/** @type {Map<object, Promise<View>>} */
const openedViews = new Map();

/** @param {string} packed JSON, in gzip, in base64. */
function unpack(packed) {
  const text = atob(packed);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/** @param {Choices} choices */
function findView({ scope, time, system, side }) {
  return data.views.find((it) => it.scope === scope && it.time === time && it.system === system && it.side === side);
}

/** @param {Choices} choices */
function openView(choices) {
  const found = findView(choices) ?? data.views[0];
  const opened = openedViews.get(found) ?? unpack(found.packed).then(indexed);
  openedViews.set(found, opened);
  return opened;
}

/**
 * @param {PackedTime} packed
 * @returns {Time}
 */
function timeOf([samples, low = samples, high = samples]) {
  return { samples, low, high };
}

/**
 * Turns the lists into things that point at each other.
 * @param {PackedView} packed
 * @returns {View}
 */
function indexed(packed) {
  /** @type {View["functions"]} */
  const functions = new Map();
  for (const it of packed.functions) {
    functions.set(it.key, { ...it, inclusive: timeOf(it.inclusive), callers: [], callees: [] });
  }
  for (const [caller, callee, isInlined, time, calls] of packed.links) {
    functions.get(caller)?.callees.push({ key: callee, isInlined, time: timeOf(time), calls });
    functions.get(callee)?.callers.push({ key: caller, isInlined, time: timeOf(time), calls });
  }

  /** @type {Branch} */
  const root = { parent: null, children: [], key: ROOT, isInlined: false, own: 0, time: timeOf([packed.total]) };
  const path = [root];
  const branches = packed.branches.map(([depth, key, isInlined, own, time]) => {
    const branch = { parent: path[depth], children: [], key, isInlined, own, time: timeOf(time) };
    path[depth].children.push(branch);
    path[depth + 1] = branch;
    return branch;
  });
  return { ...packed, functions, root, branches, depth: path.length };
}

/** @param {Key} key */
function nameOf(key) {
  return catalogue.comparison?.rows[key]?.name ?? view.functions.get(key)?.name ?? "all";
}

/** The functions that the table can list, in the order of `gmonr top` or `gmonr diff`. */
function allKeys() {
  return [...(catalogue.comparison?.rows ?? view.functions).keys()];
}
