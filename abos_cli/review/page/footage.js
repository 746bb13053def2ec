// The Footage tab: the hours that each camera covers, clocks, corrections, every file, and the store's upkeep.

import { at, move } from "./address.js";
import { addFromFile, setClock, undoCorrection } from "./corrections.js";
import { hint, openDialog, reasonField } from "./dialog.js";
import { $, bullets, button, changed, div, fill, make, onClick, paragraph, table } from "./dom.js";
import { cameraNames } from "./filters.js";
import { runJob } from "./jobs.js";
import { awaited, say } from "./notices.js";
import { saved } from "./queue.js";
import { ask, replies } from "./server.js";
import { state } from "./store.js";
import { counted, period, sentence } from "./text.js";

const MOST_SPANS = 300;

const footage = replies(1, () => /** @type {Promise<Coverage>} */ (ask("footage")));
const files = replies(
  4,
  (find) =>
    /** @type {Promise<{files: SourceFile[], count: number}>} */ (ask(`files?${new URLSearchParams({ find })}`)),
);
const corrections = replies(1, async () => /** @type {Correction[]} */ ((await ask("corrections")).corrections));
const clockHints = replies(1, async () => /** @type {ClockHint[]} */ ((await ask("clock-hints")).hints));
const finder = /** @type {HTMLInputElement} */ ($("#find-file"));

/** Each camera's spans on one axis. The table below says the same in words. @param {Span[]} spans */
function coverageChart(spans) {
  const startOf = (/** @type {Span} */ span) => Date.parse(span.start.replace(" ", "T")) / 1000;
  const first = spans.reduce((least, span) => Math.min(least, startOf(span)), Infinity);
  const length = spans.reduce((most, span) => Math.max(most, startOf(span) + span.seconds - first), 1);
  /** @param {Span} span */
  const bar = (span) => {
    const element = make("span", {
      className: span.skimmed ? "span skimmed" : span.examined ? "span" : "span gap",
      title: period(span.start, span.end),
    });
    Object.assign(element.style, {
      left: `${(100 * (startOf(span) - first)) / length}%`,
      width: `${(100 * span.seconds) / length}%`,
    });
    return element;
  };
  const lanes = [...new Set(spans.map((span) => span.camera))].map((camera) =>
    div(
      "lane",
      make("b", {}, camera ?? "No camera named"),
      div("track spans", ...spans.filter((span) => span.camera === camera).map(bar)),
    ),
  );
  return make("div", { ariaHidden: "true" }, ...lanes);
}

/** @param {Coverage} coverage */
function coverageOf({ summary, spans, untimed, failed }) {
  /** @param {Span} span */
  const cells = (span) => [
    span.camera ?? "No camera named",
    period(span.start, span.end),
    span.length,
    span.examined && !span.skimmed
      ? "examined"
      : make("span", { className: "pill taken" }, span.skimmed ?? "not examined"),
  ];
  const gaps = spans.filter((span) => !span.examined);
  const listed = spans.length > MOST_SPANS ? gaps.slice(0, MOST_SPANS) : spans;
  return [
    paragraph("", summary),
    coverageChart(spans),
    listed.length && table("Coverage", ["Camera", "Time", "Length", "State"], listed.map(cells)),
    listed !== spans &&
      hint(
        `Of ${counted(spans.length, "span")}, only the first ${listed.length} of ${counted(gaps.length, "gap")} are listed.`,
      ),
    failed &&
      paragraph(
        "note warning",
        `Not examined: ${counted(failed, "file")} that could not be read. They come first under Files.`,
      ),
    untimed && hint(`Left out: ${counted(untimed, "file")} whose time is not known.`),
  ];
}

/**
 * Asks first, and then runs a task that says what it did.
 * @param {string} title
 * @param {Child[]} about
 * @param {Omit<import("./dialog.js").Action, "run">} action
 * @param {string} path
 */
