// The page's state, and what each button and key does. Decisions live in the store; this keeps only what to undo.

import { $, answerOf, ask, make, placed, toast } from "./common.js";
import { handlers, play, showDetail, shownView, step, stop } from "./detail.js";
import { handOver, preview } from "./handover.js";
import { columns, showChosen, showMark, showMarks, showRows, showTimeline } from "./rows.js";

const PAGE = { browse: 200, search: 60 };
const TABS = ["browse", "search", "route", "rejected"];
const NOTHING = {
  search: "To search, accept a sighting under Browse, or add a picture of the person.",
  route: "Nothing has been accepted for this subject yet.",
  rejected: "Nothing has been rejected for this subject.",
};
const filters = $("#filters");
const state = { tab: "browse", rows: [], chosen: undefined, region: null, top: 0, undoable: [], loads: 0, changes: 0 };
let subject = { name: "", pictures: [], accepted: [], marks: {} };
let marking = Promise.resolve(); // marks go to the server one after another, in the order of the keys

const options = (names, any) => [...(any ? [new Option(any, "")] : []), ...names.map((name) => new Option(name, name))];
const remember = () => history.replaceState(null, "", `#${new URLSearchParams({ subject: subject.name, tab: state.tab })}`);

function showSubject(now) {
  const before = subject;
  subject = now;
  if (`${before.pictures}` !== `${now.pictures}`) {
    const remove = (number) => () => change(() => ({ remove_picture: [number] })).then(() => load());
    $("#pictures").replaceChildren(...now.pictures.map((number) => make("button", { title: "Remove this picture", onclick: remove(number) }, make("img", { src: `api/picture/${number}`, alt: "Remove this picture" }))));
  }
  const accepted = now.accepted.length;
  $("#accepted-count").textContent = accepted || "";
  $("#rejected-count").textContent = Object.keys(now.marks).length - accepted || "";
  $("#export").disabled = !accepted;
  $("#undo").disabled = !state.undoable.length;
  const picture = now.pictures.length ? `api/picture/${now.pictures[0]}` : accepted ? `api/small/${now.accepted[0]}` : "";
  $("#query").hidden = !picture;
  if (picture && $("#query img").getAttribute("src") !== picture) $("#query img").src = picture;
  $("#query figcaption").textContent = now.name;
  showMarks(now.marks);
  showMark($("#verdict"), now.marks[state.chosen?.row]);
}

// Another page, or a command, may have marked meanwhile.
async function refresh(name = subject.name) {
  const own = ++state.changes;
  await marking;
  const answer = await ask(`subject?${new URLSearchParams({ name })}`);
  if (own !== state.changes) return;
  const names = [...new Set([...answer.subjects, answer.subject.name])].filter((each) => each);
  if (JSON.stringify([...$("#subject").options].map((each) => each.value)) !== JSON.stringify(["", ...names])) $("#subject").replaceChildren(...options(names, "none chosen"));
  $("#subject").value = answer.subject.name;
  showSubject(answer.subject);
  remember();
}

function choose(row, focus = true) {
  state.chosen = row;
  showChosen(row, focus);
  showMark($("#verdict"), subject.marks[row.row]);
  showDetail(row);
}

async function load(tab = state.tab, more = false) {
  const own = ++state.loads;
  Object.assign(state, { tab, top: (more ? state.top : 0) + (PAGE[tab] ?? 1) });
  for (const button of document.querySelectorAll("[data-tab]")) button.ariaCurrent = `${button.dataset.tab === tab}`;
  document.body.dataset.showing = tab;
  $("#apply").textContent = tab === "search" ? "Search again" : "Show";
  $("#region").hidden = !state.region;
  $("#list").ariaBusy = "true";
  remember();
  await marking;
  const marked = Object.keys(subject.marks).length;
  const possible = { browse: true, search: subject.pictures.length || subject.accepted.length, route: marked, rejected: marked }[tab];
  const body = { ...Object.fromEntries(new FormData(filters)), region: state.region, top: state.top, subject: subject.name };
  const answer = possible ? await ask(tab, body).catch((error) => ({ rows: [], wrong: [error.message] })) : { rows: [] };
  if (own !== state.loads) return;
  const empty = !answer.rows.length && !answer.wrong && !answer.remarks?.length;
  const remarks = empty ? [possible && tab === "search" ? "Everything that passes the filters has been reviewed." : NOTHING[tab]] : answer.remarks;
  const notes = Object.entries({ wrong: answer.wrong, verdict: answer.verdict, remark: remarks });
  $("#notes").replaceChildren(...notes.flatMap(([className, texts]) => (texts ?? []).map((text) => make("p", { className }, text))));
  const kept = more && answer.rows.find((row) => row.row === state.chosen?.row);
  state.rows = answer.rows;
  showRows(state.rows, choose);
  showTimeline(answer.timeline, state.rows, choose);
  showMarks(subject.marks);
  $("#more").hidden = !answer.more;
  $("#list").ariaBusy = "false";
  if (state.rows.length) choose(kept || state.rows[0], !filters.contains(document.activeElement));
  else [state.chosen, $("#detail").hidden] = [stop(), true];
  if (!more) $("#scroller").scrollTop = 0;
}

async function turnTo(name, tab) {
  state.undoable = [];
  await refresh(name);
  await load(tab ?? (subject.pictures.length || subject.accepted.length ? "search" : "browse"));
}

async function newSubject() {
  const field = $("#naming input");
  field.value = "";
  if (!(await answerOf($("#naming"))) || !field.value.trim()) return false;
  state.undoable = [];
  await refresh(field.value.trim().replace(/\s+/g, " "));
  return true;
}

