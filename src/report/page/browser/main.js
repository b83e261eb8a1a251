// Draws the state, and starts the page.

async function draw() {
  const wanted = state;
  document.body.setAttribute("aria-busy", "true");
  const otherShape = { ...wanted, side: /** @type {Shape["side"]} */ (wanted.side === "old" ? "new" : "old") };
  const [profile, other] = await Promise.all([openProfile(wanted), findShape(otherShape) && openProfile(otherShape)]);
  if (wanted.instructions === "shown") await openBodies();
  // The reader may have moved on while the data was unpacked.
  if (state !== wanted) return;
  [view, otherSide] = [chosenViewOf(profile), other ? chosenViewOf(other) : null];
  drawIfChanged(drawHeading, view);
  drawControls();
  drawTimeline();
  drawGraph();
  drawTable();
  drawDetails();
  scrollToChoices();
  document.body.setAttribute("aria-busy", "false");
}

/** Scrolling needs the layout, so it waits until every part is drawn. */
function scrollToChoices() {
  drawIfChanged(showChosenFrame, view, state.graph, state.zoom, chosenKey());
  drawIfChanged(showChosenRow, listed, pageNumber(), chosenKey(), state.page);
  drawIfChanged(showChosenLine, listing, state.line);
}

async function drawAddress() {
  const scrolling = history.state;
  [state, gesture] = [stateOfAddress(), ""];
  await draw();
  restoreScrolling(scrolling);
}

/** @param {MouseEvent} event */
async function chooseByName({ target }) {
  const name = target instanceof Element ? target.closest(".name") : null;
  if (!name) return;
  await choose(Number(name.getAttribute("data-key")));
  showDetails();
}

/**
 * The first click of two may put something else beneath the pointer.
 * @param {MouseEvent} event
 */
function ignoreSecondClick(event) {
  if (event.detail > 1 && event.target instanceof Element && event.target.closest(".frame, .name")) event.stopPropagation();
}

/**
 * Escape resets the zoom, and then the period.
 * @param {KeyboardEvent} event
 */
function undoNarrowing(event) {
  if (event.key !== "Escape" || event.defaultPrevented) return;
  go(drawn.main?.frame.parent ? { zoom: "" } : { zoom: "", from: "", to: "" });
}

async function start() {
  data = await unpack(byId("data").textContent);
  drawTitle();
  drawMetrics();
  listenToScrolling();
  await drawAddress();
  listenToControls();
  listenToSearch();
  listenToTimeline();
  listenToGraph();
  listenToTable();
  document.addEventListener("click", ignoreSecondClick, { capture: true });
  document.addEventListener("click", chooseByName);
  document.addEventListener("keydown", undoNarrowing);
  window.addEventListener("resize", draw);
  window.addEventListener("popstate", drawAddress);
}

start();
