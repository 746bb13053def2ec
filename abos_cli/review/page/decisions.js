// Accepting, rejecting and clearing, and notes. Each decision carries its subject from the moment that it is made.

import { at, move, tab } from "./address.js";
import { hint, labelled, openDialog } from "./dialog.js";
import { make, paragraph } from "./dom.js";
import { shown, stepOn } from "./list.js";
import { say } from "./notices.js";
import { markOf, submit } from "./queue.js";
import { hasSubject, othersOf, subjectName } from "./store.js";
import { nameSubject } from "./subjects.js";
import { counted } from "./text.js";

const here = () => ({ tab: tab(), row: at("row"), peek: at("peek"), view: at("view") });

/**
 * @param {string} label
 * @param {Change[]} changes
 * @param {Record<string, string>} place
 */
function change(label, changes, place, subject = subjectName()) {
  const reversed = changes.map(({ id, row, was, now }) => ({ id, row, was: now, now: was }));
  const undo = { label, place, path: "decide", body: { subject, changes: reversed } };
  submit({ label, undo, path: "decide", body: { subject, changes, create: Boolean(at("new")) } });
}

/**
 * The mark is made by the view on show, since that is what the reviewer has seen.
 * @param {Row} row
 * @param {View} view
 * @param {boolean | null} accepted null clears the mark
 * @returns {Change}
 */
function changeOf(row, view, accepted) {
  const now = accepted === null ? null : { accepted, ids: [view.id], note: null };
  return { id: view.id, row: row.row, views: row.views, was: markOf(row.row).mark, now };
}

/**
 * @param {Row} row
 * @param {View} view
 * @param {boolean | null} accepted
 */
function mark(row, view, accepted) {
  const made = changeOf(row, view, accepted);
  const verb = accepted === null ? "clear" : accepted ? "accept" : "reject";
  if ((made.was?.accepted ?? null) === accepted) {
    return say(`${row.name} is ${accepted === null ? "unmarked" : `${verb}ed`} for ${subjectName()} already.`);
  }
  const others = accepted ? othersOf(row.row) : [];
  const also = others.length ? `, which is accepted for ${others.join(" and ")} too` : "";
  const loss = made.was?.note ? ", and drop its note" : "";
  change(`${verb} ${row.name} for ${subjectName()}${also}${loss}`, [made], here());
}

/** Decides on the sighting on show, and moves to the next row. @param {boolean | null} accepted */
export function decide(accepted) {
  const now = shown();
  if (!now) return say("No sighting is on show, so nothing was marked.");
  const act = () => {
    mark(now.row, now.view, accepted);
    const leavesTheList = tab() === "route" || tab() === "rejected";
    if (!at("peek") && (accepted !== null || leavesTheList)) stepOn();
  };
  if (hasSubject()) act();
  else if (accepted !== null) nameSubject(`${accepted ? "Accept" : "Reject"} ${now.row.name} for whom?`, act);
}

/** Makes a new subject of the sighting on show, whoever is open now. */
export function startSubject() {
  const now = shown();
  if (!now) return;
  const begin = () => {
    if (tab() !== "browse") move({ tab: "search" });
    mark(now.row, now.view, true);
  };
  nameSubject(`A new subject, starting from ${now.row.name}`, begin, true);
}

/** Accepts the undecided sightings of a person's row, as one decision. @param {Row[]} members */
export function acceptAll(members) {
  if (!hasSubject()) return nameSubject("Accept them for whom?", () => acceptAll(members));
  const open = members.filter((row) => !markOf(row.row).mark);
  if (!open.length) return say(`All of them are decided for ${subjectName()} already.`);
  const label = `accept ${counted(open.length, "sighting")} for ${subjectName()}`;
  const figure = (/** @type {Row} */ row) =>
    make(
      "figure",
      {},
      make("img", { src: `api/small/${row.id}`, alt: "" }),
      make("figcaption", {}, [row.name, ...othersOf(row.row)].join(" · ")),
    );
  const run = () =>
    change(
      label,
      open.map((row) => changeOf(row, row, true)),
      here(),
    );
  openDialog(
    `Accept ${counted(open.length, "sighting")} for ${subjectName()}?`,
    [
      paragraph("", "They were grouped by appearance alone. Check that each is the subject."),
      make("div", { className: "thumbnails" }, ...open.map(figure)),
    ],
    [{ label: "Accept them", run }],
    "wide",
  );
}

export function editNote() {
  const row = shown()?.row;
  const was = row && markOf(row.row).mark;
  if (!row || !was) return say("A note goes on a mark: accept or reject the sighting first.");
  const [subject, place] = [subjectName(), here()];
  const input = make("input", { type: "text", value: was.note ?? "", maxLength: 2000, autocomplete: "off" });
  const run = () => {
    const note = input.value.trim().replace(/\s+/g, " ").normalize() || null;
    const made = { id: was.ids[0], row: row.row, was, now: { ...was, note } };
    if (note !== was.note) change(`${note ? "note" : "no note"} on ${row.name} for ${subject}`, [made], place, subject);
  };
  const body = [labelled("Note", input), hint("The route and the hand-over show it.")];
  openDialog(`A note on ${row.name}, for ${subject}`, body, [{ label: "Save", run }]);
}
