// Sums and groups.
"use strict";

/**
 * @template T, Name
 * @param {T[]} items
 * @param {(item: T) => Name} nameOf
 */
function groups(items, nameOf) {
  /** @type {Map<Name, T[]>} */
  const found = new Map();
  for (const item of items) entry(found, nameOf(item), () => []).push(item);
  return found;
}

/**
 * What a map holds under a name, which is made if it is missing.
 * @template Name, T
 * @param {Map<Name, T>} map
 * @param {Name} name
 * @param {() => NoInfer<T>} make
 */
function entry(map, name, make) {
  let found = map.get(name);
  if (found === undefined) map.set(name, (found = make()));
  return found;
}

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => number} valueOf
 */
function sum(items, valueOf) {
  return items.reduce((total, item) => total + valueOf(item), 0);
}

/**
 * The first of the items with the largest value.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => number} valueOf
 */
function largest(items, valueOf) {
  return items.length === 0 ? undefined : items.reduce((a, b) => (valueOf(b) > valueOf(a) ? b : a));
}

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
function clamp(value, low, high) {
  return Math.max(low, Math.min(value, high));
}

/**
 * The nodes from a tree's root to this one.
 * @template {{ parent: T | null }} T
 * @param {T} last
 */
function pathTo(last) {
  const path = [];
  for (let it = /** @type {T | null} */ (last); it; it = it.parent) path.push(it);
  return path.reverse();
}
