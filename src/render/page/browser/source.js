// The chosen function's lines, with their times and calls.

/** @param {Source} source */
function sourceWindow({ lines, rest }) {
  const hottest = lines.reduce((most, [, , own, inlined]) => Math.max(most, own + inlined), 0);
  const cost = (/** @type {number} */ samples) => meterCell(samples / (hottest || 1), samples > 0 ? seconds(samples) : "");
  /** @type {(own: number, inlined: number, calls: string, line: string, text: Node | string) => HTMLElement} */
  const row = (own, inlined, calls, line, text) => {
    const figures = [cost(own), cost(inlined), element("td", "number", calls), element("td", "number line", line)];
    return element("tr", "", ...figures, element("td", "text", text));
  };
  const remark = (/** @type {string} */ text) => element("i", "line", text);

  const body = element("tbody", "", ...rest.map(([own, inlined, reason]) => row(own, inlined, "", "", remark(reason))));
  const hasSeveralFiles = lines.some(([file]) => file !== lines[0][0]);
  lines.forEach(([file, line, own, inlined, calls], index) => {
    const [previousFile, previousLine] = lines[index - 1] ?? [];
    const { path, lines: texts } = catalogue.files[file];
    const hasText = line in texts;
    if (hasSeveralFiles && file !== previousFile) body.append(row(0, 0, "", "", remark(path)));
    else if (hasText && index > 0 && previousLine + 1 < line) body.append(row(0, 0, "", "⋮", ""));
    const text = hasText ? texts[line] : remark(`not found: ${path.split("/").at(-1)}`);
    const made = body.appendChild(row(own, inlined, calls, String(line), text));
    made.classList.toggle("hottest", hottest > 0 && own + inlined === hottest);
  });

  const titles = ["Self", "Inlined", "Calls", "Line"].map((title) => element("th", "number", title));
  const head = element("thead", "", element("tr", "", ...titles, element("th", "", `Times are in ${unitInWords()}`)));
  const box = element("div", "window source", element("table", "", head, body));
  box.tabIndex = 0;
  box.setAttribute("role", "group");
  box.setAttribute("aria-label", "Source");
  return box;
}

function unitInWords() {
  return view.rate === null ? "samples" : "seconds";
}

/** @param {HTMLElement} details */
function showHottestLine(details) {
  const [box, line] = [details.querySelector(".source"), details.querySelector(".hottest")];
  if (box instanceof HTMLElement && line) bringIntoView(box, line);
}
