// Correcting the record: splitting and joining sightings, adding someone who was missed, and setting a clock.

import { at, go, move, tab } from "./address.js";
import { hint, labelled, openDialog, reasonField, textInput } from "./dialog.js";
import { button, div, make, paragraph } from "./dom.js";
import { cameraNames, filter } from "./filters.js";
import { boxEditor } from "./frame.js";
import { NO_ROW, sceneOf, shown } from "./list.js";
import { complain, say } from "./notices.js";
import { loadedSighting, playback, stop } from "./player.js";
import { forgetUndo, remember, saved } from "./queue.js";
import { ask, decoded } from "./server.js";
import { refresh } from "./store.js";
import { dotted, messageOf, momentOf, sentence, whenOf } from "./text.js";

const DISCLOSED = "A correction is logged, and is disclosed wherever its result is shown or handed over.";

/**
 * @param {{type: string} & Record<string, unknown>} correction
 * @param {ReturnType<typeof reasonField>} reason
 * @param {string} [label] for the Undo button
 */
async function correct(correction, reason, label = "") {
  await saved();
  /** @type {Correction} */
  const done = await ask("correct", { correction: { ...correction, reason: reason.input.value } });
  await refresh();
  if (correction.type === "undo") {
    forgetUndo((act) => act.body.number === correction.number);
  } else {
    const { number } = done;
    remember({
      label: label,
      path: "correct",
      place: { peek: "" }, // whoever was added is on show, and will be gone
      body: { number, correction: { type: "undo", number } },
    });
  }
  say(`${correction.type === "undo" ? "Undone: " : ""}${sentence(done.text)}`);
  if (done.remarks.length) complain(done.remarks.map(sentence).join(" "), undefined, "warning");
  return done;
}

/**
 * @param {View} view
 * @param {string} caption
 */
const figure = (view, caption) =>
  make("figure", {}, make("img", { src: `api/small/${view.id}`, alt: "" }), make("figcaption", {}, caption));

export function split() {
  const [now, views] = [shown(), loadedSighting()?.views];
  if (!now || !views) return;
  const index = views.findIndex((view) => view.id === now.view.id);
  if (index < 1) return say("To split, first step to the view at which someone else begins.");
  const reason = reasonField();
  const side = (/** @type {string} */ title, /** @type {View[]} */ some) =>
    div("", make("b", {}, title), div("thumbnails", ...some.map((view) => figure(view, momentOf(view)))));
  const sides = div(
    "beside",
    side("The first part ends", views.slice(Math.max(0, index - 3), index)),
    side("The second begins", views.slice(index, index + 3)),
  );
  const run = () => correct({ type: "split", id: now.view.id }, reason, `split ${now.row.name}`);
  const title = `Split ${now.row.name} before view ${index + 1} of ${views.length}?`;
  openDialog(title, [sides, reason.element, hint(DISCLOSED)], [{ label: "Split", run }], "wide");
}

export async function join() {
  const row = shown()?.row;
  if (!row) return;
  const [other, reason] = [textInput({ required: true, placeholder: "S12" }), reasonField()];
  const choices = div("thumbnails", paragraph("waiting", "Loading…"));
  const body = [
    div(
      "beside own-first",
      div("thumbnails", figure(row, whenOf(row).replace(/^\S+-\d\d /, ""))),
      div("", make("b", {}, "On the same camera, nearest in time first"), choices),
    ),
    div("line", labelled("The other sighting", other), reason.element),
    hint(`Join only the parts of one visit. ${DISCLOSED}`),
  ];
  const run = () =>
    correct({ type: "join", id: row.id, other: other.value }, reason, `join ${row.name} with ${other.value}`);
  openDialog(`Join ${row.name} with another sighting`, body, [{ label: "Join", run }], "wide");

  /** @param {Row} near */
  const choice = (near) => {
    const pick = () => {
      other.value = near.name;
      for (const each of choices.querySelectorAll("button")) each.ariaPressed = String(each === element);
    };
    const element = button(make("img", { src: `api/small/${near.id}`, alt: "" }), pick, {
      ariaLabel: dotted(near.name, whenOf(near)),
      title: whenOf(near),
      ariaPressed: "false",
    });
    return make(
      "figure",
      {},
      element,
      make("figcaption", {}, near.name, make("br"), momentOf({ ...near, time: near.entry })),
    );
  };
  try {
    const { rows } = await ask(`nearby/${row.id}`);
    choices.replaceChildren(...(rows.length ? rows.map(choice) : ["There is none."]));
  } catch (error) {
    choices.replaceChildren(paragraph("note wrong", messageOf(error)));
  }
}