function confirmTask(title, about, action, path, body = {}) {
  const reason = reasonField();
  const run = async () => {
    await saved();
    const { text } = (await runJob(path, { ...body, reason: reason.input.value })).result;
    say(text);
  };
  openDialog(title, [...about, reason.element], [{ ...action, run }]);
}

/** @param {SourceFile} file */
async function confirmErasing(file) {
  const { paths, detections } = await ask(`forget/${file.id}`);
  const about = [
    bullets(paths),
    paragraph(
      "",
      `This erases ${counted(detections, "detection")} from the store, with their thumbnails and marks. It cannot be undone.`,
    ),
    hint("The files themselves, the log and earlier hand-overs stay. A later index leaves these files out."),
  ];
  confirmTask(
    `Erase ${counted(paths.length, "file")} from the store?`,
    about,
    { label: "Erase", kind: "danger" },
    `forget/${file.id}`,
    { paths },
  );
}

/** @param {SourceFile} file */
function fileCells(file) {
  const readable = file.state === "indexed" || file.state === "partial";
  return [
    div("", file.path, file.reason && paragraph("faint", file.reason)),
    file.state === "indexed" ? file.state : make("span", { className: "pill taken" }, file.state),
    file.camera,
    div("", file.start, file.clock_basis && paragraph("faint", `rests on ${file.clock_basis}`)),
    div(
      "line",
      readable &&
        button("Add someone…", () => addFromFile(file), { ariaLabel: `Add someone who was missed in ${file.path}` }),
      button("Erase…", () => confirmErasing(file), { className: "risky", ariaLabel: `Erase ${file.path}` }),
    ),
  ];
}

export function drawFootage() {
  const coverage = footage("", state.revision);
  fill("#coverage", [coverage.value, coverage.error], () => [
    awaited(coverage),
    ...(coverage.value ? coverageOf(coverage.value) : []),
  ]);

  const hints = clockHints("", state.revision);
  fill("#clocks", [hints.value, hints.error, cameraNames().length], () => [
    awaited(hints, "Comparing the cameras…"),
    ...(hints.value ?? []).map((each) =>
      paragraph(
        "note warning",
        sentence(each.text),
        " ",
        button("Apply…", () => setClock(each), { ariaLabel: `Apply this to ${each.camera}` }),
      ),
    ),
    hints.value?.length === 0 && paragraph("faint", "The sightings do not suggest that a clock is out."),
    cameraNames().length &&
      div(
        "line",
        button("Set the clock…", () => setClock()),
      ),
  ]);

  const made = corrections("", state.revision);
  const latest = made.value?.at(-1);
  fill("#corrections", [made.value, made.error], () => [
    awaited(made),
    made.value &&
      (latest ? bullets(made.value.map((each) => sentence(each.text))) : paragraph("faint", "None has been made.")),
    latest &&
      div(
        "line",
        button("Undo the latest…", () => undoCorrection(latest)),
      ),
  ]);

  if (changed(finder, [at("find")])) finder.value = at("find");
  const found = files(at("find"), state.revision, 2);
  fill("#files", [found.value, found.error], () => [
    awaited(found),
    found.value && table("Files", ["File", "State", "Camera", "Start", "Change"], found.value.files.map(fileCells)),
    found.value &&
      found.value.count > found.value.files.length &&
      hint(`These are the first of ${counted(found.value.count, "file")}. Type part of a name to find others.`),
  ]);
}

finder.oninput = () => move({ find: finder.value });
onClick($("#repair"), () => {
  const about =
    "This computes damaged embeddings and thumbnails again, and restores the store's copy of its model. Ids and marks stay.";
  confirmTask("Repair the store?", [paragraph("", about)], { label: "Repair" }, "repair");
});
onClick($("#upgrade"), () => {
  const about =
    "This moves the store to the built-in model, and tracks its videos anew. Ids and marks stay. It can take as long as indexing did, and resumes if you cancel it.";
  confirmTask("Upgrade the store?", [paragraph("", about)], { label: "Upgrade" }, "upgrade");
});
