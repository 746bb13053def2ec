// The keys, and the buttons that do the same.

import { at, go, LIST_TABS, move, TABS, tab } from "./address.js";
import { drawBox } from "./corrections.js";
import { decide, editNote } from "./decisions.js";
import { showAllViews } from "./detail.js";
import { hint, openDialog } from "./dialog.js";
import { $, make, onClick } from "./dom.js";
import { stepLine } from "./grid.js";
import { searchAgain, shown, step } from "./list.js";
import { playOrPause, showView, viewIndex } from "./player.js";
import { preview } from "./preview.js";
import { undo } from "./queue.js";

const HELP = [
  ["← → ↑ ↓ Home End", "Choose a row"],
  ["A R C", "Accept it, reject it, or clear its mark"],
  ["U", "Undo"],
  ["N", "Write a note on its mark"],
  ["S", "Search again, with all that is marked"],
  ["P , .", "Play it, or step through its views"],
  ["V", "See all of its views"],
  ["E", "Enlarge it"],
  ["B", "Draw a box: a region, or someone who was missed"],
  ["H", "See its clip as it is handed over"],
  ["Esc", "Go back to your row"],
  ["1 2 3 4 5 6 7", "Change tab"],
];

function showHelp() {
  const rows = HELP.flatMap(([keys, what]) => [
    make("dt", {}, ...keys.split(" ").map((key) => make("kbd", {}, key))),
    make("dd", {}, what),
  ]);
  openDialog("Keys", [
    make("dl", {}, ...rows),
    hint("Rows are candidates by clothing and build, never identifications."),
  ]);
}

/** Keys that may be held down. @type {Record<string, () => unknown>} */
const MOVING = {
  arrowleft: () => step(-1),
  arrowright: () => step(1),
  arrowup: () => stepLine(-1),
  arrowdown: () => stepLine(1),
  home: () => step(-Infinity),
  end: () => step(Infinity),
  ",": () => showView(viewIndex() - 1),
  ".": () => showView(viewIndex() + 1),
};
/** @type {Record<string, () => unknown>} */
const ON_A_LIST = {
  ...MOVING,
  a: () => decide(true),
  r: () => decide(false),
  c: () => decide(null),
  n: editNote,
  p: playOrPause,
  v: showAllViews,
  b: () => drawBox(),
  e: () => move({ enlarged: at("enlarged") ? "" : 1 }),
  h: () => {
    const row = shown()?.row;
    if (row) preview(row);
  },
  escape: () => move(at("peek") ? { peek: "", view: "" } : { enlarged: "" }),
};
/** @type {Record<string, () => unknown>} */
const ANYWHERE = {
  u: undo,
  s: searchAgain,
  "?": showHelp,
  ...Object.fromEntries(TABS.map((name, n) => [n + 1, () => go({ tab: name })])),
};

addEventListener("keydown", (event) => {
  const target = /** @type {HTMLElement} */ (event.target);
  const key = event.key === " " && target.id === "rows" ? "p" : event.key.toLowerCase();
  const typing =
    target.matches("input:not([type=range], [type=checkbox]), select") || (target.matches("input") && key.length > 1);
  if (event.repeat && key === "enter") event.preventDefault(); // held on a button, it would decide on row after row
  if (typing || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  const act = ANYWHERE[key] ?? (LIST_TABS.includes(tab()) && ON_A_LIST[key]);
  if (!act) return;
  event.preventDefault();
  if (key in MOVING && key.length > 1) $("#rows").focus({ preventScroll: true });
  if (!event.repeat || key in MOVING) act();
});

for (const element of document.querySelectorAll("button[aria-keyshortcuts]")) {
  const key = element.ariaKeyShortcuts?.toLowerCase() ?? "";
  onClick(/** @type {HTMLElement} */ (element), ANYWHERE[key] ?? ON_A_LIST[key]);
}
