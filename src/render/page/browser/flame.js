// The flame graph, with callers above their callees.
/* exported drawFlame, zoomTo, samplesFound, flameRoot */
/* global profile, state, byId, element, percent, choose */

const ROW_PIXELS = 19;
const MIN_PIXELS = 1.5;
const CHARACTER_PIXELS = 7;

/** @type {FlameFrame} */
const flameRoot = { parent: null, children: [], fn: -1, samples: profile.total, isInlined: false };
let zoomed = flameRoot;
let flamePixels = 1;
/** @type {FlameFrame[]} */
const flameFrames = [];
for (const [parentIndex, fn, samples, isInlined] of profile.frames) {
  const parent = parentIndex === null ? flameRoot : flameFrames[parentIndex];
  flameFrames.push({ parent, children: [], fn, samples, isInlined });
  parent.children.push(flameFrames[flameFrames.length - 1]);
}
[flameRoot, ...flameFrames].forEach((frame) => frame.children.sort((a, b) => b.samples - a.samples));

/** @param {FlameFrame} frame */
function zoomTo(frame) {
  zoomed = frame;
  /** @type {HTMLButtonElement} */ (byId("reset")).disabled = frame === flameRoot;
  drawFlame();
}

/** The samples beneath the functions that the search finds, each counted once. */
function samplesFound() {
  let sum = 0;
  const pending = [flameRoot];
  for (let frame; (frame = pending.pop()); ) {
    if (state.found?.has(frame.fn)) sum += frame.samples;
    else frame.children.forEach((child) => pending.push(child));
  }
  return sum;
}

function drawFlame() {
  const flame = byId("flame");
  flamePixels = Math.max(flame.clientWidth, 1);
  const samplesPerPixel = zoomed.samples / flamePixels;
  const drawn = document.createDocumentFragment();
  flameFrames.forEach((frame) => delete frame.button);
  const ancestors = [];
  for (let frame = zoomed.parent; frame; frame = frame.parent) ancestors.unshift(frame);
  ancestors.forEach((frame, depth) => drawn.appendChild(frameButton(frame, depth, 0, zoomed.samples)).classList.add("above"));

  let deepest = 0;
  /** @type {[FlameFrame, number, number][]} */
  const pending = [[zoomed, ancestors.length, 0]];
  for (let next; (next = pending.pop()); ) {
    const [frame, depth, start] = next;
    drawn.append(frameButton(frame, depth, start, frame.samples));
    deepest = Math.max(deepest, depth);
    let childStart = start;
    for (const child of frame.children.filter((child) => child.samples >= MIN_PIXELS * samplesPerPixel)) {
      pending.push([child, depth + 1, childStart]);
      childStart += child.samples;
    }
  }
  flame.style.height = `${(deepest + 1) * ROW_PIXELS}px`;
  flame.replaceChildren(drawn);
}

/**
 * @param {FlameFrame} frame
 * @param {number} depth
 * @param {number} start
 * @param {number} width
 */
function frameButton(frame, depth, start, width) {
  const name = frame.fn < 0 ? "all" : profile.functions[frame.fn].name;
  const whole = Math.max(zoomed.samples, 1);
  const caption = fitted(name, ((width || whole) / whole) * flamePixels);
  const button = element("button", `frame ${frame.isInlined ? "inlined" : "called"}`, caption);
  button.ariaLabel = button.title = `${name}${frame.isInlined ? " (inlined)" : ""}: ${percent(frame.samples)}`;
  button.tabIndex = frame === zoomed ? 0 : -1;
  button.classList.toggle("match", state.found?.has(frame.fn) === true);
  button.classList.toggle("chosen", frame.fn === state.chosen);
  button.style.cssText = `top:${depth * ROW_PIXELS}px;left:${(100 * start) / whole}%;width:${(100 * (width || whole)) / whole}%`;
  button.style.setProperty("--shade", String((frame.fn * 7 + 7) % 26));
  button.addEventListener("click", () => {
    if (frame.fn >= 0) choose(frame.fn);
    zoomTo(frame);
    frame.button?.focus();
  });
  button.addEventListener("keydown", (event) => moveFocus(frame, event));
  return (frame.button = button);
}

/**
 * A name that is too long loses its scopes first, since its end says most.
 * @param {string} name
 * @param {number} pixels
 */
function fitted(name, pixels) {
  const room = pixels / CHARACTER_PIXELS;
  const parts = name.split("::");
  while (parts.length > 1 && parts.join("::").length > room) parts.shift();
  return room < 4 ? "" : parts.join("::");
}

/**
 * @param {FlameFrame} frame
 * @param {KeyboardEvent} event
 */
function moveFocus(frame, event) {
  const siblings = frame.parent?.children ?? [];
  /** @type {Record<string, FlameFrame | null | undefined>} */
  const targets = {
    ArrowUp: frame.parent,
    ArrowDown: frame.children.find((child) => child.button),
    ArrowLeft: siblings[siblings.indexOf(frame) - 1],
    ArrowRight: siblings[siblings.indexOf(frame) + 1],
  };
  if (event.key in targets) {
    event.preventDefault();
    targets[event.key]?.button?.focus();
  } else if (event.key === "Escape") {
    zoomTo(flameRoot);
    flameRoot.button?.focus();
  }
}
