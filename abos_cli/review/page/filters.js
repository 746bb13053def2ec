// The filters of a list, and what is said above it: all that limits it, and the verdict.

import { at, go, tab } from "./address.js";
import { checkbox, hint, labelled, openDialog, textInput } from "./dialog.js";
import { $, bullets, button, changed, div, fill, make, onClick, paragraph, write } from "./dom.js";
import { runJob } from "./jobs.js";
import {
  BROWSING,
  basisOf,
  FILTERS,
  fieldsAt,
  listReply,
  NO_ROW,
  question,
  rowsWanted,
  searchAgain,
  sightingOf,
} from "./list.js";
import { awaited, say } from "./notices.js";
import { saved } from "./queue.js";
import { ask, replies } from "./server.js";
import { state, subjectName } from "./store.js";
import { counted, period, sentence } from "./text.js";

const form = /** @type {HTMLFormElement} */ ($("#filters"));
const control = (/** @type {string} */ name) => /** @type {HTMLInputElement} */ (form.elements.namedItem(name));
const TYPED = ["words", "camera", "after", "before"];

const cameras = replies(1, async () => /** @type {string[]} */ ((await ask("cameras")).cameras));
const unexamined = replies(8, (text) => /** @type {Promise<Unexamined>} */ (ask("unexamined", JSON.parse(text))));

export const cameraNames = () => cameras("", state.revision).value ?? [];

/** Changes the current tab's filters. A region is of one camera's picture, so it goes with the camera or the file. @param {Record<string, string | number>} changes */
export function filter(changes) {
  const moved = ["camera", "path"].some((name) => name in changes && changes[name] !== at(name));
  go({ ...(moved && { region: "" }), ...changes, ...NO_ROW, top: "" });
}

function applyForm() {
  const typed = Object.fromEntries(TYPED.map((name) => [name, control(name).value.trim()]));
  if (tab() === "search") return filter({ ...typed, words: "", round: Date.now().toString(36) });
  const people = control("people").checked && !typed.words ? "1" : "";
  filter({ ...typed, people, ...((typed.words || people) && { like: "" }) });
}

function moreFilters() {
  const path = textInput({ value: at("path"), placeholder: "door/*.mp4" });
  const confidence = make("input", { type: "number", min: "0", max: "1", step: "any", value: at("confidence") });
  const body = [
    labelled("File: a name, a folder or a pattern", path),
    labelled("Least confidence that a box holds a person, from 0 to 1", confidence),
    hint("For a region, choose a row and then “Draw a box”."),
  ];
  openDialog("More filters", body, [
    { label: "Apply", run: () => filter({ path: path.value.trim(), confidence: confidence.value }) },
  ]);
}

async function showVocabulary() {
  const kinds = /** @type {[string, string[]][]} */ ((await ask("vocabulary")).kinds);
  const rows = kinds.flatMap(([kind, words]) => [make("dt", {}, kind), make("dd", {}, words.join(", "))]);
  const how = hint(
    "Put a colour before its garment, and a comma between things. Plurals, common synonyms, “or” and “no hat” work too.",
  );
  openDialog("The words that abos knows", [how, make("dl", {}, ...rows)], [], "wide");
}

function saveList() {
  const asked = { ...question(), top: rowsWanted() };
  const forms = {
    report: "A report, as one web page",
    sheet: "A sheet of thumbnails, as a picture",
    csv: "A table, as CSV",
  };
  const kind = make("select", {}, ...Object.entries(forms).map(([value, text]) => new Option(text, value)));
  const whole = checkbox("Whole scenes, with nobody hidden");
  const run = async () => {
    await saved();
    const { path } = (await runJob("save", { ...asked, form: kind.value, whole_scenes: whole.input.checked })).result;
    if (!path) throw new Error("There are no rows, so nothing was written");
    say(`Wrote ${path}`);
  };
  const again = tab() === "search" && hint("The search is made again, so what you have marked since is left out.");
  openDialog(
    "Save this list",
    [
      labelled("As", kind),
      whole.element,
      again,
      listReply()?.value?.more && hint(`It will hold the first ${counted(asked.top, "row")}.`),
    ],
    [{ label: "Write the file", run }],
  );
}

function drawForm() {
  form.hidden = $("#show-filters").hidden = tab() !== "browse" && tab() !== "search";
  $("#filters .words").hidden = $("#by-person").hidden = tab() !== "browse";
  write("#apply", tab() === "search" ? "Search again" : "Show");
  const names = [...new Set([...cameraNames(), at("camera")])].filter(Boolean);
  fill("#filters select", names, () => [
    new Option("All", ""),
    ...names.map((name) => new Option(name, name, false, name === at("camera"))),
  ]);
  if (!changed(form, [tab(), ...[...TYPED, "people"].map(at)])) return;
  for (const name of TYPED) control(name).value = at(name);
  control("people").checked = Boolean(at("people"));
}

