// The frames of each graph. All of them are the call tree's branches, as they are or gathered in another way.

/** @typedef {{ branch: Branch, samples: number }} Share The samples of a frame that pass through one branch. */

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

/**
 * @param {View} view
 * @param {Branch[]} branches
 */
function withTime(view, branches) {
  return branches.filter((branch) => view.inclusive[branch.index] > 0);
}

/**
 * @param {View} view
 * @param {Key} key
 */
function outermostOf(view, key) {
  return withTime(view, view.profile.branchesOf.get(key) ?? []).filter((branch) => branch.isOutermost);
}

/**
 * A branch that holds all of a function's time stands for the function, whose range is narrower than any one path's.
 * @param {View} view
 * @param {Branch} branch
 */
function timeOfBranch(view, { index, key, bounds }) {
  const samples = view.inclusive[index];
  if (view.isMeasured || !bounds) return exactly(key === ROOT ? view.total : samples);
  const whole = view.functions.get(key)?.inclusive ?? between(0, samples, view.total);
  return samples > whole.samples - ROUNDING ? whole : between(bounds[0], samples, Math.min(bounds[1], whole.high));
}

/**
 * The call tree as it is.
 * @param {View} view
 * @param {Branch} branch
 * @param {Frame | null} parent
 * @returns {Frame}
 */
function callFrame(view, branch = view.profile.branches[0], parent = null) {
  const { key, isInlined, index } = branch;
  const [time, own] = [timeOfBranch(view, branch), parent && view.own[index]];
  const fields = { parent, id: idOf(branch), key, isInlined, time, own, isCaller: false };
  return newFrame(fields, (frame) => shownBeneath(view, branch).map((child) => callFrame(view, child, frame)));
}

/**
 * @param {View} view
 * @param {Branch} branch
 * @returns {Branch[]}
 */
function shownBeneath(view, branch) {
  return withTime(view, branch.children).flatMap((it) => (onlyStartsTheProgram(view, it.key) ? shownBeneath(view, it) : it));
}

/**
 * Each function's own time, with its callers beneath it.
 * @param {View} view
 */
function invertedRoot(view) {
  const fields = { parent: null, id: "", key: ROOT, isInlined: false, time: exactly(view.total), own: null, isCaller: false };
  return newFrame(fields, (root) => {
    const sampled = view.profile.branches.filter((branch) => view.own[branch.index] > 0);
    const shares = sampled.map((branch) => ({ branch, samples: view.own[branch.index] }));
    const byFunction = [...groups(shares, (share) => share.branch.key).values()];
    return byFunction.map((its) => callerFrame(view, root, its, exactly(sum(its, (share) => share.samples))));
  });
}

/**
 * One function twice: with its callers, and with its callees.
 * @param {View} view
 * @param {Key} key
 */
function framesAround(view, key) {
  const [branches, time] = [outermostOf(view, key), view.functions.get(key)?.inclusive];
  if (!time || branches.length === 0) return null;
  return { callers: callerFrame(view, null, innermostShares(view, key), time), callees: calleeFrame(view, null, branches, time) };
}

/**
 * Gives each sample to the function's innermost call, whose callers include those that it called itself.
 * @param {View} view
 * @param {Key} key
 */
function innermostShares(view, key) {
  const branches = withTime(view, view.profile.branchesOf.get(key) ?? []);
  const shares = new Map(branches.map((branch) => [branch, { branch, samples: view.inclusive[branch.index] }]));
  for (const branch of branches.filter((it) => !it.isOutermost)) {
    let outer = branch.parent;
    while (outer && outer.key !== key) outer = outer.parent;
    const share = outer && shares.get(outer);
    if (share) share.samples -= view.inclusive[branch.index];
  }
  return [...shares.values()].filter((share) => share.samples > ROUNDING);
}

/**
 * @param {View} view
 * @param {Frame | null} parent
 * @param {Share[]} shares All of one function.
 * @param {Time} time
 * @returns {Frame}
 */