/**
 * @param {Moment} moment
 * @param {Box} box
 * @param {ReturnType<typeof reasonField>} reason
 */
const addMissed = (moment, box, reason) =>
  correct(
    { type: "add", file: moment.file, box, at: moment.frame === null ? null : moment.seconds },
    reason,
    "add someone who was missed",
  );

/** What stands for a camera that has no name: a video, or a still's folder. @param {Row} row */
const sourceOf = (row) => (row.frame === null ? row.path.replace(/[^\\/]*$/, "") || "." : row.path);

/** A box on the frame on show: a region to keep the list to, or someone whom the detector missed. @param {Box} [drawn] */
export function drawBox(drawn) {
  const [now, played] = [shown(), playback()?.frame];
  const frame = played ?? (now && sceneOf(now.view.id).value);
  if (!now || !frame) return say("There is no frame to draw on.");
  stop();
  const region = at("region") ? at("region").split(",").map(Number) : null;
  const [editor, reason] = [boxEditor(frame, [frame.image.cloneNode()], drawn ?? region), reasonField()];
  const limit = () => {
    const limits = {
      region: editor.box().join(),
      ...(now.row.camera ? { camera: now.row.camera } : { path: sourceOf(now.row) }),
    };
    if (tab() === "browse" || tab() === "search") filter(limits);
    else go({ tab: "browse", ...limits, ...NO_ROW }, ["browse"]);
  };
  const add = async () => {
    const done = await addMissed(played ?? now.view, editor.box(), reason);
    if (dialog.open) move({ peek: done.ids[0], view: "" });
  };
  const actions = [
    { label: "List only people here", run: limit },
    { label: "Add as someone who was missed", run: add },
  ];
  const dialog = openDialog("A box on this frame", [editor.element, reason.element], actions, "wide");
}

/** Opens a file at any second, to add someone where nobody was detected. @param {SourceFile} file */
export function addFromFile(file) {
  const second = make("input", { type: "number", min: "0", step: "any", value: "0" });
  const [stage, reason] = [div(""), reasonField()];
  /** @type {{frame: Frame & Moment, editor: ReturnType<typeof boxEditor>} | undefined} */
  let open;

  async function load() {
    const asked = second.value;
    open = undefined;
    stage.replaceChildren(paragraph("waiting", "Loading…"));
    try {
      const frame = await decoded(await ask(`frame/${file.id}${file.video ? `?at=${Number(asked)}` : ""}`));
      if (asked !== second.value) return;
      open = { frame, editor: boxEditor(frame, [frame.image], null) };
      stage.replaceChildren(paragraph("faint", dotted(frame.at, frame.time)), open.editor.element);
    } catch (error) {
      if (asked === second.value) stage.replaceChildren(paragraph("note wrong", messageOf(error)));
    }
  }

  const run = async () => {
    if (!open) throw new Error("There is no frame on show");
    const done = await addMissed(open.frame, open.editor.box(), reason);
    if (dialog.open) go({ tab: "browse", peek: done.ids[0], view: "" });
  };
  second.oninput = load;
  const body = [file.video && labelled("Second", second), stage, reason.element, hint(DISCLOSED)];
  const dialog = openDialog(`Someone who was missed in ${file.path}`, body, [{ label: "Add them", run }], "wide");
  load();
}

/** @param {Partial<ClockHint>} [given] */
export function setClock(given = {}) {
  const names = new Set(cameraNames());
  if (given.camera) names.add(given.camera); // a suggestion may have come before the list of cameras
  const camera = make("select", {}, ...[...names].map((name) => new Option(name, name, false, name === given.camera)));
  const [shows, was] = [given.shows, given.was].map((value = "") =>
    textInput({ value, required: true, placeholder: "2026-03-14 14:03:10" }),
  );
  const reason = reasonField();
  const run = () =>
    correct(
      { type: "clock", camera: camera.value, shows: shows.value, was: was.value },
      reason,
      `set the clock of ${camera.value}`,
    );
  const body = [
    labelled("Camera", camera),
    labelled("Its own clock shows", shows),
    labelled("It really was", was),
    reason.element,
    hint(`The difference applies to all of this camera's footage, in place of any earlier one. ${DISCLOSED}`),
  ];
  openDialog("Set a camera's clock", body, [{ label: "Set the clock", run }]);
}

/** @param {Correction} latest */
export function undoCorrection(latest) {
  const reason = reasonField();
  const run = () => correct({ type: "undo", number: latest.number }, reason);
  openDialog(
    "Undo the latest correction?",
    [paragraph("", sentence(latest.text)), reason.element],
    [{ label: "Undo it", run }],
  );
}
