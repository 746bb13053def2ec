// The grid of rows, and the route's timeline.

import { $, make, timeOfDay } from "./common.js";

export const whereOf = (row) => row.camera ?? row.name;

export function whenOf(row) {
  if (!row.entry) return row.in_sight ?? row.at ?? "no time";
  return [...new Set([row.entry, row.exit ?? row.entry].map(timeOfDay))].join("–");
}

function card(row, choose) {
  const flag = row.beside_query ? "beside the subject" : row.stands_out ? "stands out" : "";
  const element = make(
    "div",
    { className: "card", role: "option", tabIndex: -1, ariaSelected: "false", onclick: () => choose(row) },
    make("img", { loading: "lazy", src: `api/small/${row.id}`, alt: "", draggable: false }),
    flag && make("span", { className: row.stands_out ? "flag" : "flag faint" }, flag),
    make("span", { className: "pill" }),
    make("b", {}, row.rank ? `${row.rank}. ${whereOf(row)}` : whereOf(row)),
    make("span", { className: "when" }, [row.entry ? timeOfDay(row.entry) : (row.in_sight?.split(" ")[0] ?? row.at), row.stay].filter((part) => part).join(" · ")),
  );
  Object.assign(element.dataset, { id: row.id, row: row.row });
  return element;
}

export function showRows(rows, choose) {
  $("#rows").replaceChildren(...rows.map((row) => card(row, choose)));
}

export function showMark(pill, accepted) {
  pill.textContent = accepted === undefined ? "" : accepted ? "✓ Accepted" : "✕ Rejected";
  pill.parentElement.dataset.mark = accepted === undefined ? "" : accepted ? "accepted" : "rejected";
}

export function showMarks(marks) {
  for (const element of $("#rows").children) showMark(element.querySelector(".pill"), marks[element.dataset.row]);
}

// Roving tabindex: the grid is one stop for Tab, however long it is.
export function showChosen(row, focus) {
  const cards = [...$("#rows").children];
  const chosen = cards.find((each) => each.dataset.id == row.id) ?? cards.find((each) => each.dataset.row == row.row);
  for (const each of cards) Object.assign(each, { ariaSelected: `${each === chosen}`, tabIndex: each === (chosen ?? cards[0]) ? 0 : -1 });
  for (const bar of document.querySelectorAll(".bar")) bar.classList.toggle("chosen", bar.dataset.id == row.id);
  if (focus) chosen?.focus({ preventScroll: true });
  chosen?.scrollIntoView({ block: "nearest" });
}

export const columns = () => getComputedStyle($("#rows")).gridTemplateColumns.split(" ").length;

function lane({ name, bars }, rows, choose) {
  const track = make("div", { className: "track" });
  track.style.height = `${2 * (Math.max(...bars.map((bar) => bar.level)) + 1)}rem`;
  for (const bar of bars) {
    const button = make("button", { className: "bar", tabIndex: -1, onclick: () => choose(rows.find((row) => row.id === bar.id)) }, bar.label);
    Object.assign(button.style, { left: `${bar.left}%`, width: `${bar.width}%`, top: `${2 * bar.level}rem` });
    button.dataset.id = bar.id;
    track.append(button);
  }
  return make("div", { className: "lane", role: "group", ariaLabel: name }, make("b", {}, name), track);
}

export function showTimeline(timeline, rows, choose) {
  const parts = (timeline?.lanes ?? []).flatMap((each, place, lanes) => {
    const lastOnItsClock = lanes[place + 1]?.start !== each.start || each.name.endsWith("(no clock)");
    const ends = make("div", { className: "ends" }, make("span", {}, each.start), make("span", {}, each.end));
    return [lane(each, rows, choose), ...(lastOnItsClock ? [ends] : [])];
  });
  const untimed = timeline?.left_out.length;
  $("#timeline").replaceChildren(...parts, ...(untimed ? [make("p", {}, `Not on the timeline, since their time is not known: ${untimed} of the pictures below.`)] : []));
}
