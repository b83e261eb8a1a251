// Unpacks the data. Each shape of the profile is packed by itself, so that the page opens only the one that it shows.

/** The key of the frame that stands for the whole profile. */
const ROOT = -1;
/** The key that stands for the functions and frames that the page has no room for. */
const LEFT_OUT = 0;
/** Stands in a column of numbers where there is no value. */
const NONE = -1;

/** @type {PageData} */
let data;
/** @type {Map<Shape, Promise<Profile>>} */
const openedProfiles = new Map();

/** @param {string} packed JSON, in gzip, in base64. */
function unpack(packed) {
  const text = atob(packed);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/** @param {Shape} shape */
function findShape({ system, side }) {
  return data.shapes.find((it) => it.system === system && it.side === side);
}

/** @param {Shape} shape */
function openProfile(shape) {
  const found = findShape(shape) ?? data.shapes[0];
  const opened = openedProfiles.get(found) ?? unpack(found.packed).then(profileOf);
  openedProfiles.set(found, opened);
  return opened;
}

/**
 * @param {Tables} tables
 * @returns {Profile}
 */
function profileOf(tables) {
  const callers = tables.steps.back.map((back, step) => (back === 0 ? NONE : step - back));
  const { branches, branchOfStep } = mergeSteps(tables, callers);
  const links = tables.bounds?.links ?? [];
  return {
    ...tables,
    callers,
    branches,
    branchOfStep,
    branchesOf: groups(branches, (branch) => branch.key),
    depth: markOutermost(branches[0]),
    boundsOfLinks: new Map(links.map(([from, to, isInlined, ...bounds]) => [linkId(from, to, isInlined), bounds])),
    changes: new Map(tables.comparison?.rows.map((row) => [row.key, row])),
  };
}

/**
 * The call tree, in which the lines that calls were made from make no difference.
 * @param {Tables} tables
 * @param {number[]} callers
 */
function mergeSteps({ steps, bounds }, callers) {
  /** @type {Branch[]} */
  const branches = [];
  /** @type {(parent: Branch | null, key: Key, isInlined: boolean, bounds?: number[]) => Branch} */
  const addBranch = (parent, key, isInlined, bounds) => {
    const index = branches.length;
    branches.push({ index, parent, children: [], key, isInlined, isOutermost: true, isOutermostLink: true, bounds });
    parent?.children.push(branches[index]);
    return branches[index];
  };
  const root = addBranch(null, ROOT, false);
  const ways = 2 * (steps.key.reduce((most, key) => Math.max(most, key), 0) + 1);
  /** @type {Map<number, Branch>} */
  const known = new Map();
  /** @type {Branch[]} */
  const branchOfStep = [];
  for (const [step, key] of steps.key.entries()) {
    const parent = callers[step] === NONE ? root : branchOfStep[callers[step]];
    const way = parent.index * ways + 2 * key + steps.isInlined[step];
    let branch = parent.key === key ? parent : known.get(way);
    if (!branch) known.set(way, (branch = addBranch(parent, key, steps.isInlined[step] === 1, bounds?.steps[step])));
    branchOfStep.push(branch);
  }
  return { branches, branchOfStep };
}

/**
 * Finds the branches that recursion repeats, so that no sample counts twice. Returns the tree's depth.
 * @param {Branch} root
 */
function markOutermost(root) {
  /** @type {Branch[][]} The branches of each function on the present path. */
  const onPath = [];
  /** @type {Branch[]} */
  const path = [];
  const pending = [...root.children];
  let depth = 0;
  for (let branch; (branch = pending.pop()); ) {
    while (path.length > 0 && path[path.length - 1] !== branch.parent) onPath[path.splice(-1)[0].key].pop();
    const { key, parent, isInlined } = branch;
    const above = (onPath[key] ??= []);
    branch.isOutermost = above.length === 0;
    branch.isOutermostLink = !above.some((it) => it.parent?.key === parent?.key && it.isInlined === isInlined);
    above.push(branch);
    depth = Math.max(depth, path.push(branch));
    for (const child of branch.children) pending.push(child);
  }
  return depth + 1;
}

/**
 * @param {Key} caller
 * @param {Key} callee
 * @param {boolean} isInlined
 */
function linkId(caller, callee, isInlined) {
  return `${caller} ${callee} ${isInlined}`;
}

/** @param {Key} key */
function nameOf(key) {
  return key === ROOT ? "all" : data.functions[key].name;
}
