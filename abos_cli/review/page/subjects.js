// The subject in the page's header: choosing, naming, renaming and deleting one, its note and its pictures.

import { at, go, move } from "./address.js";
import { hint, labelled, openDialog, textInput } from "./dialog.js";
import { $, button, div, fill, make, onClick, paragraph } from "./dom.js";
import { runJob } from "./jobs.js";
import { say } from "./notices.js";
import { forgetUndo, renameInUndo, saved, submit } from "./queue.js";
import { ask } from "./server.js";
import { adopt, hasSubject, markedIds, state, subject, subjectName } from "./store.js";
import { counted } from "./text.js";

const picker = /** @type {HTMLSelectElement} */ ($("#subject"));

/** Opens a subject. The tabs that showed the last one's rows start afresh. @param {string} name */
export const openSubject = (name, isNew = false, place = {}) =>
  go({ subject: name, new: isNew ? 1 : "", ...place }, ["search", "route", "rejected"]);

export const labelInput = (value = "") => textInput({ value, maxLength: 80, placeholder: "red-jacket" });

/**
 * The label as the store spells it, and whether it is a subject already.
 * @param {string} label
 * @returns {Promise<{name: string, exists: boolean}>}
 */
export async function checkLabel(label, mustBeNew = false) {
  const found = await ask("name", { subject: label });
  if (mustBeNew && found.exists) throw new Error(`There is a subject ${found.name} already; give another label`);
  return found;
}

/**
 * Asks for a label, opens that subject, and goes on.
 * @param {string} title
 * @param {() => void} [then]
 */
export function nameSubject(title, then, mustBeNew = false) {
  const input = labelInput(hasSubject() ? "" : at("subject"));
  const run = async () => {
    const { name, exists } = await checkLabel(input.value, mustBeNew);
    if (!dialog.open) return;
    openSubject(name, !exists, then ? {} : { tab: "browse" });
    then?.();
  };
  const known = mustBeNew ? [] : state.subjects.map((each) => each.name);
  const body = [
    labelled("A label for the person you are looking for", input),
    known.length && hint(`Or one that you have: ${known.join(", ")}.`),
  ];
  const dialog = openDialog(title, body, [{ label: "Begin", run }]);
}

/** @param {Subject} doomed */
function confirmDeleting(doomed) {
  const [accepted, rejected] = [true, false].map((x) => markedIds(x, doomed).length);
  const what = `${accepted} accepted and ${counted(rejected, "rejected sighting")}, ${counted(doomed.pictures.length, "picture")} and all notes`;
  const run = async () => {
    await saved();
    await runJob("subject/delete", { subject: doomed.name });
    forgetUndo((act) => act.body.subject === doomed.name);
    if (at("subject").toLowerCase() === doomed.name.toLowerCase()) openSubject("");
    say(`Deleted the subject ${doomed.name}.`);
  };
  const body = [
    paragraph("", `Its marks go with it: ${what}. This cannot be undone.`),
    hint("The footage, the log and earlier hand-overs stay."),
  ];
  openDialog(`Delete ${doomed.name}?`, body, [{ label: `Delete ${doomed.name}`, kind: "danger", run }]);
}

/**
 * @param {string} name
 * @param {number} picture
 */
function confirmRemoving(name, picture) {
  const run = async () => {
    adopt(await ask("subject/remove-picture", { subject: name, picture }));
    say(`Removed a picture from ${name}.`);
  };
  const body = [
    div("thumbnails", make("img", { src: `api/picture/${picture}`, alt: "The picture" })),
    paragraph("", "This cannot be undone, but you can add it again from its file."),
  ];
  openDialog(`Remove this picture from ${name}?`, body, [{ label: "Remove it", kind: "danger", run }]);
}

function editSubject() {
  const own = subject();
  if (!own) return;
  const [label, note] = [labelInput(own.name), textInput({ value: own.note ?? "", maxLength: 2000 })];
  const run = async () => {
    await saved();
    let name = own.name;
    if (label.value !== name) {
      const renamed = await ask("subject/rename", { subject: own.name, name: label.value });
      name = renamed.name;
      renameInUndo(own.name, name);
      adopt(renamed.state);
      if (dialog.open) move({ subject: name });
      say(`Renamed ${own.name} to ${name}.`);
    }
    if (note.value === (own.note ?? "")) return;
    const act = (/** @type {string | null} */ was, /** @type {string | null} */ now) => ({
      label: `note on ${name}`,
      path: "subject/note",
      body: { subject: name, was, now },
    });
    submit({ ...act(own.note, note.value), undo: act(note.value, own.note) });
  };
  const instead = (/** @type {() => void} */ act) => () => {
    dialog.close();
    act();
  };
  const pictures = own.pictures.map((number, n) =>
    make(
      "figure",
      {},
      make("img", { src: `api/picture/${number}`, alt: `Picture ${n + 1}` }),
      button(
        "Remove…",
        instead(() => confirmRemoving(own.name, number)),
        { ariaLabel: `Remove picture ${n + 1}` },
      ),
    ),
  );
  const body = [
    labelled("Label", label),
    labelled("Note, for the route and the hand-over", note),
    pictures.length && div("thumbnails", ...pictures),
    div(
      "line",
      button(
        "Delete this subject…",
        instead(() => confirmDeleting(own)),
        { className: "risky" },
      ),
    ),
  ];
  const dialog = openDialog(`The subject ${own.name}`, body, [{ label: "Save", run }]);
}

export function drawSubject() {
  const [own, name] = [subject(), subjectName()];
  if (own && at("new")) move({ new: "" });
  const names = state.subjects.map((each) => each.name);
  const unstored = name && !own ? `${name} (${at("new") ? "new" : "not in the store"})` : "";
  fill("#subject", [...names, unstored], () => [
    new Option("No subject", ""),
    ...names.map((each) => new Option(each, each)),
    unstored && new Option(unstored, name),
  ]);
  if (picker.value !== name) picker.value = name;
  $("#edit-subject").hidden = !own;
  document.title = [name, "abos review"].filter(Boolean).join(" · ");
}

picker.onchange = () => {
  openSubject(picker.value);
  $("#rows").focus(); // or the next A or R would choose another subject by its first letter
};
onClick($("#new-subject"), () => nameSubject("A new subject", undefined, true));
onClick($("#edit-subject"), editSubject);
