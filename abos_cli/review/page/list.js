// The list that the address asks for, the row that is chosen in it, and moving through it.

import { at, go, LIST_TABS, move, tab } from "./address.js";
import { saved } from "./queue.js";
import { ask, decoded, replies } from "./server.js";
import { markedIds, state, subject, subjectNamed } from "./store.js";
import { counted, period } from "./text.js";

export const FILTERS = ["camera", "after", "before", "path", "region", "confidence"];
export const BROWSING = ["words", "like", "people"];
export const NO_ROW = { row: "", view: "", peek: "" };
export const MOST_ROWS = 5000;
const [PAGE, NEAR_THE_END] = [100, 30]; // rows

/** @param {string[]} names */
export const fieldsAt = (names) => Object.fromEntries(names.map((name) => [name, at(name)]).filter((pair) => pair[1]));

/** What the server is asked. A search is made again when its `round` changes, and not with every mark. */
export const question = () => ({
  tab: tab(),
  ...fieldsAt(tab() === "browse" ? [...FILTERS, ...BROWSING] : tab() === "search" ? [...FILTERS, "round"] : []),
  ...(tab() !== "browse" && { subject: subject()?.name }),
});

export const rowsWanted = () => Math.min(MOST_ROWS, Number(at("top")) || PAGE);

/** All that a search for the subject rests on. */
export const basisOf = (of = subject()) => `${of?.pictures}/${markedIds(true, of)}/${markedIds(false, of)}`;

/**
 * @param {string} text the question
 * @param {List | undefined} earlier
 */
async function loadList(text, earlier) {
  const [asked, top, revision] = [JSON.parse(text), rowsWanted(), state.revision];
  if (asked.tab === "search" && !earlier) await saved(); // so that it uses every decision so far
  const basis = basisOf(subjectNamed(asked.subject ?? ""));
  const list = /** @type {List} */ ({ ...(await ask("list", { ...asked, top })), revision, basis });
  if (earlier?.revision !== revision || !["browse", "search"].includes(asked.tab)) return list;
  // More rows go after those that the reviewer has seen, even if the marks since would rank them otherwise.
  const seen = new Set(earlier.rows.map((row) => row.row));
  return { ...earlier, more: list.more, rows: [...earlier.rows, ...list.rows.filter((row) => !seen.has(row.row))] };
}

const lists = replies(12, loadList, true);
const gaps = replies(4, async (text) => /** @type {Gap[]} */ ((await ask("gaps", JSON.parse(text))).gaps));
const sightings = replies(40, (id) => /** @type {Promise<Sighting>} */ (ask(`sighting/${id}`)));
const scenes = replies(12, async (id) => /** @type {Scene} */ (await decoded(await ask(`scene/${id}`))));

/** @param {number | string} id */
export const sightingOf = (id, atOnce = 3) => sightings(id, state.revision, atOnce);

/** @param {number} id */
export const sceneOf = (id, atOnce = 3) => scenes(id, state.revision, atOnce);

/** The current tab's list. There is none until the subject has something to list, or to search with. */
export function listReply() {
  const marked = tab() === "route" || tab() === "rejected" ? markedIds(tab() === "route") : null;
  const searchable = subject()?.pictures.length || markedIds(true).length;
  if (!LIST_TABS.includes(tab()) || marked?.length === 0 || (tab() === "search" && !searchable)) return undefined;
  return lists(JSON.stringify(question()), `${state.revision} ${marked ?? rowsWanted()}`, marked ? 2 : Infinity);
}

export function gapsReply() {
  if (tab() !== "route" || markedIds(true).length < 2) return undefined;
  return gaps(JSON.stringify(question()), `${state.revision} ${markedIds(true)} ${at("round")}`, 1);
}

/**
 * @param {Gap} gap
 * @param {Set<number>} seen rows that are listed already, to which its own are added
 * @returns {Group}
 */
