// Makes elements. Strings always become text nodes, so no name is ever read as markup.
"use strict";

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
  button.title = catalogue.functions[key].fullName;
  return element("td", "function", element("div", "", button, ...marksOf(key)));
}

/** @param {Key} key */
function marksOf(key) {
  const cycle = view.functions.get(key)?.cycle;
  const { place, module } = catalogue.functions[key];
  const where = place || (view.modules.length > 1 ? module : "");
  return [
    ...(cycle ? [" ", element("span", "cycle", `↻${cycle}`)] : []),
    ...(nameOf(key).endsWith(`(${where})`) ? [] : [" ", element("span", "place", where)]),
  ];
}

/**
 * Scrolls a box, but never the page, so that something in it can be seen.
 * @param {HTMLElement} box
 * @param {Element} inner
 */
function bringIntoView(box, inner) {
  const [outer, { top, bottom, height }] = [box.getBoundingClientRect(), inner.getBoundingClientRect()];
  const heading = box.querySelector("thead")?.offsetHeight ?? 0;
  if (top < outer.top + heading || bottom > outer.top + box.clientHeight) {
    box.scrollTop += top - outer.top - (box.clientHeight - height) / 2;
  }
}

/**
 * Makes a list one stop for the Tab key, within which the arrow keys move.
 * @param {HTMLElement} list
 */
function moveByArrows(list) {
  const names = () => [.../** @type {NodeListOf<HTMLElement>} */ (list.querySelectorAll(".name"))];
  list.addEventListener("keydown", (event) => {
    const all = names();
    const at = all.findIndex((name) => name === event.target);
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
 * @param {Element | null} [entry]
 */
function enterAt(list, entry) {
  const names = /** @type {NodeListOf<HTMLElement>} */ (list.querySelectorAll(".name"));
  for (const name of names) name.tabIndex = name === (entry ?? names[0]) ? 0 : -1;
}
