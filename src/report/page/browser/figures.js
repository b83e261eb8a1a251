// Numbers as text, rounded and marked as `render/figures.rs` does it.

/** A range that spans more than this share of the total makes the estimate a guess. */
const WIDE = 0.1;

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

/** @param {number} samples */
function seconds(samples, digits = 2) {
  return fixed(samples / (view.rate ?? 1) / view.runs, digits);
}

/** Without a sampling rate, times stay in samples. */
function unit() {
  return view.rate === null ? "samples" : "s";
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
  if (isWide(time)) return `${seconds(time.low)}–${seconds(time.high)}`;
  return (isEstimate(time) ? "~" : "") + seconds(time.samples);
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
  return `${amountOf(time)} ${unit()} (${shareOf(time)})`;
}

/**
 * @param {number} count
 * @param {string} noun
 */
function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
