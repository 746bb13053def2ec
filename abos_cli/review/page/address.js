// The reviewer's place. The address holds all of it, so reload, Back, a bookmark and a second tab all keep it.
//
//   #subject=red-jacket&tab=search&browse.camera=door&browse.row=310&search.row=977
//
// Each tab has its own filters and its own chosen row, so nothing carries over from one to another.

import { redraw } from "./dom.js";

export const LIST_TABS = ["browse", "search", "route", "rejected"];
export const TABS = [...LIST_TABS, "handover", "footage", "log"];
const SHARED = ["subject", "new", "tab", "enlarged"];
// Browsers refuse more than about 100 changes of the address in 10 seconds, which a held arrow key would make.
const [MOST_WRITES, WITHIN, PAUSE] = [60, 10_000, 400];

const read = () => new URLSearchParams(location.hash.slice(1));
let fields = read();
/** @type {number[]} */
let writes = [];
let deferred = 0;

export const tab = () => TABS.find((name) => name === fields.get("tab")) ?? "browse";

/** @param {string} name */
const keyOf = (name) => (SHARED.includes(name) ? name : `${tab()}.${name}`);

/** A shared field, or one of the current tab's. @param {string} name */
export const at = (name) => fields.get(keyOf(name)) ?? "";

/** @typedef {Record<string, string | number>} Changes An empty value removes the field. */

/** @param {Changes} changes */
function apply(changes) {
  if (changes.tab) fields.set("tab", String(changes.tab));
  for (const [name, value] of Object.entries(changes)) {
    if (value === "") fields.delete(keyOf(name));
    else fields.set(keyOf(name), String(value));
  }
  redraw();
}

function save() {
  clearTimeout(deferred);
  deferred = 0;
  writes.push(performance.now());
  history.replaceState(null, "", `#${fields}`);
}

/** Changes the place within one step of the history, as choosing a row does. @param {Changes} changes */
export function move(changes) {
  apply(changes);
  writes = writes.filter((time) => time > performance.now() - WITHIN);
  if (writes.length < MOST_WRITES) save();
  else deferred ||= setTimeout(save, PAUSE);
}

/**
 * Goes to a new place, from which Back returns.
 * @param {Changes} changes
 * @param {string[]} [reset] tabs that lose their filters and rows
 */
export function go(changes, reset = []) {
  if (deferred) save();
  const before = `${fields}`;
  for (const key of [...fields.keys()]) if (reset.includes(key.split(".")[0])) fields.delete(key);
  apply(changes);
  if (`${fields}` !== before) history.pushState(null, "", `#${fields}`);
}

addEventListener("popstate", () => {
  clearTimeout(deferred);
  deferred = 0;
  fields = read();
  redraw();
});
addEventListener("beforeunload", () => deferred && save());
