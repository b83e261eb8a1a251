// Writes the state into the address and reads it back. The address has names where the state has numbers, so that it
// means the same on a newer page of the same program.

/** No name has one. */
const BETWEEN_FRAMES = "\n";
const INLINED_MARK = " (inlined)";

/** @type {Map<string, Key> | undefined} */
let keysByName;

/** @param {string} name */
function keyNamed(name) {
  keysByName ??= new Map(Object.entries(data.functions).reverse().map(([key, it]) => [it.name, Number(key)]));
  return keysByName.get(name);
}

/** @param {Line} line */
function placeOfLine(line) {
  return `${data.files[data.lines.file[line]].path.split("/").at(-1)}:${data.lines.number[line]}`;
}

/**
 * Of two files with one name, the chosen function's own is meant.
 * @param {string} place
 * @param {Key | undefined} key
 */
function lineAt(place, key) {
  const number = Number(place.split(":").at(-1));
  const lines = [...data.lines.number.keys()].filter((line) => data.lines.number[line] === number && placeOfLine(line) === place);
  return lines.find((line) => key !== undefined && data.lines.file[line] === data.lines.file[data.functions[key].line]) ?? lines.at(0);
}

/** @param {State} shown */
function addressOf(shown) {
  const opening = openingState();
  const frameName = (/** @type {string} */ id) => nameOf(parseInt(id)) + (id.endsWith("i") ? INLINED_MARK : "");
  const named = {
    ...shown,
    function: shown.function && nameOf(Number(shown.function)),
    line: shown.line && placeOfLine(Number(shown.line)),
    zoom: shown.zoom && shown.zoom.split(".").map(frameName).join(BETWEEN_FRAMES),
    process: shown.process && data.participants.process[Number(shown.process)],
    thread: shown.thread && data.participants.thread[Number(shown.thread)],
  };
  const unusual = Object.entries(named).filter(([name, value]) => value !== opening[/** @type {keyof State} */ (name)]);
  return `#${new URLSearchParams(unusual)}`;
}

/**
 * What this page does not have is left unchosen.
 * @returns {State}
 */
function stateOfAddress() {
  const opening = openingState();
  const given = [...new URLSearchParams(location.hash.slice(1))].filter(([name]) => Object.hasOwn(opening, name));
  /** @type {State} */
  const asked = { ...opening, ...Object.fromEntries(given) };
  if (!findShape(asked) || !data.metrics.some((metric) => metric.name === asked.metric)) return opening;
  const asText = (/** @type {number | undefined} */ number) => (number === undefined || number === NONE ? "" : String(number));
  const frameId = (/** @type {string} */ name) =>
    name.endsWith(INLINED_MARK) ? `${keyNamed(name.slice(0, -INLINED_MARK.length))}i` : String(keyNamed(name));
  const [key, zoom] = [keyNamed(asked.function), asked.zoom.split(BETWEEN_FRAMES).map(frameId)];
  return {
    ...asked,
    function: asText(key),
    line: key === undefined ? "" : asText(lineAt(asked.line, key)),
    zoom: zoom.some((id) => id.startsWith("undefined")) ? "" : zoom.join("."),
    process: asText(data.participants.process.indexOf(asked.process)),
    thread: asText(data.participants.thread.indexOf(asked.thread)),
  };
}
