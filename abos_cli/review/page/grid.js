// The list as a grid of cards. It is one stop for Tab, however long it is.

import { at, tab } from "./address.js";
import { $, changed, div, fill, make, onClick, paragraph, write } from "./dom.js";
import {
  allRows,
  choose,
  chosenIndex,
  gapsReply,
  groups,
  listReply,
  MOST_ROWS,
  rowsWanted,
  showMore,
  step,
} from "./list.js";
import { awaited } from "./notices.js";
import { markOf } from "./queue.js";
import { othersOf, subjectName } from "./store.js";
import { counted, dayOf, dotted, timeOfDay, whereOf } from "./text.js";
import { drawTimeline } from "./timeline.js";

const grid = $("#rows");
/** A row keeps its card when the list grows, so its thumbnail is not fetched again. @type {WeakMap<Row, HTMLElement>} */
const cards = new WeakMap();
let made = 0;

/**
 * What is known about a row, as short labels with their kinds.
 * @param {Row} row
 * @returns {string[][]}
 */
export function pillsOf(row) {
  const { mark, saving } = markOf(row.row);
  const verdict = mark && (mark.accepted ? "accepted" : "rejected");
  return [
    saving ? ["saving", "saving…"] : verdict && [verdict, `${mark.accepted ? "✓" : "✕"} ${verdict}`],
    ...othersOf(row.row).map((name) => ["taken", `${name}’s`]),
    !mark && row.stands_out && ["stands-out", "stands out"],
    !mark && row.beside_query && ["plain", "seen beside"],
    mark?.note && ["plain", "note"],
    row.corrections.length > 0 && ["plain", "corrected"],
  ].filter((pill) => Array.isArray(pill));
}

/** A person's card speaks for all of their sightings. @param {Row} row */
function cardPills(row) {
  const members = row.members ?? [];
  if (members.length < 2) return pillsOf(row);
  const accepted = members.filter((each) => markOf(each.row).mark?.accepted).length;
  const others = new Set(members.flatMap((each) => othersOf(each.row)));
  return [
    ["plain", counted(members.length, "sighting")],
    ...(accepted ? [["accepted", `✓ ${accepted} accepted`]] : []),
    ...[...others].map((name) => ["taken", `${name}’s`]),
  ];
}

/** @param {string[]} pill */
export const pillElement = ([kind, text]) => make("span", { className: `pill ${kind}` }, text);

/** @param {Row} row */
function cardOf(row) {
  let card = cards.get(row);
  if (!card) {
    card = make(
      "div",
      { className: "card", role: "option", id: `card-${++made}`, onclick: () => choose(row) },
      make("img", { loading: "lazy", src: `api/small/${row.id}`, alt: "", draggable: false }),
      div("pills"),
      make("span", {}, make("b", {}, row.name), ` ${whereOf(row)}`),
      make("span", {}, dotted(row.entry ? timeOfDay(row.entry) : (row.in_sight?.split(" ")[0] ?? row.at), row.stay)),
      make("span", { className: "faint" }, row.entry && dayOf(row.entry)),
    );
    card.dataset.id = String(row.id);
    cards.set(row, card);
  }
  return card;
}

/** @param {Group} group */
function groupElement({ title, about, rows }) {
  const heading =
    title &&
    make(
      "div",
      { className: "group-heading", ariaHidden: "true" },
      make("b", {}, title),
      about && paragraph("faint", about),
    );
  return make(
    "div",
    { className: "group", role: "group", ariaLabel: title ? `${title}. ${about}` : "Rows" },
    heading,
    ...rows.map(cardOf),
  );
}

/** Moves to the card above or below. @param {number} direction */
export function stepLine(direction) {
  const rows = allRows();
  const index = chosenIndex(rows);
  if (index < 0) return step(1);
  const from = cardOf(rows[index]).getBoundingClientRect();
  let line;
  let best = 0;
  for (let by = direction, nearest = Infinity; rows[index + by]; by += direction) {
    const { top, left } = cardOf(rows[index + by]).getBoundingClientRect();
    if (top === from.top) continue;
    line ??= top;
    if (top !== line) break;
    if (Math.abs(left - from.left) < nearest) [best, nearest] = [by, Math.abs(left - from.left)];
  }
  step(best);
}

/**
 * Scrolls the list, and never the page, which on a narrow screen would take the sighting out of sight.
 * @param {HTMLElement} card
 */
function reveal(card) {
  for (const scroller of [grid, $("#scroller")]) {
    const [outer, inner] = [scroller.getBoundingClientRect(), card.getBoundingClientRect()];
    const beyond = (/** @type {number} */ start, /** @type {number} */ end) =>
      Math.min(start - 8, Math.max(0, end + 8));
    scroller.scrollBy(
      beyond(inner.left - outer.left, inner.right - outer.right),
      beyond(inner.top - outer.top, inner.bottom - outer.bottom),
    );
  }
}

export function drawGrid() {
  const [reply, gaps, rows] = [listReply(), gapsReply(), allRows()];
  const [list, index] = [reply?.value, chosenIndex(rows)];
  fill("#rows", [list, gaps?.value], () => (rows.length ? groups().map(groupElement) : []));
  grid.ariaBusy = String(Boolean(reply?.loading));
  for (const [n, row] of rows.entries()) {
    const [card, pills] = [cardOf(row), cardPills(row)];
    if (!changed(card, [n === index, pills.join()])) continue;
    card.ariaSelected = String(n === index);
    card.dataset.mark = pills[0]?.[0] ?? "";
    card.querySelector(".pills")?.replaceChildren(...pills.map(pillElement));
  }
  const chosen = rows[index] && cardOf(rows[index]);
  if (changed($("#scroller"), [chosen, at("enlarged")])) {
    grid.setAttribute("aria-activedescendant", chosen?.id ?? "");
    if (chosen) reveal(chosen);
  }

  const total = `${rows.length.toLocaleString("en")}${list?.more ? "+" : ""}`;
  const decided = rows.filter((row) => markOf(row.row).mark).length;
  const place = index < 0 ? `${total} rows` : `Row ${index + 1} of ${total}`;
  const progress = decided && ["browse", "search"].includes(tab()) && `${decided} decided for ${subjectName()}`;
  write("#position", rows.length ? dotted(place, progress) : "");
  $("#more").hidden = !list?.more || rowsWanted() >= MOST_ROWS;
  const full = list?.more && rowsWanted() >= MOST_ROWS;
  fill("#after-rows", [gaps, gaps?.value, gaps?.error, full], () => [
    gaps && awaited(gaps, "Looking into the gaps…"),
    full && paragraph("note", `A list has at most ${counted(MOST_ROWS, "row")}. Narrow it with a filter.`),
  ]);
  drawTimeline(list, rows[index]);
}

onClick($("#more"), showMore);
