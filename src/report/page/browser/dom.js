// Makes elements. Strings always become text nodes, so no name is ever read as markup.

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id */
function inputById(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 */
function svgElement(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

/**
 * @template {HTMLElement} T
 * @param {T} made
 * @param {string} role
 * @param {string} label
 */
function labelled(made, role, label) {
  made.setAttribute("role", role);
  made.setAttribute("aria-label", label);
  return made;
}

/**
 * @param {string} className
 * @param {string} text
 * @param {() => void} act
 */
function actionButton(className, text, act) {
  const button = element("button", className, text);
  button.addEventListener("click", act);
  return button;
}

/** @param {string} text */
function aside(text) {
  return element("p", "aside", ...withCode(text));
}

/**
 * Sets what stands between backticks as code.
 * @param {string} text
 */
function withCode(text) {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 === 1 ? element("code", "", part) : part));
}

/**
 * A cell with a bar beneath its figure.
 * @param {number} share From 0 to 1.
 * @param {(Node | string)[]} children
 */
function meterCell(share, ...children) {
  const cell = element("td", "number meter", ...children);
  cell.style.setProperty("--share", `${100 * share}%`);
  return cell;
}

/** @param {Time} time */
function timeCell(time) {
  const parts = [element("span", "amount", amountOf(time)), " ", element("span", "share", shareOf(time))];
  return meterCell(percentOf(isWide(time) ? time.low : time.samples) / 100, ...parts);
}

/**
 * A function's name, which chooses it, with its mark and its place.
 * @param {Key} key
 */
function nameCell(key) {
  const button = element("button", "name", Object.assign(element("bdi", "", nameOf(key)), { dir: "ltr" }));
  button.dataset.key = String(key);
  button.title = data.functions[key].fullName;
  return element("td", "function", element("div", "", button, ...marksOf(key)));
}

/** @param {Key} key */
function marksOf(key) {
  const cycle = view.profile.cycles[key];
  const { place, module } = data.functions[key];
  const where = place || (module === data.title ? "" : module);
  return [
    ...(cycle ? [" ", element("span", "cycle", `↻${cycle}`)] : []),
    ...(nameOf(key).endsWith(`(${where})`) ? [] : [" ", element("span", "place", where)]),
  ];
}

/**
 * Makes a list one stop for the Tab key, within which the arrow keys move.
 * @param {HTMLElement} list
 */
function moveByArrows(list) {
  list.addEventListener("keydown", (event) => {
    const all = [...list.querySelectorAll("button")];
    const at = all.findIndex((button) => button === event.target);
    const next = { ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: all.length - 1 }[event.key];
    if (at < 0 || next === undefined) return;
    event.preventDefault();
    if (all[next]) {
      [all[at].tabIndex, all[next].tabIndex] = [-1, 0];
      all[next].focus();
    }
  });
}

/**
 * Chooses where the Tab key enters a list.
 * @param {HTMLElement} list
 * @param {Element | null} [first]
 */
function enterAt(list, first) {
  const buttons = list.querySelectorAll("button");
  for (const button of buttons) button.tabIndex = button === (first ?? buttons[0]) ? 0 : -1;
}
