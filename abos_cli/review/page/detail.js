// The sighting on show: beside the subject, in its frame, view by view; and the buttons that decide on it.

import { at, go, move } from "./address.js";
import { drawBox, join, split } from "./corrections.js";
import { acceptAll, editNote, startSubject } from "./decisions.js";
import { openDialog } from "./dialog.js";
import { $, button, div, fill, make, paragraph, write } from "./dom.js";
import { cropOf, framed, onDrag, outline, placed } from "./frame.js";
import { pillElement, pillsOf } from "./grid.js";
import { allRows, chosenIndex, NO_ROW, sceneOf, shown, sightingOf } from "./list.js";
import { awaited } from "./notices.js";
import { loadedSighting, moves, playback, showView, viewIndex } from "./player.js";
import { preview } from "./preview.js";
import { markOf } from "./queue.js";
import { hasSubject, othersOf, subjectName, subjectPictures } from "./store.js";
import { counted, dotted, momentOf, whenOf, whereOf } from "./text.js";

const scrubber = /** @type {HTMLInputElement} */ ($("#scrubber"));

/** Shows another sighting, and keeps the reviewer's place in the list. @param {View} view */
const peek = (view) => go({ peek: view.id, view: "" });

/** @param {Row} row */
function facts(row) {
  const note = markOf(row.row).mark?.note;
  const others = othersOf(row.row);
  const extent = row.views > 1 && counted(row.views, "view") + (row.files > 1 ? ` in ${row.files} files` : "");
  const score = row.similarity === undefined ? "" : `similarity ${row.similarity.toFixed(2)}`;
  const remarks = [
    others.length && `Already accepted for ${others.join(" and ")}.`,
    row.beside_query && "Seen beside the subject, so someone else.",
    row.repeats && `Never moves; also in ${counted(row.repeats, "other file")}.`,
    row.missing && "Its file is missing.",
    ...row.corrections,
    note && `Note: ${note}`,
  ].filter(Boolean);
  return [
    paragraph(
      "faint",
      dotted(
        extent,
        row.fragment && "a fragment",
        score,
        row.strangers && `strangers as high: ${row.strangers}`,
        row.ending,
      ),
    ),
    paragraph("faint", dotted(row.path, row.copies.length && `copies: ${row.copies.join(", ")}`, ...row.clock_notes)),
    remarks.length && paragraph("note warning", remarks.join(" ")),
  ];
}

/**
 * @param {Scene | Played} frame
 * @param {Box | null} box
 * @param {View} view
 */
function sceneElement(frame, box, view) {
  const others = ("people" in frame ? frame.people : []).filter((person) => person.id !== view.id);
  const region = at("region").split(",").map(Number);
  const element = framed(
    frame,
    frame.image,
    region.length === 4 && outline("region", region, frame),
    box && outline("own", box, frame),
    ...others.map((person) =>
      placed(
        button("", () => peek(person), { className: "box", ariaLabel: `Look at ${person.name}`, title: person.name }),
        person.box,
        frame,
      ),
    ),
  );
  onDrag(element, frame, (drawn) => drawBox(drawn));
  return element;
}

/** @param {NonNullable<ReturnType<typeof shown>>} now */
function drawPictures({ row, view }) {
  const [scene, played, [reference]] = [sceneOf(view.id), playback()?.frame, subjectPictures()];
  const [frame, box] = played ? [played, played.box] : [scene.value, view.box];
  $("#reference").hidden = !reference;
  fill("#reference", [reference, subjectName()], () => [
    reference && make("img", { src: reference, alt: "" }),
    make("figcaption", {}, subjectName()),
  ]);
  fill("#crop", [view.id, row.name, frame], () => [
    frame
      ? box
        ? cropOf(frame, box, row.name)
        : paragraph("unseen", "Not in sight")
      : make("img", { src: `api/small/${view.id}`, alt: row.name }),
    make("figcaption", {}, row.name),
  ]);
  fill("#scene", [view.id, frame, scene.error, at("region")], () => [
    frame ? sceneElement(frame, box, view) : awaited(scene),
  ]);
  $("#scene").ariaBusy = String(!frame && !scene.error);
  write("#moment", momentOf(played ?? view));
}

export function showAllViews() {
  const sighting = loadedSighting();
  if (!sighting) return;
  const figures = sighting.views.map((view, n) => {
    const pick = () => {
      dialog.close();
      showView(n);
    };
    const picture = make("img", { src: `api/small/${view.id}`, loading: "lazy", alt: "" });
    const label = `View ${n + 1}, ${momentOf(view)}`;
    return make("figure", {}, button(picture, pick, { ariaLabel: label }), make("figcaption", {}, momentOf(view)));
  });
  const title = `${sighting.row.name}: ${counted(figures.length, "view")}`;
  const how = paragraph("hint", "If it turns into someone else, choose their first view, and then “Split”.");
  const dialog = openDialog(title, [div("thumbnails", ...figures), how], [], "wide");
}

