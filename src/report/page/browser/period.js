// Chooses a period of the run, by dragging over the tracks or by the keyboard.

/** A shorter drag is a click. */
const DRAG_PIXELS = 4;
/** An arrow key moves by about this part of the run. */
const KEY_STEPS = 20;
const PIXELS_PER_TICK = 90;

/** @returns {Period} */
function wholePeriod() {
  return data.timeline?.period ?? [0, 1];
}

/**
 * The smallest of 1, 2 and 5 times a power of ten that divides the run into at most this many parts.
 * @param {number} parts
 */
function roundStep(parts) {
  const least = (wholePeriod()[1] - wholePeriod()[0]) / parts;
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

/**
 * Seconds as they would be typed.
 * @param {number} seconds
 */
function moment(seconds) {
  return String(Number(seconds.toFixed(6)));
}

/** @param {number} seconds */
function shareOfRun(seconds) {
  const [start, end] = wholePeriod();
  return (seconds - start) / (end - start);
}

function drawTimeline() {
  byId("timeline").hidden = !data.timeline;
  if (!data.timeline) return;
  drawIfChanged(drawAxis, innerWidth);
  const tracksDependOnThread = !isOnThreadTracks(view.metric) || data.threads.length > MAX_TRACKS;
  drawIfChanged(drawTracks, view.metric, state.process, tracksDependOnThread && state.thread);
  markChosenTrack();
  drawPeriod(view.period ?? wholePeriod());
  inputById("whole-run").disabled = String(view.period) === String(openingPeriod());
}

function drawAxis() {
  const [[start, end], step] = [wholePeriod(), roundStep(Math.max(2, innerWidth / PIXELS_PER_TICK - 2))];
  const ticks = [];
  for (let number = Math.ceil(start / step); (number + 0.5) * step < end; number++) {
    const tick = element("span", "", `${moment(number * step)} s`);
    tick.style.left = `${100 * shareOfRun(number * step)}%`;
    ticks.push(tick);
  }
  byId("axis").replaceChildren(...ticks);
}

/** @param {Period} period */
function drawPeriod(period) {
  for (const [index, id] of ["from", "to"].entries()) {
    byId("shades").style.setProperty(`--${id}`, `${100 * shareOfRun(period[index])}%`);
    if (inputById(id).value === moment(period[index])) continue;
    inputById(id).value = moment(period[index]);
    // Typing goes on to replace it, as it would have after the Tab key.
    if (document.activeElement === byId(id)) inputById(id).select();
  }
  showPeriodProblem("");
}

/**
 * An empty period stands for the whole run.
 * @param {number[]} limits In either order.
 * @param {string} [partOf]
 */
function choosePeriod(limits, partOf) {
  const [[start, end], from, to] = [wholePeriod(), Math.min(...limits), Math.max(...limits)];
  const isEmpty = !(Math.min(to, end) - Math.max(from, start) > ROUNDING);
  return go({ from: isEmpty || from <= start ? "" : moment(from), to: isEmpty || to >= end ? "" : moment(to), page: "" }, partOf);
}

/** @param {PointerEvent} event */
function secondsAt({ clientX }) {
  const [[start, end], { left, width }] = [wholePeriod(), byId("axis").getBoundingClientRect()];
  const step = roundStep(width / 2);
  const seconds = start + ((clientX - left) / width) * (end - start);
  return clamp(Math.round(seconds / step) * step, start, end);
}

/** @param {PointerEvent} first */
function dragPeriod(first) {
  const { left, right } = byId("axis").getBoundingClientRect();
  if (first.button !== 0 || first.clientX < left || first.clientX > right) return;
  const [tracks, dragging] = [byId("tracks"), new AbortController()];
  const limitsAt = (/** @type {PointerEvent} */ now) => /** @type {Period} */ ([first, now].map(secondsAt).sort((a, b) => a - b));
  /** @type {(type: "pointermove" | "pointerup" | "pointercancel", handle: (event: PointerEvent) => void) => void} */
  const on = (type, handle) => tracks.addEventListener(type, handle, { signal: dragging.signal });
  tracks.setPointerCapture(first.pointerId);
  on("pointermove", (now) => drawPeriod(limitsAt(now)));
  on("pointerup", (last) => {
    dragging.abort();
    choosePeriod(Math.abs(last.clientX - first.clientX) < DRAG_PIXELS ? [0, 0] : limitsAt(last));
  });
  on("pointercancel", () => {
    dragging.abort();
    drawTimeline();
  });
}

/**
 * An arrow key moves the period, and with Shift it moves the period's end.
 * @param {KeyboardEvent} event
 */
function movePeriod(event) {
  const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!direction || event.altKey || event.metaKey) return;
  event.preventDefault();
  const [[start, end], step] = [wholePeriod(), roundStep(KEY_STEPS)];
  if (inputById("whole-run").disabled) return choosePeriod(direction > 0 ? [start, start + step] : [end - step, end], "period");
  const [from, to] = view.period ?? wholePeriod();
  const move = clamp(direction * step, start - from, end - to);
  if (!event.shiftKey) return choosePeriod([from + move, to + move], "period");
  if (to + direction * step > from + ROUNDING) choosePeriod([from, to + direction * step], "period");
}

/**
 * Seconds, from `2.5`, `2,5 s`, `2500ms` or `1min`.
 * @param {string} text
 */
function secondsIn(text) {
  const [, number, unit] = /^(\d*[.,]?\d+) ?(ms|s|min|)$/.exec(text) ?? [];
  return Number(number?.replace(",", ".")) * ({ ms: 0.001, min: 60 }[unit] ?? 1);
}

/**
 * A start beyond the present end is the first half of a later period, whose end is still to be typed.
 * @param {string} id Of the field that was changed.
 */
function typePeriod(id) {
  const [text, [start, end], [from, to]] = [inputById(id).value.trim(), wholePeriod(), view.period ?? wholePeriod()];
  const seconds = text === "" ? (id === "from" ? start : end) : secondsIn(text);
  if (Number.isNaN(seconds)) return showPeriodProblem(`“${text}” is no time. Type seconds, such as 2.5, or 2500ms.`);
  if (id === "from" && seconds >= end) return showPeriodProblem(`The run ends at ${moment(end)} s.`);
  if (id === "to" && seconds <= from) return showPeriodProblem(`The end must come after the start, which is ${moment(from)} s.`);
  choosePeriod(id === "from" ? [seconds, seconds < to ? to : end] : [from, seconds], "period");
}

/** @param {string} problem */
function showPeriodProblem(problem) {
  byId("period-problem").textContent = problem;
  byId("tracks-hint").hidden = problem !== "";
}

function listenToTimeline() {
  byId("tracks").addEventListener("pointerdown", dragPeriod);
  byId("tracks").addEventListener("keydown", movePeriod);
  moveByArrows(byId("track-list"));
  byId("all-tracks").addEventListener("click", () => {
    byId("all-tracks").setAttribute("aria-expanded", String(byId("tracks").classList.toggle("expanded")));
  });
  for (const id of ["from", "to"]) byId(id).addEventListener("change", () => typePeriod(id));
  byId("whole-run").addEventListener("click", () => {
    choosePeriod(wholePeriod());
    byId("tracks").focus();
  });
}
