// The Hand over tab: writing a subject's hand-over, what became of each, and verifying a folder.

import { go } from "./address.js";
import { checkbox, hint, openDialog, reasonField } from "./dialog.js";
import { bullets, button, div, fill, make, paragraph, table } from "./dom.js";
import { awaited } from "./notices.js";
import { saved } from "./queue.js";
import { ask, replies } from "./server.js";
import { markedIds, refresh, state, subject, subjectNamed } from "./store.js";
import { counted, messageOf, secondsOf, sentence } from "./text.js";

const folders = replies(1, () => /** @type {Promise<{within: string, folders: string[]}>} */ (ask("folders")));

/**
 * @param {string} name
 * @param {boolean} labels whether to write training data, instead of a hand-over
 */
async function startExport(name, labels) {
  await saved();
  const [accepted, reason] = [markedIds(true, subjectNamed(name)), reasonField()];
  const whole = checkbox("Whole scenes, with nobody hidden");
  const originals = checkbox("Add the original files, which show everyone");
  const run = async () => {
    const choices = { whole_scenes: whole.input.checked, originals: originals.input.checked, labels };
    await ask("export", { subject: name, accepted, reason: reason.input.value, ...choices });
    await refresh();
  };
  const amount = counted(accepted.length, "accepted sighting");
  const body = labels
    ? [
        paragraph("", `Whole frames of ${amount}, with COCO JSON to train a model on. Nobody is hidden.`),
        reason.element,
      ]
    : [
        paragraph("", `A film, a report, clips and stills of ${amount}. Everyone else is hidden.`),
        reason.element,
        whole.element,
        originals.element,
      ];
  openDialog(labels ? `Training labels of ${name}` : `Hand over ${name}`, body, [{ label: "Write the folder", run }]);
}

/** @param {string} folder */
async function verify(folder) {
  const outcome = make("div", { role: "status" }, paragraph("waiting", "Hashing every file…"));
  openDialog(`Verify ${folder}`, [outcome]);
  try {
    const { files, differences, sha256 } = await ask("verify", { folder });
    const whole = [
      paragraph("note good", `All ${counted(files, "file")} agree with the manifest.`),
      paragraph("", "Its SHA-256 is ", make("code", {}, sha256)),
    ];
    const altered = [paragraph("note wrong", "It is not as it was exported."), bullets(differences)];
    outcome.replaceChildren(...(differences.length ? altered : whole));
  } catch (error) {
    outcome.replaceChildren(paragraph("note wrong", messageOf(error)));
  }
}

/** @param {Job} job */
function outcomeOf({ title, state: ending, result, error }) {
  const heading = make("h3", {}, title);
  if (ending === "running")
    return div("outcome", heading, paragraph("faint", "It is being written. You can go on working."));
  if (ending === "cancelled")
    return div("outcome", heading, paragraph("note", "It was cancelled, and nothing was written."));
  if (ending === "failed")
    return div("outcome", heading, paragraph("note wrong", `Nothing was written: ${sentence(error ?? "")}`));
  const doubts = result.to_check.map(
    (doubt) => `${[doubt.file, secondsOf(doubt)].filter(Boolean).join(", ")}: ${doubt.doubt}`,
  );
  return div(
    "outcome",
    heading,
    paragraph("note good", "Written to ", make("code", { className: "folder" }, result.folder)),
    paragraph("", "Send the manifest's SHA-256 by another route: ", make("code", {}, result.sha256)),
    result.shows_everyone && paragraph("note warning", "This folder shows other people too."),
    ...result.lost.map((text) => paragraph("note wrong", text)),
    doubts.length &&
      div("note warning", make("b", {}, "Look at these frames before you hand it over"), bullets(doubts)),
  );
}

export function drawHandover() {
  const [name, count] = [subject()?.name, markedIds(true).length];
  fill("#to-hand-over", [name, count], () => {
    if (!name || !count)
      return [paragraph("empty", name ? `Nothing has been accepted for ${name}.` : "Choose a subject first.")];
    return [
      paragraph("", `The route of ${name} has ${counted(count, "sighting")}.`),
      hint("To see a clip as the receiver will, choose its row in the route, and then “As handed over”."),
      div(
        "line",
        button(`Hand over ${name}…`, () => startExport(name, false), { className: "primary" }),
        button("See the route", () => go({ tab: "route" })),
        button("Training labels…", () => startExport(name, true)),
      ),
    ];
  });
  const exports = state.jobs.filter((job) => job.kind === "export");
  const progress = exports.map((job) => job.key + job.state).join();
  fill("#exports", [progress], () => exports.toReversed().map(outcomeOf));

  const reply = folders("", progress);
  fill("#folders", [reply.value, reply.error], () => [
    awaited(reply),
    reply.value &&
      paragraph(
        "faint",
        `${reply.value.folders.length ? "The" : "There are no"} exports in ${reply.value.within} `,
        button("Look again", reply.retry),
      ),
    reply.value?.folders.length &&
      table(
        "Exports",
        ["Folder", "Check"],
        reply.value.folders.map((folder) => [
          folder,
          button("Verify", () => verify(folder), { ariaLabel: `Verify ${folder}` }),
        ]),
      ),
  ]);
}
