// Numbers as text, rounded and marked as `report/figures.rs` does it.

/** A range that spans more than this share of the total makes the estimate a guess. */
const WIDE = 0.1;
/** Below this total, times are in milliseconds, if the samples are that fine. */
const BRIEF_SECONDS = 0.5;

/**
 * As Rust rounds: an exact tie goes to the even digit, where `toFixed` alone would go up.
 * @param {number} value
 * @param {number} digits
 */
function fixed(value, digits) {
  const isTie = (value * 2 ** (digits + 1)) % 2 === 1;
  const text = value.toFixed(digits);
  return isTie && Number(text.at(-1)) % 2 === 1 ? (value - 0.1 ** digits / 2).toFixed(digits) : text;
}

/** @param {Time} time */
function isEstimate(time) {
  return time.low < time.high;
}

/** @param {Time} time */
function isWide(time) {
  return time.high - time.low > WIDE * view.total;
}

/** What a cell's figure is in, unless it says that itself. Without a sampling rate, times stay in samples. */
function unit() {
  const { metric, total, profile } = view;
  if (profile.comparison) return profile.comparison.unit;
  if (metric.unit !== "seconds") return "";
  if (profile.rate === null) return "samples";
  return profile.rate > 100 && total > 0 && total / profile.rate < BRIEF_SECONDS ? "ms" : "s";
}

/**
 * In the metric's unit, for one run of a comparison's side.
 * @param {number} samples
 * @param {View} side
 */
function inUnits(samples, { metric, profile }) {
  return samples / (metric.unit === "seconds" ? (profile.rate ?? 1) : 1) / profile.runs;
}

/**
 * @param {number} value In the metric's unit.
 * @param {number} digits Of seconds.
 */
function spelled(value, digits = 2) {
  if (view.metric.unit === "bytes") return bytesInWords(value);
  if (view.metric.decimals > 0) return fixed(value, view.metric.decimals);
  if (view.metric.unit === "count") return countInWords(Math.round(value));
  return unit() === "ms" ? fixed(1000 * value, 1) : fixed(value, digits);
}

/** @param {number} samples */
function amount(samples) {
  return spelled(inUnits(samples, view));
}

/**
 * Many lines have a single sample, and those must not all read as nothing.
 * @param {number} samples
 */
function fineAmount(samples) {
  return spelled(inUnits(samples, view), inUnits(1, view) < 0.01 ? 3 : 2);
}

/** @param {string} figures */
function withUnit(figures) {
  return `${figures} ${unit()}`.trim();
}

/** @param {number} number */
function threeDigits(number) {
  return fixed(number, Number(number < 99.95) + Number(number < 9.995));
}

/**
 * @param {number} number
 * @param {number} firstScaled
 * @param {string[]} suffixes For thousands, millions and so on.
 */
function scaled(number, firstScaled, suffixes) {
  const index = suffixes.findLastIndex((_, at) => number >= Math.max(0.9995 * 1000 ** (at + 1), firstScaled));
  return index < 0 ? null : threeDigits(number / 1000 ** (index + 1)) + suffixes[index];
}

/** @param {number} count */
function countInWords(count) {
  return scaled(count, 1e6, ["k", "M", "G", "T", "P"]) ?? String(count);
}

/** @param {number} bytes */
function bytesInWords(bytes) {
  return scaled(bytes, 9999.5, [" kB", " MB", " GB", " TB"]) ?? `${fixed(bytes, 0)} B`;
}

/** @param {number} calls Of all the runs. */
function callsPerRun(calls) {
  return countInWords(Math.round(calls / view.profile.runs));
}

/**
 * Says why a function has no count, if inlining is the reason.
 * @param {ViewFunction} called
 */
function callsInWords({ key, calls }) {
  const { isInlined } = data.functions[key];
  if (calls === null) return isInlined ? "inlined" : "?";
  return callsPerRun(calls) + (isInlined ? "+" : "");
}

/**
 * `sleep`, or `reading 70%, lock 30%`.
 * @param {ViewFunction} waiter
 */
function waitsInWords({ waits, own }) {
  const kinds = waits.flatMap((weight, activity) => ({ name: view.profile.activities[activity].name, share: weight / own }));
  const notable = kinds.filter(({ share }) => share >= 0.05).sort((a, b) => b.share - a.share);
  if (notable.length === 1 && notable[0].share > 0.85) return notable[0].name;
  return notable.map(({ name, share }) => `${name} ${fixed(100 * share, 0)}%`).join(", ");
}

/** @param {number} samples */
function percentOf(samples) {
  return (100 * samples) / (view.total || 1);
}

/** @param {number} samples */
function percent(samples) {
  return `${fixed(percentOf(samples), 1)}%`;
}

/** @param {Time} time */
function amountOf(time) {
  if (isWide(time)) return `${amount(time.low)}–${amount(time.high)}`;
  return (isEstimate(time) ? "~" : "") + amount(time.samples);
}

/**
 * A range is rounded outwards.
 * @param {Time} time
 */
function shareOf(time) {
  if (isWide(time)) return `${Math.floor(percentOf(time.low) + 1e-9)}–${Math.ceil(percentOf(time.high) - 1e-9)}%`;
  return (isEstimate(time) ? "~" : "") + percent(time.samples);
}

/** @param {Time} time */
function described(time) {
  return `${withUnit(amountOf(time))} (${shareOf(time)})`;
}

/**
 * @param {number} count
 * @param {string} noun
 */
function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
