// The lists that narrow a recorded run to a process, a thread or a module.

/**
 * A list with nothing to choose between is hidden.
 * @param {string} id
 * @param {HTMLOptionElement[]} options The first stands for all the others.
 * @param {string} value
 */
function drawList(id, options, value) {
  const list = /** @type {HTMLSelectElement} */ (byId(id));
  list.replaceChildren(...options);
  list.selectedIndex = Math.max(0, options.findIndex((option) => option.value === value));
  byId(`${id}-choice`).hidden = options.length < 2;
}

function drawScopes() {
  const process = data.scopes.find((scope) => scope.id === state.scope)?.process ?? "all";
  const ofProcess = data.scopes.filter((scope) => process === "all" || scope.process === process);
  drawList("process", [new Option("All", "all"), ...scopeOptions("process", data.scopes)], process);
  drawList("thread", [new Option("All", process), ...scopeOptions("thread", ofProcess)], state.scope);
}

/**
 * @param {Scope["kind"]} kind
 * @param {Scope[]} scopes
 */
function scopeOptions(kind, scopes) {
  const ofKind = scopes.filter((scope) => scope.kind === kind).sort((a, b) => Number(a.id) - Number(b.id));
  const options = ofKind.map(({ id, label, samples, waits }) => {
    return new Option(`${label}: ${seconds(state.time === OPENING.time ? samples : waits)} ${unit()}`, id);
  });
  const leftOut = data.scopesLeftOut[kind];
  if (leftOut === 0) return options;
  const remark = new Option(`${leftOut.toLocaleString("en")} more: export with --${kind}`);
  return [...options, Object.assign(remark, { disabled: true })];
}

function drawModules() {
  const modules = view.modules.map(([name, own]) => new Option(`${name}: ${percent(own)} self`, name));
  if (state.module !== "" && modules.every((option) => option.value !== state.module)) {
    modules.push(new Option(state.module));
  }
  const hasChoice = modules.length > 1 || state.module !== "";
  drawList("module", [new Option("All", ""), ...(hasChoice ? modules : [])], state.module);
}

function listenToScopes() {
  for (const list of ["process", "thread"].map(inputById)) {
    list.addEventListener("change", () => go({ scope: list.value, page: "" }));
  }
  byId("module").addEventListener("change", () => go({ module: inputById("module").value, function: "", page: "" }));
}