function gapGroup(gap, seen) {
  const rows = gap.rows.filter((row) => !seen.has(row.row) && seen.add(row.row));
  const recording = gap.cameras.length ? `Recording: ${gap.cameras.join(", ")}.` : "No camera was recording.";
  const fitting = rows.length ? `${counted(rows.length, "candidate")} could fit.` : "No further candidate fits.";
  return { title: `Gap of ${gap.length}: ${period(gap.start, gap.end)}`, about: `${recording} ${fitting}`, rows };
}

/** The list's rows under their headings. @returns {Group[]} */
export function groups() {
  const rows = listReply()?.value?.rows ?? [];
  if (tab() === "route") {
    const seen = new Set(rows.map((row) => row.row));
    return [{ title: "", rows }, ...(rows.length ? (gapsReply()?.value ?? []) : []).map((gap) => gapGroup(gap, seen))];
  }
  const cut = rows.findIndex((row) => row.fragment);
  if (tab() !== "browse" || at("words") || at("like") || cut < 0) return [{ title: "", rows }];
  const apart = { title: "Set apart", about: "Glimpses, and things that never move.", rows: rows.slice(cut) };
  return [{ title: "", rows: rows.slice(0, cut) }, apart];
}

export const allRows = () => groups().flatMap((group) => group.rows);

/** The chosen row's index in the list, or -1. The address may name it by another of its views. */
export function chosenIndex(rows = allRows()) {
  const index = rows.findIndex((row) => String(row.id) === at("row"));
  if (index >= 0 || !at("row")) return index;
  const key = sightingOf(at("row")).value?.row.row;
  return rows.findIndex((row) => row.row === key);
}

/**
 * The sighting on show, and the view of it. That is the chosen row, unless the reviewer is peeking at someone else.
 * @returns {{row: Row, view: View, reply: Reply<Sighting>} | undefined}
 */
export function shown() {
  const rows = allRows();
  const listed = at("peek") ? undefined : rows[chosenIndex(rows)];
  const id = listed?.id ?? (at("peek") || at("row"));
  // A row waits for its list. Without one, a decision could not move on, and the next key would hit the same row.
  const waiting = !at("peek") && listReply()?.loading && !listReply()?.value;
  if (!id || waiting || !LIST_TABS.includes(tab())) return undefined;
  const reply = sightingOf(id);
  const row = listed ?? reply.value?.row;
  return row && { row, reply, view: reply.value?.views.find((view) => String(view.id) === at("view")) ?? row };
}

/** @param {Row} row */
export const choose = (row) => move({ ...NO_ROW, row: row.id });

/** Moves through the list. @param {number} by */
export function step(by) {
  const rows = allRows();
  const next = rows[Math.max(0, Math.min(rows.length - 1, chosenIndex(rows) + by))];
  if (next) choose(next);
}

/** After a decision: moves to the next row, if the list has the chosen one and goes on. */
export function stepOn() {
  const rows = allRows();
  const index = chosenIndex(rows);
  if (index >= 0 && rows[index + 1]) choose(rows[index + 1]);
}

export const showMore = () => move({ top: Math.min(MOST_ROWS, rowsWanted() + PAGE) });

export function searchAgain() {
  const round = Date.now().toString(36);
  if (tab() === "route") move({ round });
  else go({ tab: "search", round, top: "", ...NO_ROW });
}

/** Puts the first row into the address if it has none, and asks ahead for what the reviewer will come to next. */
export function keepAhead() {
  const [rows, reply] = [allRows(), listReply()];
  if (!at("row") && rows.length) return move({ row: rows[0].id });
  const index = chosenIndex(rows);
  if (index < 0) return;
  const extendable = reply?.value?.more && !reply.loading && !reply.error && rowsWanted() < MOST_ROWS;
  if (extendable && index >= rows.length - NEAR_THE_END) showMore();
  for (const row of rows.slice(index + 1, index + 4)) {
    sightingOf(row.id, 1);
    sceneOf(row.id, 1);
  }
}
