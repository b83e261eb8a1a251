// The data, the state and the small helpers that every part of the page uses.
/* exported profile, state, byId, element, percent, timeCell, functionButton */
/* global choose */
"use strict";

/** @type {Profile} */
const profile = JSON.parse(byId("data").textContent ?? "");

const state = {
  chosen: -1,
  /** @type {Set<number> | null} The functions that the search finds. */
  found: null,
};

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Strings become text nodes, so no name is ever read as markup.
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

/** @param {number} samples */
function percent(samples) {
  return `${((100 * samples) / Math.max(profile.total, 1)).toFixed(1)}%`;
}

/** @param {number} samples */
function timeCell(samples) {
  const seconds = element("span", "seconds", `${(samples * profile.secondsPerSample).toFixed(2)} s · `);
  const cell = element("td", "number meter", seconds, percent(samples));
  cell.style.setProperty("--share", percent(samples));
  return cell;
}

/** @param {number} index */
function functionButton(index) {
  const button = element("button", "name", profile.functions[index].name);
  button.addEventListener("click", () => {
    choose(index);
    byId("details").focus({ preventScroll: true });
    byId("details").firstElementChild?.scrollIntoView({ block: "nearest" });
  });
  return button;
}
