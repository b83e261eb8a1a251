// The graph: a button for each frame, and a line with the figures of the one that is pointed at.

const CHARACTER_PIXELS = 7;
const MARGIN_PIXELS = 40;
const GRAPH_HINTS = {
  calls: "Callers are above their callees. Click a frame to zoom, and press Escape to reset.",
  inverted: "Each function's self time has its callers beneath it. Click a frame to zoom.",
  around: "Callers are above the chosen function, and callees beneath. Click one to go to it.",
};

/** @type {ReturnType<typeof layOut>} What is on the screen. */
let drawn = { boxes: [] };
/** @type {HTMLElement[]} One for each box. */
let frameButtons = [];

function drawGraph() {
  drawIfChanged(drawFrames, view, state.graph, state.zoom, state.graph === "around" && chosenKey(), innerWidth);
  drawIfChanged(markFound, drawn, filters());
  drawIfChanged(markChosenFrames, drawn, chosenKey());
}

function drawFrames() {
  const graph = byId("graph");
  // The graph is nearly as wide as the window, and asking for its own width would lay out the page twice.
  const [pixels, hadFocus] = [innerWidth - MARGIN_PIXELS, graph.contains(document.activeElement)];
  drawn = layOut(pixels);
  frameButtons = drawn.boxes.map((box, index) => frameButton(box, index, pixels));
  // The browser lays out only the rows that are in view.
  const rows = Array.from({ length: (drawn.boxes.at(-1)?.row ?? -2) + 2 }, () => element("div", "row"));
  for (const [index, box] of drawn.boxes.entries()) {
    rows[box.row].append(frameButtons[index]);
    if (box.thin) rows[box.thin.row]?.append(...slivers(box.thin, pixels));
  }
  graph.replaceChildren(...rows);
  byId("graph-window").style.setProperty("--depth", String(view.profile.depth + 1));
  if (drawn.main) {
    buttonOf(drawn.main).tabIndex = 0;
    buttonOf(drawn.main).classList.toggle("centre", state.graph === "around");
    if (hadFocus) buttonOf(drawn.main).focus({ preventScroll: true });
  } else {
    graph.append(view.total === 0 ? whyNoSamples() : explanation("The chosen function is on no stack, so there is nothing to draw.", []));
  }
  drawReadout(drawn.main);
  byId("reset").hidden = state.graph === "around";
  inputById("reset").disabled = !drawn.main?.frame.parent;
  byId("graph-hint").textContent = GRAPH_HINTS[state.graph] ?? GRAPH_HINTS.calls;
  byId("library-key").hidden = !graph.querySelector(".library");
  byId("uncertain-key").hidden = !drawn.boxes.some((box) => isWide(box.frame.time));
}

/** @param {Box} box */
function buttonOf(box) {
  return frameButtons[drawn.boxes.indexOf(box)];
}

/** @param {EventTarget | null} target */
function boxOf(target) {
  return target instanceof HTMLButtonElement ? drawn.boxes[Number(target.value)] : undefined;
}

/**
 * @param {Box} box
 * @param {number} index
 * @param {number} pixels
 */
function frameButton(box, index, pixels) {
  const { frame, left, width, kind } = box;
  const classes = `frame ${colourOf(frame)} ${kind} ${isWide(frame.time) ? "uncertain" : ""}`;
  const button = element("button", classes, caption(box, (width * pixels) / CHARACTER_PIXELS));
  button.value = String(index);
  button.tabIndex = -1;
  button.setAttribute("aria-label", `${titleOf(box)}: ${shareOf(frame.time)}`);
  button.style.cssText = `--shade:${(frame.key * 7) % 22};left:${100 * left}%;width:${100 * width}%`;
  return button;
}

/**
 * Marks the frames next to a box that are too thin to draw, lest the gap be taken for its own time.
 * @param {Place} thin
 * @param {number} pixels
 */
function slivers(thin, pixels) {
  if (thin.width * pixels < MIN_PIXELS) return [];
  const mark = element("div", "slivers");
  mark.title = "Frames that are too thin to draw";
  mark.style.cssText = `left:${100 * thin.left}%;width:${100 * thin.width}%`;
  return [mark];
}

/** @param {Frame} frame */
function colourOf(frame) {
  if (frame.key === ROOT) return "root";
  const ofProfile = data.functions[frame.key].isInLibrary ? "library" : "called";
  const colour = view.profile.comparison ? colourOfChange(frame) : ofProfile;
  return frame.isInlined ? `${colour} inlined` : colour;
}

/** @param {Box} box */
function titleOf({ frame, kind }) {
  const name = nameOf(frame.key) + (frame.isInlined ? " (inlined)" : "");
  return kind === "cut" ? `Cut after ${MAX_ROWS} rows: go on from ${name}` : name;
}

