// The graph: a button for each frame, and a line with the figures of the one that is pointed at.

const CHARACTER_PIXELS = 7;
const GRAPH_HINTS = {
  calls: "Callers are above their callees. Click a frame or press Enter to zoom; arrow keys move, and Escape resets.",
  inverted:
    "The first row is each function's self time, and its callers are beneath it. " +
    "Click a frame or press Enter to zoom; arrow keys move, and Escape resets.",
  around:
    "The chosen function's callers are above it, and its callees beneath. " +
    "Click a frame or press Enter to go to its function; arrow keys move.",
};

/** @type {ReturnType<typeof layOut>} What is on the screen. The buttons are in the order of the boxes. */
let drawn = { boxes: [] };

function drawGraph() {
  const [pixels, centre] = [byId("graph").clientWidth, state.graph === "around" ? chosenKey() : null];
  drawIfChanged(drawFrames, view, state.graph, state.zoom, centre, pixels);
  drawIfChanged(markFound, drawn, state.search, state.module);
  drawIfChanged(markChosenFrames, drawn, chosenKey());
}

function drawFrames() {
  const graph = byId("graph");
  const [pixels, hadFocus] = [graph.clientWidth, graph.contains(document.activeElement)];
  drawn = layOut(pixels);
  const buttons = document.createDocumentFragment();
  drawn.boxes.forEach((box, index) => buttons.append(frameButton(box, index, pixels)));
  for (const box of drawn.boxes) buttons.append(...slivers(box, pixels));
  graph.replaceChildren(buttons);
  graph.style.setProperty("--rows", String((drawn.boxes.at(-1)?.row ?? 0) + 2));
  byId("graph-window").style.setProperty("--depth", String(view.depth + 1));
  byId("graph-window").scrollTop = 0;
  if (drawn.main) {
    buttonOf(drawn.main).tabIndex = 0;
    buttonOf(drawn.main).classList.toggle("centre", state.graph === "around");
    if (hadFocus) buttonOf(drawn.main).focus({ preventScroll: true });
  } else {
    const noTime = state.time === "waiting" ? "Nothing waited" : "There are no samples";
    const reason = view.total === 0 ? noTime : "The chosen function is on no stack";
    graph.append(element("p", "empty", `${reason}, so there is nothing to draw.`));
  }
  drawReadout(drawn.main);
  byId("reset").hidden = state.graph === "around";
  inputById("reset").disabled = !drawn.main?.frame.parent;
  byId("graph-hint").textContent = `${GRAPH_HINTS[state.graph] ?? GRAPH_HINTS.calls} ${view.caveat}`;
  byId("library-key").hidden = !graph.querySelector(".library");
  byId("uncertain-key").hidden = !drawn.boxes.some((box) => isWide(box.frame.time));
}

/** @param {Box} box */
function buttonOf(box) {
  return /** @type {HTMLElement} */ (byId("graph").children[drawn.boxes.indexOf(box)]);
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
  const { frame, row, left, width, kind } = box;
  const classes = `frame ${colourOf(frame)} ${kind} ${isWide(frame.time) ? "uncertain" : ""}`;
  const button = element("button", classes, caption(box, (width * pixels) / CHARACTER_PIXELS));
  button.value = String(index);
  button.tabIndex = -1;
  button.setAttribute("aria-label", `${titleOf(box)}: ${shareOf(frame.time)}`);
  button.style.cssText = `--row:${row};--shade:${(frame.key * 7) % 22};left:${100 * left}%;width:${100 * width}%`;
  return button;
}

/**
 * Marks the frames next to a box that are too thin to draw, lest the gap be taken for its own time.
 * @param {Box} box
 * @param {number} pixels
 */
function slivers({ thin }, pixels) {
  if (!thin || thin.width * pixels < MIN_PIXELS) return [];
  const mark = element("div", "slivers");
  mark.title = "Frames that are too thin to draw";
  mark.style.cssText = `--row:${thin.row};left:${100 * thin.left}%;width:${100 * thin.width}%`;
  return [mark];
}

/** @param {Frame} frame */
function colourOf(frame) {
  if (frame.key === ROOT) return "root";
  const ofProfile = catalogue.functions[frame.key].isInLibrary ? "library" : "called";
  const colour = catalogue.comparison ? colourOfChange(frame) : ofProfile;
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
  const buttons = byId("graph").children;
  drawn.boxes.forEach(({ frame }, index) => buttons[index].classList.toggle("dim", isFiltered() && !isFound(frame.key)));
}

function markChosenFrames() {
  const [buttons, key] = [byId("graph").children, chosenKey()];
  drawn.boxes.forEach(({ frame }, index) => buttons[index].classList.toggle("chosen", frame.key === key));
  const chosen = drawn.boxes.filter((box) => box.frame.key === key && box.kind !== "outer");
  const widest = state.graph === "around" ? drawn.main : chosen.sort((a, b) => b.width - a.width)[0];
  if (widest && (state.function !== "" || state.graph === "around")) bringIntoView(byId("graph-window"), buttonOf(widest));
}

/** @param {Box | undefined} box */
function drawReadout(box) {
  if (!box) return byId("readout").replaceChildren();
  const { time, own } = box.frame;
  const facts = [described(time)];
  if (isWide(time)) facts.push(`drawn as ${percent(time.samples)}`);
  else if (own) facts.push(`self ${isEstimate(time) ? "~" : ""}${percent(own)}`);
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
    if (event.key === "Escape") go({ zoom: "" });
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
  window.addEventListener("resize", drawGraph);
}
