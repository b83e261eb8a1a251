// The frames of each graph. All of them are the call tree's branches, as they are or gathered in another way.

/** @typedef {{ branch: Branch, samples: number }} Share The samples of a frame that pass through one branch. */

/** Sums that differ by less than this many samples differ only in how they were rounded. */
const ROUNDING = 1e-6;

/**
 * @param {Omit<Frame, "children">} fields
 * @param {(frame: Frame) => Frame[]} findChildren
 */
function newFrame(fields, findChildren) {
  /** @type {Frame[] | undefined} */
  let children;
  /** @type {Frame} */
  const frame = {
    ...fields,
    children: () => (children ??= findChildren(frame).sort((a, b) => b.time.samples - a.time.samples)),
  };
  return frame;
}

/** @param {{ key: Key, isInlined: boolean }} branch */
function idOf({ key, isInlined }) {
  return isInlined ? `${key}i` : String(key);
}

/**
 * @template T, Name
 * @param {T[]} items
 * @param {(item: T) => Name} nameOf
 */
function groups(items, nameOf) {
  /** @type {Map<Name, T[]>} */
  const found = new Map();
  for (const item of items) {
    const group = found.get(nameOf(item)) ?? [];
    group.push(item);
    found.set(nameOf(item), group);
  }
  return found;
}

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => number} valueOf
 */
function sum(items, valueOf) {
  return items.reduce((total, item) => total + valueOf(item), 0);
}

/**
 * @param {number} low
 * @param {number} samples
 * @param {number} high
 * @returns {Time}
 */
function between(low, samples, high) {
  if (view.isMeasured) return timeOf([samples]);
  return { samples, low: low < samples - ROUNDING ? low : samples, high: high > samples + ROUNDING ? high : samples };
}

/**
 * The branches that pass a test and lie beneath no other that does, so that no sample counts twice.
 * @param {(key: Key) => boolean} isWanted
 */
function outermost(isWanted) {
  const found = [];
  const pending = [...view.root.children];
  for (let branch; (branch = pending.pop()); ) {
    if (isWanted(branch.key)) found.push(branch);
    else for (const child of branch.children) pending.push(child);
  }
  return found;
}

/**
 * The call tree as it is.
 * @param {Branch} branch
 * @param {Frame | null} parent
 * @returns {Frame}
 */
function callFrame(branch = view.root, parent = null) {
  const { key, isInlined, time } = branch;
  const fields = { parent, id: idOf(branch), key, isInlined, time, own: parent && branch.own };
  return newFrame(fields, (frame) => branch.children.map((child) => callFrame(child, frame)));
}

/** Each function's own time, with its callers beneath it. */
function invertedRoot() {
  const fields = { parent: null, id: "", key: ROOT, isInlined: false, time: view.root.time, own: null };
  const shares = view.branches.filter((branch) => branch.own > 0).map((branch) => ({ branch, samples: branch.own }));
  return newFrame(fields, (root) =>
    [...groups(shares, (share) => share.branch.key)].map(([key, its]) =>
      callerFrame(root, its, timeOf([view.functions.get(key)?.own ?? 0])),
    ),
  );
}

/**
 * One function twice: with its callers, and with its callees.
 * @param {Key} key
 */
function framesAround(key) {
  const [branches, chosen] = [outermost((other) => other === key), view.functions.get(key)];
  if (!chosen || branches.length === 0) return null;
  const shares = branches.map((branch) => ({ branch, samples: branch.time.samples }));
  return { callers: callerFrame(null, shares, chosen.inclusive), callees: calleeFrame(null, branches, chosen.inclusive) };
}

/**
 * @param {Frame | null} parent
 * @param {Share[]} shares All of one function.
 * @param {Time} time
 * @returns {Frame}
 */
function callerFrame(parent, shares, time) {
  const { key } = shares[0].branch;
  const isInlined = shares.every((share) => share.branch.isInlined);
  return newFrame({ parent, id: String(key), key, isInlined, time, own: null }, (frame) => {
    const above = shares.map(({ branch, samples }) => ({ branch: branch.parent ?? view.root, samples }));
    const byCaller = groups(above, (share) => share.branch.key);
    byCaller.delete(ROOT);
    const links = groups(view.functions.get(key)?.callers ?? [], (link) => link.key);
    links.delete(key);
    return [...byCaller].map(([caller, its]) => {
      const samples = sum(its, (share) => share.samples);
      return callerFrame(frame, its, partThrough(time, samples, links.get(caller) ?? [], links.size === 1));
    });
  });
}

/**
 * The part of a time that came from one caller. Where the links cannot vouch for it, it may be nothing.
 * @param {Time} whole
 * @param {number} samples
 * @param {Link[]} links From that caller.
 * @param {boolean} isOnlyCaller
 */
function partThrough(whole, samples, links, isOnlyCaller) {
  if (isOnlyCaller && samples > whole.samples - ROUNDING) return between(whole.low, samples, whole.high);
  const isSure = [whole, ...links.map((link) => link.time)].every((time) => time.low === time.samples);
  const most = sum(links, (link) => link.time.high);
  return between(isSure ? samples : 0, samples, Math.min(whole.high, most));
}

/**
 * @param {Frame | null} parent
 * @param {Branch[]} branches All of one function.
 * @param {Time} time
 * @returns {Frame}
 */
function calleeFrame(parent, branches, time) {
  const { key } = branches[0];
  const isInlined = branches.every((branch) => branch.isInlined);
  const own = sum(branches, (branch) => branch.own);
  return newFrame({ parent, id: idOf(branches[0]), key, isInlined, time, own }, (frame) => {
    const links = groups(view.functions.get(key)?.callees ?? [], idOf);
    const below = branches.flatMap((branch) => branch.children);
    return [...groups(below, idOf)].map(([id, its]) => {
      const [samples, link] = [sum(its, (branch) => branch.time.samples), links.get(id)?.[0].time ?? time];
      const holdsTheWholeLink = !parent && samples > link.samples - ROUNDING;
      const low = holdsTheWholeLink ? link.low : sum(its, (branch) => branch.time.low);
      return calleeFrame(frame, its, between(low, samples, Math.min(time.high, link.high)));
    });
  });
}

/**
 * The frames from a graph's root to this one.
 * @template {{ parent: T | null }} T
 * @param {T} last
 */
function pathTo(last) {
  const path = [];
  for (let it = /** @type {T | null} */ (last); it; it = it.parent) path.push(it);
  return path.reverse();
}

/**
 * Follows ids down from a frame, for as long as the graph has them.
 * @param {Frame} frame
 * @param {string[]} ids
 */
function frameAt(frame, ids) {
  for (const id of ids) {
    const child = frame.children().find((it) => it.id === id);
    if (!child) break;
    frame = child;
  }
  return frame;
}

/**
 * The ids that lead to a large frame of a function, or none if it is on no stack.
 * @param {Key} key
 * @param {boolean} isInverted
 */
function idsLeadingTo(key, isInverted) {
  const branches = outermost((other) => other === key);
  if (branches.length === 0) return [];
  const largest = branches.reduce((a, b) => (b.time.samples > a.time.samples ? b : a));
  if (!isInverted) return pathTo(largest).slice(1).map(idOf);
  if (view.functions.get(key)?.own) return [String(key)];
  const ids = [String(key)];
  for (let branch = largest; branch.own === 0 && branch.children.length > 0; ) {
    branch = branch.children[0];
    ids.push(String(branch.key));
  }
  return ids.reverse();
}
