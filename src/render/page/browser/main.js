// Ties the parts together and draws the page.
/* exported choose */
/* global profile, state, byId, element, percent, drawDetails */
/* global drawFlame, zoomTo, samplesFound, flameRoot, drawTable, markChosenRow, sortedFunctions */

const search = /** @type {HTMLInputElement} */ (byId("search"));

/** @param {number} index */
function choose(index) {
  state.chosen = index;
  markChosenRow();
  drawDetails();
  drawFlame();
}

search.addEventListener("input", () => {
  const wanted = search.value.trim().toLowerCase();
  const found = [...profile.functions.keys()].filter((index) => profile.functions[index].name.toLowerCase().includes(wanted));
  state.found = wanted ? new Set(found) : null;
  byId("matches").textContent = wanted ? `${found.length} found, ${percent(samplesFound())} of the time` : "";
  drawTable();
  drawFlame();
});

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});
byId("reset").addEventListener("click", () => zoomTo(flameRoot));
window.addEventListener("resize", drawFlame);

document.title = `${profile.title} · gmonr`;
byId("title").textContent = profile.title;
byId("headline").textContent = profile.headline;
byId("caveat").textContent = profile.caveat;
byId("notes").append(...profile.notes.map((note) => element("li", "", `${note.message} `, element("span", "aside", note.hint))));
drawTable();
if (profile.functions.length > 0) choose(sortedFunctions()[0]);
