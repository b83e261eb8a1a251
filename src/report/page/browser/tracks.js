// The tracks: what each thread was doing over the run, and how large the heap was.

const MAX_COLUMNS = 300;
/** With fewer samples to a column, a track would show only their rounding. */
const SAMPLES_PER_COLUMN = 3;
/** Several processes with more threads than this get a track each. */
const MAX_THREADS_APART = 16;
const MAX_TRACKS = 100;
/** So many can be seen without scrolling, until all are asked for. */
const FIRST_TRACKS = 5;
/** @type {Track[]} From the bottom up. */
const LAYERS = ["running", "ready", "waiting"];

function drawTracks() {
  if (!data.timeline) return;
  const { metric, period } = data.timeline;
  const rate = view.profile.rate ?? 1;
  const columns = clamp(Math.floor(((period[1] - period[0]) * rate) / SAMPLES_PER_COLUMN), 1, MAX_COLUMNS);
  const tracks = [
    ...(isOnThreadTracks(view.metric) ? [] : [metricTrack(period, columns)]),
    ...heapTracks(data.timeline),
    ...participantTracks(data.metrics[metric], period, columns),
  ];
  byId("track-list").replaceChildren(...tracks);
  byId("all-tracks").hidden = tracks.length <= FIRST_TRACKS;
  byId("all-tracks").textContent = `All ${tracks.length} tracks`;
  for (const layer of LAYERS) byId(`${layer}-key`).hidden = !byId("track-list").querySelector(`path.${layer}`);
}

/** @param {Metric} metric */
function isOnThreadTracks(metric) {
  return metric.covers.every((covered) => data.timeline && data.metrics[data.timeline.metric].covers.includes(covered));
}

/**
 * Divides the samples of a metric among the columns of some series.
 * @param {Metric} metric
 * @param {Period} period
 * @param {(row: number) => number[] | undefined} seriesOf
 */
function spreadOverTime(metric, [start, end], seriesOf) {
  const { samples } = view.profile;
  for (const [row, weight] of samples.weight.entries()) {
    const series = metric.covers.includes(samples.metric[row]) && samples.checkpoints[row] === 0 && seriesOf(row);
    if (!series) continue;
    const columnsPerSecond = series.length / (end - start);
    const width = samples.seconds[row] * columnsPerSecond;
    const left = samples.slice[row] * width - start * columnsPerSecond;
    for (let column = Math.max(0, Math.floor(left)); column < Math.min(left + width, series.length); column++) {
      series[column] += (weight * (Math.min(column + 1, left + width) - Math.max(column, left))) / width;
    }
  }
}

/**
 * For a metric that the threads' tracks do not show.
 * @param {Period} period
 * @param {number} columns
 */
function metricTrack(period, columns) {
  const [series, isChosen] = [Array(columns).fill(0), chosenThreads()];
  spreadOverTime(view.metric, period, (row) => (isChosen[view.profile.samples.thread[row]] ? series : undefined));
  const most = Math.max(...series) || 1;
  return trackRow(titleOfMetric(view.metric.name), [["metric", series.map((value) => value / most)]]);
}

/** @param {Timeline} timeline */
function heapTracks({ levels, period: [start, end] }) {
  const processes = [...groups(levels, ([process]) => process)];
  const shown = processes.filter(([process]) => state.process === "" || process === Number(state.process));
  const tracks = shown.map(([process, its]) => {
    const series = Array(MAX_COLUMNS).fill(0);
    const columnAt = (/** @type {number} */ seconds) => clamp((seconds - start) / (end - start), 0, 1) * MAX_COLUMNS;
    for (const [, from, to, bytes] of its) {
      for (let at = Math.floor(columnAt(from)); at < columnAt(to); at++) series[at] = Math.max(series[at], bytes);
    }
    return { process, series, peak: Math.max(...series) };
  });
  const largestFirst = tracks.filter(({ peak }) => peak > 0).sort((a, b) => b.peak - a.peak);
  return largestFirst.slice(0, MAX_THREADS_APART).map(({ process, series, peak }) => {
    const owner = processes.length > 1 ? ` in ${data.participants.process[process]}` : "";
    return trackRow(`Heap, up to ${bytesInWords(peak)}${owner}`, [["heap", series.map((bytes) => bytes / peak)]]);
  });
}

