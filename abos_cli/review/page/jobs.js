// Long tasks on the server: waiting for one, its progress, and cancelling it.

import { button, div, make } from "./dom.js";
import { ask } from "./server.js";
import { refresh } from "./store.js";

const POLL = 300; // ms

/** @param {Job<unknown>} job */
const cancel = (job) => ask(`job/${job.key}/cancel`, {}).then(refresh);

/** @param {Job<unknown>} job */
export function progressOf(job) {
  const bar = make("progress", { ariaLabel: job.title, ...(job.share && { value: job.share }) });
  const element = div(
    "line progress",
    make("b", {}, job.title),
    bar,
    job.cancellable && button("Cancel", () => cancel(job)),
  );
  return { bar, element };
}

/**
 * Starts a task and shows its progress over the page. Gives its result, or throws if it failed or was cancelled.
 * @param {string} path
 * @param {object} body
 * @returns {Promise<Job<never>>}
 */
export async function runJob(path, body) {
  let job = await ask(path, body);
  const { bar, element } = progressOf(job);
  const dialog = make("dialog", { ariaLabel: job.title, className: "working" }, element);
  dialog.oncancel = (event) => {
    event.preventDefault();
    if (job.cancellable) cancel(job);
  };
  document.body.appendChild(dialog).showModal();
  try {
    while (job.state === "running") {
      await new Promise((resolve) => setTimeout(resolve, POLL));
      job = await ask(`job/${job.key}`);
      if (job.share) bar.value = job.share;
    }
    await refresh();
  } finally {
    dialog.close();
    dialog.remove();
  }
  if (job.state !== "done") throw new Error(job.error ?? "It was cancelled");
  return job;
}