/**
 * A name that is too long loses its scopes first, since its end says most.
 * @param {Box} box
 * @param {number} room In characters.
 */
function caption(box, room) {
  if (room < 4) return "";
  if (box.kind === "cut") return `⋯ ${titleOf(box)}`;
  // The `::` in `tally<std::map>` or in `f (a::b)` ends no scope.
  const parts = nameOf(box.frame.key).split(/::(?<!(?:\w<|\()[^>)]*)/);
  while (parts.length > 1 && parts.join("::").length > room) parts.shift();
  const hidden = box.row === 0 && box.kind === "outer" ? pathTo(drawn.boxes[1].frame).length - 2 : 0;
  if (hidden > 0) return `all ⋯ and ${counted(hidden, "frame")} in between`;
  return parts.join("::") + (isWide(box.frame.time) ? ` (${shareOf(box.frame.time)})` : "");
}

function markFound() {
  /** @type {Map<Key, boolean>} */
  const found = new Map();
  for (const [index, { frame }] of drawn.boxes.entries()) {
    frameButtons[index].classList.toggle("dim", isFiltered() && !entry(found, frame.key, () => isFound(frame.key)));
  }
}

function markChosenFrames() {
  const key = chosenKey();
  drawn.boxes.forEach(({ frame }, index) => frameButtons[index].classList.toggle("chosen", frame.key === key));
}

function showChosenFrame() {
  const key = state.function === "" ? null : chosenKey();
  const chosen = drawn.boxes.filter((box) => box.frame.key === key && box.kind !== "outer");
  const widest = state.graph === "around" ? drawn.main : largest(chosen, (box) => box.width);
  drawIfChanged(scrollGraphToTop, state.graph, state.zoom, view.metric);
  if (widest) bringIntoView(byId("graph-window"), buttonOf(widest).parentElement ?? buttonOf(widest));
}

function scrollGraphToTop() {
  byId("graph-window").scrollTop = 0;
}

/** @param {Box | undefined} box */
function drawReadout(box) {
  if (!box) return byId("readout").replaceChildren();
  const { time, own, key } = box.frame;
  const facts = [described(time)];
  const whole = view.functions.get(key);
  if (isWide(time)) facts.push(`drawn as ${percent(time.samples)}`);
  if (own && (own === whole?.own || !isWide(time))) facts.push(`self ${isEstimate(time) && own !== whole?.own ? "~" : ""}${percent(own)}`);
  if (isWide(time) && whole && whole.inclusive.low > time.low) facts.push(`${shareOf(whole.inclusive)} on all paths together`);
  facts.push(...changeInWords(box.frame));
  byId("readout").replaceChildren(element("b", "", titleOf(box)), " ", element("span", "", facts.join(" · ")));
}

/** @param {Box} box */
function activate({ frame }) {
  if (frame.key === ROOT) return go({ zoom: "" });
  return choose(frame.key, state.graph === "around" ? "" : zoomOf(frame));
}

/**
 * The box next to one on the screen. Of several above or below it, that is the first.
 * @param {Box} from
 * @param {string} arrow
 */
function neighbourOf(from, arrow) {
  const inRow = (/** @type {number} */ row) => drawn.boxes.filter((box) => box.row === row);
  const overlaps = (/** @type {Box} */ box) =>
    Math.min(box.left + box.width, from.left + from.width) - Math.max(box.left, from.left) > ROUNDING;
  if (arrow === "ArrowUp") return inRow(from.row - 1).find(overlaps);
  if (arrow === "ArrowDown") return inRow(from.row + 1).find(overlaps);
  const row = inRow(from.row);
  return row[row.indexOf(from) + (arrow === "ArrowLeft" ? -1 : 1)];
}

function listenToGraph() {
  const graph = byId("graph");
  const restingBox = () => boxOf(graph.querySelector(":focus")) ?? drawn.main;
  graph.addEventListener("click", (event) => {
    const box = boxOf(event.target);
    if (box) activate(box);
  });
  graph.addEventListener("keydown", (event) => {
    const box = boxOf(event.target);
    if (!box || !event.key.startsWith("Arrow") || event.altKey || event.metaKey) return;
    event.preventDefault();
    const next = neighbourOf(box, event.key);
    if (next) buttonOf(next).focus();
  });
  graph.addEventListener("focusin", (event) => {
    graph.querySelector("[tabindex='0']")?.setAttribute("tabindex", "-1");
    /** @type {HTMLElement} */ (event.target).tabIndex = 0;
    drawReadout(boxOf(event.target));
  });
  graph.addEventListener("mousemove", (event) => drawReadout(boxOf(event.target) ?? restingBox()));
  graph.addEventListener("mouseleave", () => drawReadout(restingBox()));
  byId("reset").addEventListener("click", async () => {
    await go({ zoom: "" });
    if (drawn.main) buttonOf(drawn.main).focus();
  });
}
