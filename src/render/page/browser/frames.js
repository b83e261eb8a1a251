// The frames of the graph, which are the call tree's branches.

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
 * @template T
 * @param {T[]} items
 * @param {(item: T) => number} valueOf
 */
function sum(items, valueOf) {
  return items.reduce((total, item) => total + valueOf(item), 0);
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
 */
function idsLeadingTo(key) {
  const branches = outermost((other) => other === key);
  if (branches.length === 0) return [];
  const largest = branches.reduce((a, b) => (b.time.samples > a.time.samples ? b : a));
  return pathTo(largest).slice(1).map(idOf);
}