/** The filters in force, each with a button that lifts it. */
function chips() {
  /** @type {Record<string, string>} */
  const labels = {
    words: "ranked by likeness to",
    like: "ranked by likeness to",
    camera: "only camera",
    after: "from",
    before: "to",
    path: "only file",
    region: "only region",
    confidence: "confidence at least",
  };
  const inForce = Object.entries(fieldsAt(Object.keys(labels))).map(([name, value]) => {
    const text = `${labels[name]} ${name === "like" ? (sightingOf(value).value?.row.name ?? "…") : value}`;
    return button(`${text} ×`, () => filter({ [name]: "" }), {
      className: "chip",
      ariaLabel: `Lift: ${text}`,
    });
  });
  return inForce.length > 0 && div("line", ...inForce);
}

/** @param {Unexamined} left */
function unexaminedNote({ files, file_count, hours, hour_count }) {
  const amounts = [file_count && counted(file_count, "file"), hour_count && counted(hour_count, "period")];
  const named = [
    ...hours.map(
      (span) =>
        `${span.camera ?? "No camera named"}: ${period(span.start, span.end)} (${span.length}${span.skimmed ? `, only ${span.skimmed}` : ""})`,
    ),
    ...files.map((file) => `${file.path}, ${file.state}: ${file.reason}`),
  ];
  const rest = file_count + hour_count - named.length;
  const brief = [
    ...hours.map((span) => `${span.camera ?? ""} ${period(span.start, span.end)}`),
    ...files.map((file) => file.path.split(/[\\/]/).at(-1)),
  ];
  const summary = make(
    "summary",
    {},
    make(
      "b",
      {},
      `Not ${hours.some((span) => span.skimmed) ? "wholly " : ""}examined (${amounts.filter(Boolean).join(", ")}): `,
    ),
    brief.join("; "),
  );
  return (
    named.length > 0 &&
    make(
      "details",
      { className: "note warning" },
      summary,
      bullets([...named, rest && `and ${rest} more, on the Footage tab`]),
    )
  );
}

/** @param {string[]} notes */
function clocksNote(notes) {
  const summary = make("summary", {}, make("b", {}, `${counted(notes.length, "corrected clock")}: `), notes[0]);
  return make("details", { className: "note" }, summary, bullets(notes));
}

/** Why a tab has no list, or an empty one. */
function whyEmpty() {
  const name = subjectName();
  if (tab() === "search" && listReply())
    return `Every sighting${at("camera") || at("after") || at("before") || at("path") || at("confidence") ? " within these limits" : ""} has been reviewed for ${name}.`;
  if (tab() === "search")
    return `To search${name && ` for ${name}`}, accept a sighting under Browse, or add a picture of the person.`;
  return name
    ? `Nothing has been ${tab() === "route" ? "accepted" : "rejected"} for ${name}.`
    : "Choose a subject first.";
}

export function drawFilters() {
  drawForm();
  const reply = listReply();
  const list = reply?.value;
  const limits = fieldsAt([...FILTERS, ...BROWSING]);
  fill("#limits", [tab(), JSON.stringify(limits), at("like") && sightingOf(at("like")).value], () => [chips()]);

  const left =
    list && tab() !== "rejected"
      ? unexamined(JSON.stringify({ tab: "browse", ...fieldsAt(["camera", "after", "before"]) }), state.revision)
      : undefined;
  fill("#unexamined", [left?.value, left?.error], () => [
    left?.value ? unexaminedNote(left.value) : left?.error && awaited(left),
  ]);

  const stale = tab() === "search" && list && list.basis !== basisOf();
  $("#stale").hidden = !stale;
  const caveats = [Object.keys(fieldsAt(FILTERS)).length && "within these limits", stale && "before your latest marks"];
  const caveat = caveats.some(Boolean) ? ` (Judged ${caveats.filter(Boolean).join(", and ")}.)` : "";
  fill("#verdict", [reply, list, reply?.error, tab(), subjectName(), caveat], () => [
    reply && awaited(reply, tab() === "search" || at("words") || at("like") ? "Searching…" : "Loading…"),
    list?.verdict.length && paragraph("note verdict", list.verdict.join(" ") + caveat),
    list?.clock_notes.length && clocksNote(list.clock_notes),
    ...(list?.remarks ?? []).map((text) => paragraph("note", sentence(text))),
    (!reply || (list && !list.rows.length && !list.remarks.some((text) => text.startsWith("No rows")))) &&
      paragraph("empty", whyEmpty()),
  ]);
  $("#save-list").hidden = !list?.rows.length || tab() === "rejected";
}

form.onsubmit = (event) => {
  event.preventDefault();
  applyForm();
  $("#rows").focus();
};
control("camera").onchange = () => form.requestSubmit();
control("people").onchange = () => {
  control("words").value = "";
  form.requestSubmit();
};
$("#show-filters").onclick = () => {
  $("#show-filters").ariaExpanded = String($("#list").classList.toggle("filtering"));
};
onClick($("#vocabulary"), showVocabulary);
onClick($("#more-filters"), moreFilters);
onClick($("#save-list"), saveList);
onClick($("#stale"), searchAgain);
