// Wording that several parts of the page share. Times come as "2026-03-14 14:00:10+01:00".

/** @param {string} time */
export const dayOf = (time) => time.slice(0, 10);

/** @param {string} time */
export const timeOfDay = (time) => time.slice(11, 19);

/**
 * @param {string} start
 * @param {string | null} end
 */
export function period(start, end) {
  const until = !end || end === start ? "" : dayOf(end) === dayOf(start) ? timeOfDay(end) : end.slice(0, 19);
  return start.slice(0, 19) + (until && ` to ${until}`);
}

/** @param {Row} row */
export const whereOf = (row) => row.camera ?? row.filename;

/** @param {Row} row */
export const whenOf = (row) => (row.entry ? period(row.entry, row.exit) : (row.in_sight ?? row.at ?? "no time"));

/** @param {Moment} moment */
export const momentOf = (moment) => (moment.time ? timeOfDay(moment.time) : (moment.at ?? ""));

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** @param {unknown[]} parts */
export const dotted = (...parts) => parts.filter(Boolean).join(" · ");

/** @param {string} text */
export const sentence = (text) => (/[.!?]$/.test(text) ? text : `${text}.`);

/** @param {unknown} error */
export const messageOf = (error) => sentence(error instanceof Error ? error.message : String(error));

/** @param {Doubt} doubt */
export function secondsOf({ from_seconds, to_seconds }) {
  if (from_seconds === null) return "";
  return `${[...new Set([from_seconds, to_seconds].map((second) => second.toFixed(1)))].join(" to ")} s`;
}