function change(what, done = () => {}) {
  const name = subject.name;
  state.changes++;
  const sent = marking.then(async () => {
    const marks = subject.marks;
    const now = await ask("mark", { subject: name, ...what() });
    done(marks);
    if (subject.name === name) showSubject(now);
  });
  marking = sent.catch(() => {});
  return sent;
}

const act = (accepted) => (accepted === undefined ? "clear" : accepted ? "accept" : "reject");

// The mark is made by the view that is on show, since that is what the reviewer has seen.
async function decide(accepted) {
  const row = state.chosen;
  if (!row || (accepted === undefined && !subject.name)) return;
  const id = shownView()?.id ?? row.id;
  if (!subject.name && !(await newSubject())) return;
  const sent = change(() => ({ [act(accepted)]: [id] }), (marks) => state.undoable.push({ row, id, was: marks[row.row] }));
  if (accepted !== undefined && state.tab === "search") move(1);
  await sent;
}

async function undo() {
  await marking;
  const last = state.undoable.at(-1);
  if (!last) return toast("There is nothing to undo.");
  await change(() => ({ [act(last.was)]: [last.id] }), () => state.undoable.pop());
  choose(last.row);
  toast("Undone.");
}

function move(by) {
  const place = state.rows.findIndex((row) => row.id === state.chosen?.id);
  const next = state.rows[Math.max(0, Math.min(state.rows.length - 1, place + by))];
  if (next && next !== state.chosen) choose(next);
}

async function addPicture(file, box) {
  if (!file || (!subject.name && !(await newSubject()))) return;
  const answer = await ask(`picture?${new URLSearchParams({ subject: subject.name, ...(box && { box }) })}`, file);
  if (!answer.choices) return turnTo(answer.name, "search");
  $("#choosing img").src = answer.picture;
  $("#choosing .frame").style.setProperty("--shape", answer.width / answer.height);
  const choices = answer.choices.map((each, place) => placed(make("button", { className: "box", value: each.join(), ariaLabel: `Person ${place + 1}` }), each, answer));
  $("#choosing .boxes").replaceChildren(...choices);
  const chosen = await answerOf($("#choosing"));
  if (chosen) await addPicture(file, chosen);
}

const enlarge = (on) => document.body.classList.toggle("enlarged", on);
const KEYS = {
  a: () => decide(true), r: () => decide(false), c: () => decide(undefined), u: undo,
  p: play, h: () => state.chosen && preview(state.chosen.id), ",": () => step(-1), ".": () => step(1), e: () => enlarge(), escape: () => enlarge(false),
  s: () => load("search"), "?": () => $("#keys").showModal(),
  arrowleft: () => move(-1), arrowright: () => move(1), arrowup: () => move(-columns()), arrowdown: () => move(columns()),
  home: () => move(-Infinity), end: () => move(Infinity),
  ...Object.fromEntries(TABS.map((tab, place) => [place + 1, () => load(tab)])),
};

addEventListener("keydown", (event) => {
  const key = event.key === " " && event.target.matches(".card") ? "p" : event.key.toLowerCase();
  const typing = event.target.matches("input:not([type=range]), select") || (event.target.matches("input") && key.length > 1);
  if (typing || event.ctrlKey || event.metaKey || event.altKey || $("dialog[open]") || !Object.hasOwn(KEYS, key)) return;
  event.preventDefault();
  if (!event.repeat || !"arcu".includes(key)) KEYS[key](); // a key that is held down marks one row
});

for (const [id, key] of Object.entries({ accept: "a", reject: "r", clear: "c", undo: "u", enlarge: "e", preview: "h", help: "?" })) $(`#${id}`).onclick = KEYS[key];
for (const button of document.querySelectorAll("[data-tab]")) button.onclick = () => load(button.dataset.tab);
$("#subject").onchange = (event) => turnTo(event.target.value);
$("#new-subject").onclick = async () => (await newSubject()) && load("browse");
$("#add-picture").onclick = () => $("#file").click();
$("#file").onchange = (event) => addPicture(event.target.files[0]).finally(() => (event.target.value = ""));
$("#export").onclick = () => marking.then(() => handOver(subject));
$("#more").onclick = () => load(state.tab, true);
$("#region").onclick = () => handlers.region(null);
filters.onsubmit = (event) => (event.preventDefault(), document.activeElement.blur(), load());
filters.onchange = (event) => event.target.matches("select") && load();
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => (event.preventDefault(), addPicture(event.dataTransfer.files[0])));
addEventListener("paste", (event) => addPicture(event.clipboardData.files[0]));

handlers.pick = async (person) => choose(state.rows.find((row) => row.id === person.id) ?? (await ask(`sighting/${person.id}`)).row);
handlers.region = (region) => {
  state.region = region;
  if (region && state.chosen.camera) filters.elements.camera.value = state.chosen.camera;
  load(state.tab in PAGE ? state.tab : "browse");
};

const [about, start] = [await ask("case"), new URLSearchParams(location.hash.slice(1))];
$("#store").textContent = about.store;
filters.elements.camera.append(...options(about.cameras, "all"));
for (const part of ["upper", "lower"]) filters.elements[part].append(...options(about.colours, "any"));
await turnTo(start.get("subject") ?? "", TABS.find((tab) => tab === start.get("tab")));
setInterval(() => document.hidden || $("dialog[open]") || refresh().catch(() => {}), 3000);
