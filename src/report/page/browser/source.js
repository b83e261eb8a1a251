// The chosen function's lines, with their times and calls.

/** @param {Source} source */
function sourceWindow(source) {
  const titles = ["Self", "Inlined", ...(hasCalledTime(source) ? ["Called"] : []), "Calls", "Line"];
  const headings = titles.map((title) => element("th", "number", title));
  const head = element("thead", "", element("tr", "", ...headings, element("th", "", `Times are in ${unitInWords()}`)));
  const box = element("div", "window source", element("table", "", head, element("tbody", "", ...sourceRows(source))));
  box.tabIndex = 0;
  box.setAttribute("role", "group");
  box.setAttribute("aria-label", "Source");
  return box;
}

/** @param {Source} source */
function hasCalledTime({ lines, rest }) {
  return lines.some(([, , [, , called]]) => called > 0) || rest.some(([[, , called]]) => called > 0);
}

/** @param {Source} source */
function sourceRows(source) {
  const { lines, rest } = source;
  const totalOf = (/** @type {LineTimes} */ [own, inlined, called]) => own + inlined + called;
  const hottest = Math.max(...lines.map(([, , times]) => totalOf(times)));
  const timeColumns = hasCalledTime(source) ? 3 : 2;
  /** @type {(text: Node | string, line?: string, times?: LineTimes, calls?: string) => HTMLElement} */
  const row = (text, line = "", times = [0, 0, 0], calls = "") => {
    const costs = times.slice(0, timeColumns).map((samples) => lineTimeCell(samples, hottest));
    const others = [element("td", "number", calls), element("td", "number line", line), element("td", "text", text)];
    return element("tr", "", ...costs, ...others);
  };
  const remark = (/** @type {string} */ text) => element("i", "line", text);

  const rows = rest.map(([times, reason]) => row(remark(reason), "", times));
  const hasSeveralFiles = lines.some(([file]) => file !== lines[0][0]);
  for (const [index, [file, line, times, calls]] of lines.entries()) {
    const [previousFile, previousLine] = lines[index - 1] ?? [];
    const { path, lines: texts } = catalogue.files[file];
    const hasText = line in texts;
    if (hasSeveralFiles && file !== previousFile) rows.push(row(remark(path)));
    else if (hasText && index > 0 && previousLine + 1 < line) rows.push(row("", "⋮"));
    const made = row(hasText ? texts[line] : remark(`not found: ${path.split("/").at(-1)}`), String(line), times, calls);
    made.classList.toggle("hottest", hottest > 0 && totalOf(times) === hottest);
    rows.push(made);
  }
  return rows;
}

/**
 * @param {number} samples
 * @param {number} hottest
 */
function lineTimeCell(samples, hottest) {
  // Many lines have a single sample, and those must not all read as nothing.
  const digits = (view.rate ?? 1) * view.runs > 100 ? 3 : 2;
  return meterCell(samples / (hottest || 1), samples > 0 ? seconds(samples, digits) : "");
}

function unitInWords() {
  return view.rate === null ? "samples" : "seconds";
}

/** @param {HTMLElement} details */
function showHottestLine(details) {
  const [box, line] = [details.querySelector(".source"), details.querySelector(".hottest")];
  if (box instanceof HTMLElement && line) bringIntoView(box, line);
}
