// What stands above the graph: the title, what the figures are of, the account of wall time, and the notes.

/** As in the notes of `gmonr top`. */
const FEW_SAMPLES = 30;
const NOTABLE_PERCENT = 5;

function drawTitle() {
  document.title = `${data.title} · gmonr`;
  byId("title").textContent = data.title;
  byId("part").textContent = data.part ?? "";
  byId("findings").append(...(data.findings ?? []).map(findingRow));
  const longest = Math.max(...data.accounts.map(({ parts }) => sum(parts, (part) => part.seconds)));
  byId("accounts").append(...data.accounts.map((account) => accountRow(account, longest)));
}

/** @param {Finding} finding */
function findingRow({ message, hint, metric, key, line }) {
  const leadThere = async () => {
    const everywhere = { process: "", thread: "", from: "", to: "", search: "", module: "", page: "" };
    await go({ ...everywhere, metric, function: String(key ?? ""), line: line === NONE ? "" : String(line) });
    showDetails();
  };
  const link = actionButton("link", "", leadThere);
  link.append(...withCode(message));
  return element("li", "", link, " ", element("span", "aside", ...withCode(hint)));
}

/**
 * @param {Account} account
 * @param {number} longest The seconds that fill the bar.
 */
function accountRow({ title, wallSeconds, parts }, longest) {
  const whole = sum(parts, (part) => part.seconds);
  const inWords = (/** @type {number} */ it) => (longest < BRIEF_SECONDS ? `${fixed(1000 * it, 0)} ms` : `${fixed(it, 2)} s`);
  const [bar, key] = [element("div", "stack"), element("ul", "key")];
  for (const { name, seconds, remedy, activity } of parts.filter((part) => part.seconds >= whole / 200)) {
    bar.appendChild(element("i", activity)).style.width = `${(100 * seconds) / longest}%`;
    const hasMetric = activity === "waiting" && data.metrics.length > 1 && data.metrics.some((it) => it.name === activity);
    const words = `${inWords(seconds)} ${hasMetric ? "with the whole program blocked" : name} (${fixed((100 * seconds) / whole, 0)}%)`;
    key.appendChild(element("li", "", element("i", activity), words)).title = remedy;
    if (hasMetric) key.append(element("li", "", actionButton("link", "Show each thread's waits", () => go({ metric: activity }))));
  }
  if (whole > 1.1 * wallSeconds) key.append(element("li", "aside", "Time on a core or ready for one is summed over the threads."));
  key.append(element("li", "aside of-whole-run", "This line is of the whole run, whatever is chosen below."));
  return element("div", "account", element("span", "", `${title} ${inWords(wallSeconds)}`), bar, key);
}

function drawHeading() {
  const { comparison } = view.profile;
  byId("headline").textContent = comparison?.headline ?? headline();
  byId("accounts").classList.toggle("narrowed", !view.isWhole || Boolean(data.part));
  const isOfView = (/** @type {Note} */ { metric }) => metric === null || (metric === view.metric.name && view.isWhole);
  const notes = [...(view.isWhole ? [] : notesOnPart()), ...notesOnLimits(), ...data.notes.filter(isOfView)];
  byId("notes").replaceChildren(
    ...notes.map(({ message, hint }) => element("li", "", ...withCode(message), " ", element("span", "aside", ...withCode(hint)))),
  );
  if (!comparison) return;
  const sentences = comparison.outcome.map((sentence) => element("p", "", ...withCode(sentence)));
  byId("summary").replaceChildren(...sentences, element("p", "aside", ...withCode(comparison.method)));
  byId("verdict-choice").hidden = false;
  document.body.classList.add("comparison");
}

/** One sentence on what was measured. */
function headline() {
  const { metric, total, period } = view;
  const hasRate = metric.unit !== "seconds" || view.profile.rate !== null;
  const samples = counted(Math.round(total), "sample");
  const all = hasRate ? `${withUnit(amount(total))} ${metric.meaning}${metric.countsSamples && metric.unit === "seconds" ? ` in ${samples}` : ""}` : samples;
  const who = state.thread !== "" ? "thread" : state.process !== "" ? "process" : null;
  const isChosen = chosenThreads();
  const runs = new Set(data.threads.filter((_, thread) => isChosen[thread]).map((thread) => thread.run)).size;
  const clauses = [
    who && `in ${data.participants[who][Number(state[who])]}`,
    period && `from ${period.map(moment).join(" to ")} s`,
    runs > 1 ? `summed over ${runs} runs` : (data.profiles ?? 1) > 1 && !who && `summed over ${data.profiles} profiles`,
  ];
  return `${[all, ...clauses.filter(Boolean)].join(", ")}.`;
}

/** The notes on a thread's or a period's figures. Those on the whole run would not be true of them. */
function notesOnPart() {
  const notes = [];
  const samples = Math.round(view.total);
  if (view.metric.countsSamples && samples > 0 && samples < FEW_SAMPLES) {
    const message = `These figures rest on ${counted(samples, "sample")}, so they are rough.`;
    notes.push({ message, hint: "Choose more threads or a longer period, or record a longer run." });
  }
  const gap = [...view.functions.values()].find(({ key }) => data.functions[key].isGap);
  if (gap && percentOf(gap.inclusive.samples) >= NOTABLE_PERCENT) {
    const message = `${percent(gap.inclusive.samples)} of these stacks lack some frames, where ${nameOf(gap.key)} stands.`;
    notes.push({ message, hint: "Self figures are whole, but the inclusive figures of the missing callers are too low." });
  }
  return notes;
}

function notesOnLimits() {
  const samples = view.functions.get(LEFT_OUT)?.inclusive.samples;
  if (!samples) return [];
  const message = `To stay small, the page leaves out the coldest functions and frames. They are on ${percent(samples)} of the stacks.`;
  return [{ message, hint: "`gmonr top` has them all." }];
}
