// Finds functions by the search, the module and the verdict.

function isFiltered() {
  return state.search.trim() !== "" || state.module !== "" || state.verdict !== "";
}

/** What the filters depend on. */
function filters() {
  return [state.search, state.module, state.verdict].join("\n");
}

/**
 * Whether the choices of module and verdict let a function through.
 * @param {Key} key
 */
function isInTheLists(key) {
  return (state.module === "" || data.functions[key].module === state.module) && hasChosenVerdict(key);
}

/** @param {Key} key */
function isFound(key) {
  if (key === ROOT || !isInTheLists(key)) return false;
  const wanted = state.search.trim().toLowerCase();
  if (wanted === "") return true;
  const { name, fullName, place, path } = data.functions[key];
  // Every file of a project has the same folders, so they count only if the search has one.
  const texts = [name, fullName, wanted.includes("/") ? path : place, view.profile.changes.get(key)?.verdict ?? ""];
  return texts.some((text) => text.toLowerCase().includes(wanted)) || isLabelOf(wanted, key);
}

/**
 * A name is lengthened only where a namesake is in view, so the terminal may show `tally<std::map> (a.cpp:3)` for what is
 * `tally` here.
 * @param {string} label In lower case.
 * @param {Key} key
 */
function isLabelOf(label, key) {
  const { name, fullName, path, module } = data.functions[key];
  const wordsOf = (/** @type {string} */ text) => text.replace(/ #\d+$/, "").split(/[<>(), ]+/).filter(Boolean);
  const [first, ...details] = wordsOf(label);
  if (details.length === 0 || first !== wordsOf(name.toLowerCase())[0]) return false;
  const known = `${fullName} ${path} ${module}`.toLowerCase().replaceAll("__cxx11::", "");
  return details.every((detail) => known.includes(detail));
}

/**
 * The function that was most likely meant: the one with that very name, before the hottest that contains it.
 * @param {Key[]} keys
 */
function bestMatch(keys) {
  const typed = state.search.trim();
  const wanted = typed.toLowerCase();
  /** @type {((described: Described) => boolean)[]} */
  const tests = [
    ({ name, fullName }) => name === typed || fullName === typed,
    ({ name }) => name.toLowerCase() === wanted,
    // Without its scopes, and without what tells it from its namesakes.
    ({ name }) => `::${name.toLowerCase().replace(/(<| \(| #).*/, "")}`.endsWith(`::${wanted}`),
    ({ name }) => name.toLowerCase().includes(wanted),
  ];
  for (const test of tests) {
    const found = keys.find((key) => test(data.functions[key]));
    if (found !== undefined) return found;
  }
  return keys.at(0);
}

function drawMatches() {
  document.body.classList.toggle("searching", state.search.trim() !== "");
  if (!isFiltered()) return byId("matches").replaceChildren();
  const found = new Set(allKeys().filter(isFound));
  const own = sum([...found], (key) => view.functions.get(key)?.own ?? 0);
  const facts = [`${found.size.toLocaleString("en")} found`, `${percent(own)} self`];
  if (view.isMeasured) {
    const inclusive = sum(outermost(view, (key) => found.has(key)), (branch) => view.inclusive[branch.index]);
    facts.push(`${percent(inclusive)} inclusive`);
  }
  byId("matches").textContent = facts.join(", ");
}

async function chooseBestMatch() {
  const key = bestMatch(listed.keys);
  if (key === undefined) return inputById("search").blur();
  const drawing = choose(key, zoomThatShows(key), "search");
  gesture = "";
  await drawing;
  /** @type {HTMLElement | null} */ (byId("rows").querySelector("[aria-current] .name"))?.focus({ preventScroll: true });
  showDetails();
}

function listenToSearch() {
  const search = inputById("search");
  search.addEventListener("input", () => go({ search: search.value, page: "0" }, "search"));
  search.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && (event.key !== "Escape" || search.value === "")) return;
    // The key must not also press the button that gets the focus, or reset the zoom.
    event.preventDefault();
    if (event.key === "Enter") chooseBestMatch();
    else go({ search: "", page: "" }, "search");
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === search) return;
    event.preventDefault();
    search.select();
    search.focus();
  });
}