/** @param {NonNullable<ReturnType<typeof shown>>} now */
function drawViews({ row, reply }) {
  const [sighting, index, current] = [reply.value, viewIndex(), playback()];
  $("#player").hidden = $("#views").hidden = !moves(row);
  for (const control of [scrubber, $("#all-views")]) control.toggleAttribute("disabled", !sighting);
  write("#play span", current && !current.paused ? "Pause" : "Play");
  write("#all-views span", counted(row.views, "view"));
  Object.assign(scrubber, { max: row.views - 1, value: index, ariaValueText: `View ${index + 1} of ${row.views}` });
  fill("#views", [sighting, reply.error], () => [
    reply.error && awaited(reply),
    ...(sighting?.strip ?? []).map(({ place, picture }) =>
      button(make("img", { src: picture, alt: "" }), () => showView(place), {
        ariaLabel: `View ${place + 1}`,
        tabIndex: -1,
      }),
    ),
  ]);
}

/** The sightings that the chosen row groups as one person. @param {Row | undefined} listed */
function drawMembers(listed, /** @type {Row} */ row) {
  const members = (listed?.members?.length ?? 0) > 1 ? (listed?.members ?? []) : [];
  fill("#members", [listed], () => [
    members.length && button(`Accept all ${members.length}…`, () => acceptAll(members)),
    ...members.map((each) =>
      button(make("img", { src: `api/small/${each.id}`, alt: "", loading: "lazy" }), () => peek(each), {
        className: "member",
        ariaLabel: `Look at ${each.name}`,
        title: dotted(each.name, whereOf(each), whenOf(each)),
      }),
    ),
  ]);
  for (const [n, element] of $("#members").querySelectorAll(".member").entries()) {
    element.ariaCurrent = String(members[n].row === row.row);
    element.setAttribute("data-mark", pillsOf(members[n])[0]?.[0] ?? "");
  }
}

/** @param {Row} row */
function tools(row) {
  const like = () => go({ tab: "browse", like: row.id, ...NO_ROW }, ["browse"]);
  return [
    button("Note", editNote, { title: "N" }),
    button("More like this", like),
    button("Start a subject", startSubject),
    button("Draw a box", () => drawBox(), { title: "B: a region to keep to, or someone who was missed" }),
    row.views > 1 && button("Split", split),
    (row.entry || row.frame !== null) && button("Join", join),
    moves(row) && button("As handed over", () => preview(row), { title: "H" }),
  ];
}

export function drawDetail() {
  const [now, rows, id] = [shown(), allRows(), at("peek") || at("row")];
  const index = chosenIndex(rows);
  const absent = !now && id ? sightingOf(id) : undefined;
  fill("#no-detail", [absent, absent?.error], () => [absent && awaited(absent)]);
  [$("#detail").hidden, $("#no-detail").hidden] = [!now, Boolean(now)];
  document.body.classList.toggle("enlarged", Boolean(now && at("enlarged")));
  $("#enlarge").ariaPressed = String(Boolean(at("enlarged")));
  if (!now) return;

  const { row } = now;
  const [pills, { mark }] = [pillsOf(row), markOf(row.row)];
  $("#detail").dataset.id = String(row.id);
  fill("#title", [row], () => [make("b", {}, row.name), ` ${dotted(whereOf(row), whenOf(row))}`]);
  fill("#pills", [pills.join()], () => pills.map(pillElement));
  fill("#facts", [row, mark?.note, othersOf(row.row).join()], () => facts(row));
  const back = index < 0 ? "Back to the list" : `Back to row ${index + 1}`;
  fill("#aside", [at("peek") && back, index < 0 && rows.length > 0], () => [
    at("peek")
      ? button(`← ${back}`, () => move({ peek: "", view: "" }))
      : index < 0 && rows.length > 0 && make("span", { className: "pill plain" }, "not in this list"),
  ]);
  drawPictures(now);
  drawViews(now);
  drawMembers(rows[index], row);
  fill("#tools", [row], () => tools(row));
  const whom = hasSubject() ? ` for ${subjectName()}` : "…";
  write("#accept span", `Accept${whom}`);
  write("#reject span", `Reject${whom}`);
  $("#clear").toggleAttribute("disabled", !mark);
}

scrubber.oninput = () => showView(scrubber.valueAsNumber);
