// Where the frames of the graph go.

const MIN_PIXELS = 3;
/** Deeper frames are cut, and shown by zooming. */
const MAX_ROWS = 200;
/** How many callers stay above a frame that is zoomed into, besides the root. */
const OUTER_ROWS = 3;
/** Zooming to show a function makes it at least this share of the graph. */
const READABLE = 0.08;

/** @param {View} side */
function graphRoot(side) {
  return state.graph === "inverted" ? invertedRoot(side) : callFrame(side);
}

/** @param {Frame} frame */
function zoomOf(frame) {
  return pathTo(frame).slice(1).map((it) => it.id).join(".");
}

/**
 * A frame across the whole width, and all that can be seen beneath it.
 * @param {Frame} top
 * @param {number} pixels
 */
function boxesFrom(top, pixels) {
  /** @type {Box[]} */
  const boxes = [{ frame: top, row: 0, left: 0, width: 1, kind: "" }];
  // The list grows while it is read, so a row is complete before the next one starts.
  for (const box of boxes) {
    if (box.kind === "cut") continue;
    const row = box.row + 1;
    let left = box.left;
    for (const frame of box.frame.children()) {
      const width = frame.time.samples / top.time.samples;
      if (width * pixels < MIN_PIXELS) (box.thin ??= { row, left, width: 0 }).width += width;
      else boxes.push({ frame, row, left, width, kind: row === MAX_ROWS ? "cut" : "" });
      left += width;
    }
  }
  return boxes;
}

/**
 * @param {Box[]} boxes
 * @param {(row: number) => number} newRow
 */
function moveRows(boxes, newRow) {
  for (const box of boxes) {
    box.row = newRow(box.row);
    if (box.thin) box.thin.row = newRow(box.thin.row);
  }
}

/**
 * The boxes that the state asks for, and the one that the others are measured against.
 * @param {number} pixels
 * @returns {{ boxes: Box[], main?: Box }}
 */
function layOut(pixels) {
  if (view.total === 0) return { boxes: [] };
  if (state.graph === "around") return layOutAround(pixels);
  const zoomed = frameAt(graphRoot(view), state.zoom.split("."));
  const path = pathTo(zoomed).slice(0, -1);
  const shown = path.filter((_, depth) => depth === 0 || depth >= path.length - OUTER_ROWS);
  const beneath = boxesFrom(zoomed, pixels);
  moveRows(beneath, (row) => row + shown.length);
  /** @type {Box[]} */
  const outer = shown.map((frame, row) => ({ frame, row, left: 0, width: 1, kind: "outer" }));
  return { boxes: [...outer, ...beneath], main: beneath[0] };
}

/**
 * Callers grow upwards from the chosen function, and callees downwards.
 * @param {number} pixels
 */
function layOutAround(pixels) {
  const around = framesAround(view, chosenKey() ?? ROOT);
  if (!around) return { boxes: [] };
  const [callers, callees] = [boxesFrom(around.callers, pixels), boxesFrom(around.callees, pixels)];
  const middle = callers[callers.length - 1].row;
  moveRows(callers, (row) => middle - row);
  moveRows(callees, (row) => middle + row);
  return { boxes: [...callers.slice(1), ...callees], main: callees[0] };
}

/**
 * The present zoom if a function can be read in it, and otherwise the widest zoom in which it can.
 * @param {Key} key
 */
function zoomThatShows(key) {
  if (state.graph === "around") return "";
  const isReadable = (/** @type {Box} */ box) => box.frame.key === key && box.kind === "" && box.width >= READABLE;
  const ids = idsLeadingTo(view, key, state.graph === "inverted");
  if (ids.length === 0 || drawn.boxes.some(isReadable)) return state.zoom;
  const target = frameAt(graphRoot(view), ids);
  const near = pathTo(target).slice(-MAX_ROWS);
  return zoomOf(near.find((frame) => target.time.samples >= READABLE * frame.time.samples) ?? target);
}
