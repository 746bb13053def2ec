// Sending decisions, one after another in the order in which they were made, and undoing them.
//
// The page moves on at once, and shows a decision as "saving" until the store has it.

import { move } from "./address.js";
import { redraw } from "./dom.js";
import { complain, problems, say } from "./notices.js";
import { ask } from "./server.js";
import { adopt, refresh, subjectName, subjectNamed } from "./store.js";
import { messageOf } from "./text.js";

const MOST_UNDOABLE = 1000;

/** @type {Act[]} */
export let pending = [];
/** Requests that would undo this tab's decisions, oldest first. They outlast a reload. @type {Act[]} */
let undoable = JSON.parse(sessionStorage.getItem(location.pathname) ?? "[]");
let latest = Promise.resolve();

/** Resolves once every decision so far has been answered. */
export const saved = () => latest;

/** @param {Act[]} acts */
function setUndoable(acts) {
  undoable = acts.slice(-MOST_UNDOABLE);
  sessionStorage.setItem(location.pathname, JSON.stringify(undoable));
  redraw();
}

/** @param {Act} undo */
export const remember = (undo) => setUndoable([...undoable, undo]);

/** @param {(act: Act) => boolean} stale */
export const forgetUndo = (stale) => setUndoable(undoable.filter((act) => !stale(act)));

/**
 * @param {string} from
 * @param {string} to
 */
export function renameInUndo(from, to) {
  for (const act of undoable) if (act.body.subject === from) act.body.subject = to;
  setUndoable(undoable);
}

/** @param {Act} act */
async function deliver(act) {
  try {
    const reply = await ask(act.path, act.body);
    if ("serial" in reply) adopt(reply);
    else await refresh();
    if (reply.remarks?.length) complain(reply.remarks.join(" "), undefined, "warning");
    if (pending.length === 1) say(`Saved: ${act.label}.`);
  } catch (error) {
    forgetUndo((each) => each === act.undo);
    say(`Not saved: ${act.label}.`);
    complain(`Not saved: ${act.label}. Why: ${messageOf(error)}`, () => submit(act));
    refresh();
  }
  pending = pending.filter((each) => each !== act);
  redraw();
}

/** @param {Act} act */
export function submit(act) {
  pending = [...pending, act];
  if (act.undo) remember(act.undo);
  say(`Saving: ${act.label}…`);
  latest = latest.then(() => deliver(act));
  redraw();
}

/** The latest decision on the subject that is open, or correction. Another subject's is never undone from here. */
export const nextUndo = () => undoable.findLast((act) => (act.body.subject ?? subjectName()) === subjectName());

export function undo() {
  const act = nextUndo();
  if (!act) return say("There is nothing to undo.");
  forgetUndo((each) => each === act);
  submit({ ...act, label: `undo “${act.label}”` });
  if (act.place) move(act.place);
}

/**
 * A row's mark for a subject, as it will be once every decision is saved.
 * @param {number} row
 * @returns {{mark: Mark | null, saving: boolean}}
 */
export function markOf(row, name = subjectName()) {
  for (const act of pending.toReversed()) {
    const change = act.body.subject === name && act.body.changes?.find((each) => each.row === row);
    if (change) return { mark: change.now, saving: true };
  }
  return { mark: subjectNamed(name)?.marks[row] ?? null, saving: false };
}

addEventListener("beforeunload", (event) => {
  if (pending.length || problems.some((problem) => problem.retry)) event.preventDefault();
});