/**
 * @param {Metric} metric
 * @param {Period} period
 * @param {number} columns
 */
function participantTracks(metric, period, columns) {
  const isCrowded = state.process === "" && offered("process").length > 1 && offered("thread").length > MAX_THREADS_APART;
  const unit = isCrowded ? "process" : "thread";
  const [all, sums] = [offered(unit), sumsByParticipant({ ...view, period: null }, unit)];
  const claim = (/** @type {number} */ number) => (String(number) === state[unit] ? Infinity : sums[number]);
  const shown = [...all].sort((a, b) => claim(b) - claim(a)).slice(0, MAX_TRACKS).sort((a, b) => a - b);
  const layersOf = new Map(shown.map((number) => [number, LAYERS.map(() => Array(columns).fill(0))]));
  const { samples, activities, rate } = view.profile;
  spreadOverTime(metric, period, (row) => {
    const layers = layersOf.get(data.threads[samples.thread[row]][unit]);
    return layers?.[LAYERS.indexOf(activities[samples.activity[row]].track)];
  });

  // Only a metric of time says how much fills a column.
  const fullest = () => [...layersOf.values()].flat(2).reduce((a, b) => Math.max(a, b), ROUNDING);
  const full = metric.unit === "seconds" ? ((period[1] - period[0]) * (rate ?? 1)) / columns : fullest();
  const rows = [...layersOf].map(([number, layers]) => {
    const heights = layers[0].map((_, column) => Math.max(full, sum(layers, (layer) => layer[column])));
    const label = data.participants[unit][number];
    const toggle = () => go({ thread: "", [unit]: state[unit] === String(number) ? "" : String(number) });
    const button = Object.assign(actionButton("link", "", toggle), { title: label, value: String(number) });
    button.append(...labelParts(label));
    button.dataset.unit = unit;
    const shares = layers.map((layer) => layer.map((value, column) => value / heights[column]));
    return trackRow(all.length > 1 ? button : label, LAYERS.map((name, index) => [name, shares[index]]));
  });
  const rest = `The ${(all.length - shown.length).toLocaleString("en")} others are in the list above.`;
  return all.length > shown.length ? [...rows, element("li", "aside", rest)] : rows;
}

/**
 * A label that is too long loses the end of its name, and keeps the number that tells it from its namesakes.
 * @param {string} label
 */
function labelParts(label) {
  const [, name, number] = /^(.*?)( \(\w+\)[^()]*)?$/.exec(label) ?? [];
  return [element("span", "shrinks", name), element("span", "", number ?? "")];
}

/**
 * @param {Node | string} label
 * @param {[className: string, heights: number[]][]} layers They are stacked, to a height of at most 1.
 */
function trackRow(label, layers) {
  const floors = layers[0][1].map(() => 0);
  const chart = svgElement("svg", { viewBox: `0 0 ${floors.length} 1`, preserveAspectRatio: "none", "aria-hidden": "true" });
  for (const [className, heights] of layers) {
    let outline = "";
    for (const [column, height] of heights.entries()) {
      if (height > 0.01) outline += `M${column} ${(1 - floors[column]).toFixed(2)}h1v-${height.toFixed(2)}h-1z`;
      floors[column] += height;
    }
    if (outline) chart.append(svgElement("path", { class: className, d: outline }));
  }
  const name = element("span", "label", label);
  name.title = name.textContent;
  return element("li", "track", name, chart);
}

function markChosenTrack() {
  const chosen = data.threads.find(({ thread }) => String(thread) === state.thread);
  for (const button of byId("track-list").querySelectorAll("button")) {
    button.setAttribute("aria-pressed", String(Number(button.value) === chosen?.[/** @type {Unit} */ (button.dataset.unit)]));
  }
  enterAt(byId("track-list"), byId("track-list").querySelector("[aria-pressed=true]"));
}
