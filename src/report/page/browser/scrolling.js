// Keeps how far everything is scrolled with each step of the history, since the browser cannot restore drawn parts.

const SCROLLING = ["html", "#tracks", "#graph-window", "#table-window", "#details", ".source", ".instructions"];
/** Browsers limit how often the history may change. */
const PAUSE_MILLISECONDS = 150;

let pendingSave = 0;

function saveScrolling() {
  clearTimeout(pendingSave);
  const boxes = SCROLLING.map((selector) => document.querySelector(selector));
  history.replaceState(boxes.map((box) => [box?.scrollLeft ?? 0, box?.scrollTop ?? 0]), "");
}

/** @param {[left: number, top: number][] | null} saved */
function restoreScrolling(saved) {
  saved?.forEach(([left, top], index) => document.querySelector(SCROLLING[index])?.scrollTo(left, top));
}

function listenToScrolling() {
  history.scrollRestoration = "manual";
  const saveSoon = () => {
    clearTimeout(pendingSave);
    pendingSave = setTimeout(saveScrolling, PAUSE_MILLISECONDS);
  };
  document.addEventListener("scroll", saveSoon, { capture: true, passive: true });
  window.addEventListener("beforeunload", saveScrolling);
  window.addEventListener("popstate", () => clearTimeout(pendingSave));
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
    box.scrollTop += top - outer.top - (box.clientHeight + heading - height) / 2;
  }
}
