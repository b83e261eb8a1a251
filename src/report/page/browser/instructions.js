// The chosen function's machine code, with the samples of each instruction.

/** Of a function with more instructions than this, only those near a sample are shown. */
const MAX_INSTRUCTIONS = 600;
const INSTRUCTION_CONTEXT = 8;

/** @type {Body[]} */
let bodies = [];

async function openBodies() {
  if (data.bodies && bodies.length === 0) bodies = await unpack(data.bodies);
}

/**
 * Each instruction's samples where the function was running, itself or as inlined code, and those beneath each call. A
 * line's part of a bin of a `gmon.out` is divided equally among its instructions there.
 * @param {Key} key
 */
function instructionCosts(key) {
  const { samples, steps, sites } = view.profile;
  const { exits, isBeneathACall } = exitsFrom(view.profile, key);
  /** @type {Map<number, { samples: number, called: number, isEstimate: boolean }>} */
  const costs = new Map();
  const costAt = (/** @type {number} */ index) => entry(costs, index, () => ({ samples: 0, called: 0, isEstimate: false }));
  const [calls, isInFunction] = [new Float64Array(sites.outer.length), instructionsIn(key)];
  for (const [row, weight] of view.weights.entries()) {
    const [step, first, count] = [samples.step[row], samples.instruction[row], samples.instructions[row]];
    if (weight === 0 || (steps.key[step] !== key && exits[step] === NONE)) continue;
    if (isBeneathACall[step] && samples.site[row] !== NONE) calls[samples.site[row]] += weight;
    for (let index = first; index < first + count && !isBeneathACall[step]; index++) {
      costAt(index).samples += weight / count;
      costAt(index).isEstimate ||= count > 1;
    }
  }
  // As on its lines, a sample goes to the function's innermost call. An outer site comes earlier in the list.
  for (let site = calls.length - 1; site >= 0; site--) {
    if (calls[site] > 0 && isInFunction.has(sites.instruction[site])) costAt(sites.instruction[site]).called += calls[site];
    else if (sites.outer[site] !== NONE) calls[sites.outer[site]] += calls[site];
  }
  return costs;
}

/**
 * The numbers of the instructions of a function's own bodies and of its inlined copies.
 * @param {Key} key
 */
function instructionsIn(key) {
  const [start, found] = [data.functions[key].line, new Set()];
  let index = 0;
  for (const { owner, instructions } of bodies) {
    for (const [, , , lines] of instructions) {
      if (owner === key || (start !== NONE && lines.some(([of]) => of === start))) found.add(index);
      index++;
    }
  }
  return found;
}

/**
 * The function's own bodies, and its copies in the others that have samples.
 * @param {Key} key
 * @param {Map<number, unknown>} costs
 */
function instructionsOf(key, costs) {
  const start = data.functions[key].line;
  const found = [];
  let first = 0;
  for (const body of bodies) {
    const isOwn = body.owner === key;
    const isSampled = () => body.instructions.some((_, place) => costs.has(first + place));
    for (const [place, [offset, text, inlined, lines]] of isOwn || isSampled() ? body.instructions.entries() : []) {
      const line = (lines.find(([of]) => of === start) ?? (isOwn ? lines.at(-1) : undefined))?.[1];
      const [index, loop] = [first + place, body.loops[place]];
      // The slow instruction is often the one before the sample, and may belong to the caller of an inlined function.
      const isShown = isOwn || line !== undefined || costs.has(index) || (costs.has(index + 1) && place + 1 < body.instructions.length);
      if (isShown) found.push({ body, index, offset, text, inlined, loop, line: line ?? NONE });
    }
    first += body.instructions.length;
  }
  if (found.length <= MAX_INSTRUCTIONS) return found;
  const isNear = new Uint8Array(found.length).fill(1, 0, INSTRUCTION_CONTEXT);
  for (const [place, { index }] of found.entries()) {
    if (costs.has(index)) isNear.fill(1, Math.max(0, place - INSTRUCTION_CONTEXT), place + INSTRUCTION_CONTEXT + 1);
  }
  return found.filter((_, place) => isNear[place]);
}

/** @param {Key} key */
function instructionWindow(key) {
  const costs = instructionCosts(key);
  const shown = instructionsOf(key, costs);
  if (shown.length === 0) {
    return aside("The page holds the instructions of the code that leads each metric, and this is not among it. `gmonr annotate --asm --function NAME` shows any.");
  }
  const hottest = [...costs.values()].reduce((most, cost) => Math.max(most, cost.samples + cost.called), 0);
  const hasCalls = [...costs.values()].some((cost) => cost.called > 0);
  const remarkRow = (/** @type {string} */ text) => element("tr", "", Object.assign(element("td", "text", remark(text)), { colSpan: 4 + Number(hasCalls) }));
  const rows = [remarkRow("A sample often lands just after the slow instruction.")];
  for (const [place, { body, index, offset, text, inlined, loop, line }] of shown.entries()) {
    const [previous, cost] = [shown[place - 1], costs.get(index)];
    if (body !== previous?.body && (previous || body.owner !== key)) rows.push(remarkRow(`In ${body.owner in data.functions ? nameOf(body.owner) : "system code"}:`));
    else if (previous?.index + 1 < index) rows.push(remarkRow("⋮"));
    const cell = costCell("own", cost?.samples ?? 0, hottest);
    if (cost?.isEstimate) cell.prepend("~");
    const isNewCopy = inlined !== "" && inlined !== previous?.inlined && inlined !== nameOf(key);
    const code = element("td", "text", text, ...(isNewCopy ? [remark(`  ${inlined}`)] : []));
    const numbers = [line === NONE ? "" : String(data.lines.number[line]), offset].map((it) => element("td", "number line", it));
    const row = element("tr", "", cell, ...(hasCalls ? [costCell("called", cost?.called ?? 0, hottest)] : []), ...numbers, code);
    Object.assign(row.dataset, { samples: cost ? cost.samples + cost.called : 0 }, line === NONE ? {} : { line });
    rows.push(row, ...(loop ? [remarkRow(`↺ ${loop}`)] : []));
  }
  const headings = ["Self", ...(hasCalls ? ["Called"] : []), "Line", "Offset"].map((title) => element("th", "number", title));
  return codeWindow("Instructions", "instructions", [...headings, element("th", "text", "Instruction")], rows);
}