function callerFrame(view, parent, shares, time) {
  const { key } = shares[0].branch;
  const isInlined = shares.every((share) => share.branch.isInlined);
  return newFrame({ parent, id: String(key), key, isInlined, time, own: null, isCaller: true }, (frame) => {
    const above = shares.map(({ branch, samples }) => ({ branch: branch.parent ?? branch, samples }));
    const shown = above.filter(({ branch }) => branch.key !== ROOT && !onlyStartsTheProgram(view, branch.key));
    return [...groups(shown, (share) => share.branch.key)].map(([caller, its]) => {
      const samples = sum(its, (share) => share.samples);
      const part = view.isMeasured ? exactly(samples) : partThrough(time, samples, linksOf(view, key).callers, key, caller);
      return callerFrame(view, frame, its, part);
    });
  });
}

/**
 * The part of an estimated time that came from one caller. Where the links cannot vouch for it, it may be nothing.
 * @param {Time} whole
 * @param {number} samples
 * @param {Link[]} links From all the callers.
 * @param {Key} callee
 * @param {Key} caller
 */
function partThrough(whole, samples, links, callee, caller) {
  const isOnlyCaller = links.every((link) => link.key === caller || link.key === callee);
  if (isOnlyCaller && samples > whole.samples - ROUNDING) return between(whole.low, samples, whole.high);
  const times = links.filter((link) => link.key === caller).map((link) => link.time);
  const isSure = [whole, ...times].every((time) => time.low === time.samples);
  return between(isSure ? samples : 0, samples, Math.min(whole.high, sum(times, (time) => time.high)));
}

/**
 * @param {View} view
 * @param {Frame | null} parent
 * @param {Branch[]} branches All of one function.
 * @param {Time} time
 * @returns {Frame}
 */
function calleeFrame(view, parent, branches, time) {
  const { key } = branches[0];
  const isInlined = branches.every((branch) => branch.isInlined);
  const own = sum(branches, (branch) => view.own[branch.index]);
  return newFrame({ parent, id: idOf(branches[0]), key, isInlined, time, own, isCaller: false }, (frame) => {
    const links = groups(view.isMeasured ? [] : linksOf(view, key).callees, idOf);
    const below = withTime(view, branches.flatMap((branch) => branch.children));
    return [...groups(below, idOf)].map(([id, its]) => {
      const [samples, link] = [sum(its, (branch) => view.inclusive[branch.index]), links.get(id)?.[0].time];
      if (!link) return calleeFrame(view, frame, its, exactly(samples));
      const whole = view.functions.get(its[0].key)?.inclusive;
      if (whole && samples > whole.samples - ROUNDING) return calleeFrame(view, frame, its, whole);
      const holdsTheWholeLink = !parent && samples > link.samples - ROUNDING;
      const low = holdsTheWholeLink ? link.low : sum(its, (branch) => branch.bounds?.[0] ?? 0);
      return calleeFrame(view, frame, its, between(low, samples, Math.min(time.high, link.high)));
    });
  });
}

/**
 * Follows ids down from a frame. If the graph lacks any of them, the frame stays.
 * @param {Frame} top
 * @param {string[]} ids
 */
function frameAt(top, ids) {
  let frame = top;
  for (const id of ids) {
    const child = frame.children().find((it) => it.id === id);
    if (!child) return top;
    frame = child;
  }
  return frame;
}

/**
 * The ids that lead to a large frame of a function, or none if it is on no stack.
 * @param {View} view
 * @param {Key} key
 * @param {boolean} isInverted
 */
function idsLeadingTo(view, key, isInverted) {
  const timeOf = (/** @type {Branch} */ branch) => view.inclusive[branch.index];
  let branch = largest(outermostOf(view, key), timeOf);
  if (!branch) return [];
  if (!isInverted) return pathTo(branch).slice(1).filter((it) => !onlyStartsTheProgram(view, it.key)).map(idOf);
  const ids = [String(key)];
  if (view.functions.get(key)?.own) return ids;
  while (view.own[branch.index] === 0 && (branch = largest(branch.children, timeOf))) ids.push(String(branch.key));
  return ids.reverse();
}
