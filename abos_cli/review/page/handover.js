// Handing over: the export with its progress.

import { $, answerOf, ask, make } from "./common.js";

// Asks for a long task, and shows its progress until it ends. Cancel and Escape stop it.
async function withProgress(title, path, body) {
  const [dialog, bar] = [$("#working"), $("#working progress")];
  [$("#working h2").textContent, bar.value] = [title, 0];
  dialog.oncancel = $("#working button").onclick = (event) => (event.preventDefault(), ask("cancel", {}));
  dialog.showModal();
  const poll = setInterval(() => ask("progress").then((now) => (bar.value = now.share), () => {}), 400);
  try {
    return await ask(path, body);
  } finally {
    clearInterval(poll);
    dialog.close();
  }
}

const period = (doubt) => (doubt.from_seconds === null ? "" : `, ${doubt.from_seconds.toFixed(1)} to ${doubt.to_seconds.toFixed(1)} s`);

export async function handOver(subject) {
  const form = $("#exporting form");
  form.reset(); // one export's choice to show everyone must not carry over to the next
  $("#export-what").textContent = `A film, a report, and a clip and a still of each sighting that is accepted for ${subject.name} (${subject.accepted.length}). Everyone else is hidden.`;
  if (!(await answerOf($("#exporting")))) return;
  const { reason, whole, originals } = form.elements;
  const show = (title, ...lines) => $("#exported form > div").replaceChildren(make("h2", {}, title), ...lines);
  try {
    const done = await withProgress("Writing the hand-over…", "export", { subject: subject.name, reason: reason.value, whole_scenes: whole.checked, originals: originals.checked });
    const doubts = done.to_check.map((each) => make("li", {}, `${each.file}${period(each)}: ${each.doubt}`));
    show(
      "The hand-over is written",
      make("p", {}, make("code", { id: "folder" }, done.folder)),
      make("p", {}, "Send the manifest's SHA-256 by another route: ", make("code", {}, done.sha256)),
      ...done.lost.map((text) => make("p", { className: "wrong" }, text)),
      ...(doubts.length ? [make("b", {}, "Look at these frames before you hand it over"), make("ul", {}, ...doubts)] : []),
    );
  } catch (error) {
    show("Nothing was written", make("p", { className: "wrong" }, error.message));
  }
  $("#exported").showModal();
}
