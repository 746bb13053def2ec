// Telling the reviewer: a line on what was done, and problems, which stay until they are dismissed.

import { button, div, make, paragraph, redraw, write } from "./dom.js";

/** @type {{text: string, kind: string, retry?: () => void}[]} */
export let problems = [];

/** @param {string} text */
export const say = (text) => write("#said", text);

/**
 * @param {string} text
 * @param {() => void} [retry]
 */
export function complain(text, retry, kind = "wrong") {
  problems = [...problems, { text, kind, retry }];
  redraw();
}

/** @param {(typeof problems)[number]} problem */
export function problemBanner(problem) {
  const { text, kind, retry } = problem;
  const dismiss = () => {
    problems = problems.filter((each) => each !== problem);
    redraw();
  };
  const again = () => {
    dismiss();
    retry?.();
  };
  return div(`banner ${kind}`, make("span", {}, text), retry && button("Try again", again), button("Dismiss", dismiss));
}

/** What stands in for a reply that has failed, or has not come yet. @param {Reply<unknown>} reply */
export function awaited(reply, waiting = "Loading…") {
  if (reply.error) return paragraph("note wrong", reply.error, " ", button("Try again", reply.retry));
  return !reply.value && paragraph("waiting", waiting);
}
