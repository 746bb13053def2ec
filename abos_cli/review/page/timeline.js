// A route as a lane for each camera.

import { button, div, fill, make, paragraph } from "./dom.js";
import { choose } from "./list.js";
import { counted } from "./text.js";

const LEVEL = 1.7; // rem

/**
 * @param {Lane} lane
 * @param {Row[]} rows
 * @param {Row | undefined} chosen
 */
function laneElement({ name, bars }, rows, chosen) {
  const track = div("track");
  track.style.height = `${LEVEL * (Math.max(...bars.map((bar) => bar.level)) + 1)}rem`;
  for (const bar of bars) {
    const row = /** @type {Row} */ (rows.find((each) => each.id === bar.id));
    const className = row === chosen ? "bar chosen" : "bar";
    const element = button(bar.label, () => choose(row), {
      className,
      tabIndex: -1,
      ariaLabel: `${row.name}, ${bar.label}`,
    });
    Object.assign(element.style, { left: `${bar.left}%`, width: `${bar.width}%`, top: `${LEVEL * bar.level}rem` });
    track.append(element);
  }
  return make("div", { className: "lane", role: "group", ariaLabel: name }, make("b", {}, name), track);
}

/**
 * @param {List | undefined} list
 * @param {Row | undefined} chosen
 */
export function drawTimeline(list, chosen) {
  fill("#timeline", [list, list?.timeline && chosen], () => {
    if (!list?.timeline) return [];
    const { lanes, left_out } = list.timeline;
    const parts = lanes.flatMap((lane, n) => {
      const lastOnItsClock = lanes[n + 1]?.start !== lane.start || lane.name.endsWith("(no clock)");
      const ends = lastOnItsClock && div("ends", make("span", {}, lane.start), make("span", {}, lane.end));
      return [laneElement(lane, list.rows, chosen), ends];
    });
    const untimed = `Not on the timeline, since their time is not known: ${counted(left_out.length, "picture")}.`;
    return [...parts, left_out.length && paragraph("faint", untimed)];
  });
}
