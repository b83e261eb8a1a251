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
 * Each instruction's samples where the function was running, itself or as inlined code. A bin of a `gmon.out` is divided
 * equally among the instructions that start in it.
 * @param {Key} key
 */
function instructionCosts(key) {
  const { samples, steps } = view.profile;
  const { exits, isBeneathACall } = exitsFrom(view.profile, key);
  /** @type {Map<number, { samples: number, isEstimate: boolean }>} */
  const costs = new Map();
  for (const [row, weight] of view.weights.entries()) {
    const [step, first, count] = [samples.step[row], samples.instruction[row], samples.instructions[row]];
    if (weight === 0 || (steps.key[step] !== key && (exits[step] === NONE || isBeneathACall[step]))) continue;
    for (let index = first; index < first + count; index++) {
      const cost = entry(costs, index, () => ({ samples: 0, isEstimate: false }));
      cost.samples += weight / count;
      cost.isEstimate ||= count > 1;
    }
  }
  return costs;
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
      if (isOwn || line !== undefined || costs.has(index)) found.push({ body, index, offset, text, inlined, loop, line: line ?? NONE });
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
    return aside("The page holds the instructions of the hottest code only. `gmonr annotate --asm --function NAME` shows any.");
  }
  const hottest = [...costs.values()].reduce((most, cost) => Math.max(most, cost.samples), 0);
  const remarkRow = (/** @type {string} */ text) => element("tr", "", Object.assign(element("td", "text", remark(text)), { colSpan: 4 }));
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
    const row = element("tr", "", cell, ...numbers, code);
    Object.assign(row.dataset, { samples: cost?.samples ?? 0 }, line === NONE ? {} : { line });
    rows.push(row, ...(loop ? [remarkRow(`↺ ${loop}`)] : []));
  }
  const headings = ["Self", "Line", "Offset"].map((title) => element("th", "number", title));
  return codeWindow("Instructions", "instructions", [...headings, element("th", "text", "Instruction")], rows);
}
