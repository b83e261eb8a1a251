// Draws the state, and starts the page.

async function draw() {
  const wanted = state;
  document.body.setAttribute("aria-busy", "true");
  const opened = await Promise.all([openView(wanted), openOtherSide(wanted)]);
  // The reader may have moved on while the view was unpacked.
  if (state !== wanted) return;
  [view, otherSide] = opened;
  drawControls();
  drawGraph();
  drawTable();
  drawIfChanged(drawDetails, view, chosenKey());
  document.body.setAttribute("aria-busy", "false");
}

/** @param {MouseEvent} event */
async function chooseByName({ target }) {
  const name = target instanceof Element ? target.closest(".name") : null;
  if (!name) return;
  await choose(Number(name.getAttribute("data-key")));
  // A name in the details is gone now, and the focus with it.
  if (!name.isConnected) byId("details").focus({ preventScroll: true });
  byId("details").firstElementChild?.scrollIntoView({ block: "nearest" });
}

async function start() {
  catalogue = await unpack(data.catalogue);
  drawHeading();
  await draw();
  listenToControls();
  listenToScopes();
  listenToGraph();
  listenToTable();
  document.addEventListener("click", chooseByName);
  window.addEventListener("popstate", () => {
    state = stateOfAddress();
    draw();
  });
}

start();
