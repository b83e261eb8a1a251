// The heading, the notes, and the controls that choose what is shown.

function drawHeading() {
  document.title = `${data.title} · gmonr`;
  byId("title").textContent = data.title;
  for (const { message, hint } of data.notes) {
    byId("notes").append(element("li", "", ...withCode(message), " ", element("span", "aside", ...withCode(hint))));
  }
  if (!catalogue.comparison) return;
  const { outcome, method } = catalogue.comparison;
  const sentences = outcome.map((sentence) => element("p", "", ...withCode(sentence)));
  byId("summary").append(...sentences, element("p", "aside", ...withCode(method)));
  document.body.classList.add("comparison");
}

function drawControls() {
  byId("headline").textContent = view.headline;
  for (const input of document.querySelectorAll("input")) {
    if (input.type === "radio") input.checked = input.value === state[/** @type {keyof State} */ (input.name)];
  }
  inputById("system").checked = state.system === "folded";
  inputById("search").value = state.search;
  for (const choice of /** @type {const} */ (["time", "system", "side"])) {
    byId(`${choice}-choice`).hidden = data.views.every((it) => it[choice] === OPENING[choice]);
  }
  drawIfChanged(drawScopes, view);
  drawIfChanged(drawModules, view, state.module);
  drawIfChanged(drawMatches, view, state.search, state.module);
}

function drawMatches() {
  if (!isFiltered()) return byId("matches").replaceChildren();
  const found = new Set(allKeys().filter(isFound));
  const own = sum([...found], (key) => view.functions.get(key)?.own ?? 0);
  const facts = [`${found.size.toLocaleString("en")} found`, `${percent(own)} self`];
  if (view.isMeasured) {
    const inclusive = sum(outermost((key) => found.has(key)), (branch) => branch.time.samples);
    facts.push(`${percent(inclusive)} inclusive`);
  }
  byId("matches").textContent = facts.join(", ");
}

function listenToControls() {
  const [search, system] = [inputById("search"), inputById("system")];
  // One step of the history holds a whole search, and not each of its letters.
  search.addEventListener("input", () => {
    go({ search: search.value, page: "0" }, state.search && search.value ? "replaceState" : "pushState");
  });
  search.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && listed.keys.length > 0) choose(listed.keys[0]);
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === search) return;
    event.preventDefault();
    search.select();
    search.focus();
  });
  for (const input of document.querySelectorAll("input")) {
    if (input.type !== "radio") continue;
    // A zoom names a path, which means something else in another kind of graph.
    input.addEventListener("change", () => go({ [input.name]: input.value, ...(input.name === "graph" && { zoom: "" }) }));
  }
  system.addEventListener("change", () => go({ system: system.checked ? "folded" : "shown" }));
}
