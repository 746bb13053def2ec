// What the store holds now: every subject with its marks. Other tabs and commands change it too, so it is polled.

import { at } from "./address.js";
import { redraw } from "./dom.js";
import { ask } from "./server.js";
import { messageOf } from "./text.js";

const [SLOW_POLL, QUICK_POLL] = [2000, 500]; // ms. The quick one follows a job's progress

/** @type {State} */
export let state = { serial: -1, store: "", revision: -1, subjects: [], jobs: [] };
/** Why the latest poll failed, if it did. */
export let unreachable = "";

/** Takes in a state, unless a later one has overtaken it. @param {State} reply */
export function adopt(reply) {
  if (reply.serial > state.serial) state = reply;
  redraw();
}

export async function refresh() {
  try {
    adopt(await ask("state"));
    unreachable = "";
  } catch (error) {
    unreachable = messageOf(error);
  }
  redraw();
}

export const runningJob = () => state.jobs.find((job) => job.state === "running");

export async function poll() {
  if (!document.hidden || state.serial < 0) await refresh();
  setTimeout(poll, runningJob() ? QUICK_POLL : SLOW_POLL);
}

/** @param {string} name */
export const subjectNamed = (name) =>
  state.subjects.find((each) => each.name === name) ??
  state.subjects.find((each) => each.name.toLowerCase() === name.toLowerCase());

/** The subject in the address, if the store has it. */
export const subject = () => subjectNamed(at("subject"));

export const subjectName = () => subject()?.name ?? at("subject");

/** Whether decisions have a subject to go to: a stored one, or one that the reviewer has just named. */
export const hasSubject = () => Boolean(subject() || (at("subject") && at("new")));

/**
 * The id of each sighting that the subject has accepted, or rejected.
 * @param {boolean} accepted
 */
export const markedIds = (accepted, of = subject()) =>
  Object.values(of?.marks ?? {}).flatMap((mark) => (mark.accepted === accepted ? mark.ids[0] : []));

/** The other subjects for which a row is accepted. @param {number} row */
export function othersOf(row) {
  const own = subject();
  return state.subjects.filter((each) => each !== own && each.marks[row]?.accepted).map((each) => each.name);
}

/** The addresses of pictures that show the subject. */
export const subjectPictures = () => [
  ...(subject()?.pictures ?? []).map((number) => `api/picture/${number}`),
  ...markedIds(true).map((id) => `api/small/${id}`),
];

document.addEventListener("visibilitychange", () => document.hidden || refresh());
