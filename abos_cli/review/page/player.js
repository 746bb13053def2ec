// Playing the sighting on show, and stepping through its views.

import { at, move, tab } from "./address.js";
import { redraw } from "./dom.js";
import { shown } from "./list.js";
import { say } from "./notices.js";
import { decoded, send } from "./server.js";
import { messageOf } from "./text.js";

/** @type {{place: string, control: AbortController, frame?: Played, resume?: () => void, paused: boolean} | undefined} */
let playing;

/** Whether it is in a video, or in a burst of stills. @param {Row} row */
export const moves = (row) => row.frame !== null || row.views > 1;

const placeNow = () => [tab(), at("row"), at("peek"), at("view")].join();

export function stop() {
  playing?.control.abort();
  playing?.resume?.();
  playing = undefined;
  redraw();
}

/** What is playing. It stops as soon as the address shows anything else. */
export function playback() {
  if (playing && playing.place !== placeNow()) stop();
  return playing;
}

/** @param {Response} response */
async function* jsonLines(response) {
  const reader = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const lines = (rest + part.value).split("\n");
    rest = lines.pop() ?? "";
    yield* lines.map((line) => JSON.parse(line));
  }
}

/**
 * @param {NonNullable<typeof playing>} own
 * @param {string} path
 */
async function stream(own, path) {
  /** @type {{shownAt: number, seconds: number} | undefined} */
  let last;
  for await (const line of jsonLines(await send(path, { signal: own.control.signal }))) {
    const frame = /** @type {Played} */ (await decoded(line));
    const seconds = frame.elapsed;
    // At most a second is waited for, and after a stall it does not hurry to catch up.
    const due = last ? last.shownAt + 1000 * Math.max(0, Math.min(1, seconds - last.seconds)) : 0;
    last = { shownAt: Math.max(due, performance.now()), seconds };
    await new Promise((resolve) => setTimeout(resolve, due - performance.now()));
    if (own.paused) await new Promise((resolve) => Object.assign(own, { resume: resolve }));
    if (playing !== own) return;
    own.frame = frame;
    redraw();
  }
}

/** Plays from a little before the sighting, or from the view that the reviewer has stepped to; or pauses. */
export async function playOrPause() {
  const [now, current] = [shown(), playback()];
  if (current) {
    current.paused = !current.paused;
    current.resume?.();
    return redraw();
  }
  if (!now || !moves(now.row)) return;
  const whole = !at("view") || now.reply.value?.views.at(-1)?.id === now.view.id;
  const own = { place: placeNow(), control: new AbortController(), paused: false };
  playing = own;
  redraw();
  try {
    await stream(own, `play/${now.view.id}${whole ? "?whole" : ""}`);
  } catch (error) {
    if (playing === own) say(`It cannot be played: ${messageOf(error)}`);
  }
  if (playing === own) stop();
}

/** The index, among the sighting's views, of the one on show or of the one that playback has reached. */
export function viewIndex() {
  const [now, frame] = [shown(), playback()?.frame];
  const views = now?.reply.value?.views ?? [];
  if (!frame) return views.findIndex((view) => view.id === now?.view.id);
  const passed = views.findLastIndex((view) => view.file === frame.file && (view.frame ?? 0) <= (frame.frame ?? 0));
  return passed >= 0 ? passed : views.findIndex((view) => view.file === frame.file);
}

/** The sighting on show, with its views. A key that comes before them is told so. */
export function loadedSighting() {
  const now = shown();
  if (now?.reply.loading && !now.reply.value) say(`The views of ${now.row.name} are still loading; try again.`);
  return now?.reply.value;
}

/** @param {number} index */
export function showView(index) {
  const views = loadedSighting()?.views;
  stop();
  if (views) move({ view: views[Math.max(0, Math.min(views.length - 1, index))].id });
}
