// The chosen sighting: its whole frame, its views, and playing it.

import { $, ask, make, onDrag, placed, send, timeOfDay } from "./common.js";
import { whenOf, whereOf } from "./rows.js";

const STRIP = 10;
const [scene, canvas, scrubber] = [$("#scene img"), $("#crop canvas"), $("#scrubber")];
let views = [];
let size; // of the frame, in its own pixels
let turn = 0; // counts requests, so that a late response to an earlier one is dropped
let playing;

export const handlers = { pick: () => {}, region: () => {} };
export const shownView = () => views[scrubber.valueAsNumber];

async function loaded(src) {
  const image = make("img", { src });
  await image.decode();
  return image;
}

function drawCrop(image, [x1, y1, x2, y2], scale = 1) {
  const [width, height] = [x2 - x1, y2 - y1];
  Object.assign(canvas, { height: 640, width: Math.round((640 * width) / height) });
  const context = Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" });
  context.drawImage(image, x1 * scale, y1 * scale, width * scale, height * scale, 0, 0, canvas.width, canvas.height);
}

function drawFrame(frame, image, box, people) {
  size = frame;
  scene.src = image.src;
  scene.parentElement.style.setProperty("--shape", frame.width / frame.height);
  [scene.parentElement.hidden, $("#scene p").hidden] = [false, true];
  const others = people.map((person) => placed(make("button", { className: "box", ariaLabel: "Follow this person instead", onclick: () => handlers.pick(person) }), person.box, frame));
  $("#scene .boxes").replaceChildren(...(box ? [placed(make("span", { className: "box own" }), box, frame)] : []), ...others);
  if (box) drawCrop(image, box, image.naturalWidth / frame.width);
}

function showMoment(place) {
  scrubber.value = place;
  $("#moment").textContent = views[place].time ? timeOfDay(views[place].time) : (views[place].at ?? "");
}

export function stop() {
  playing?.abort();
  playing = undefined;
  $("#play").firstChild.textContent = "Play ";
}

async function showView(place) {
  const [own, view] = [++turn, views[place]];
  stop();
  showMoment(place);
  const small = await loaded(`api/small/${view.id}`);
  if (own !== turn) return;
  drawCrop(small, [0, 0, small.naturalWidth, small.naturalHeight]);
  try {
    const frame = await ask(`scene/${view.id}`);
    const image = await loaded(frame.picture);
    if (own === turn) drawFrame(frame, image, view.box, frame.people.filter((person) => person.id !== view.id));
  } catch (error) {
    if (own !== turn) return;
    [scene.parentElement.hidden, $("#scene p").hidden] = [true, false];
    $("#scene p").textContent = `No frame: ${error.message}.`;
  }
  if (own === turn) $("#detail").ariaBusy = "false";
}

export async function showDetail(row) {
  const own = ++turn;
  stop();
  views = [];
  Object.assign($("#detail"), { hidden: false, ariaBusy: "true" });
  $("#title").textContent = `${whereOf(row)} · ${whenOf(row)}`;
  const facts = [row.entry?.slice(0, 10), row.path, `id ${row.id}`, row.rank && `similarity ${row.similarity.toFixed(2)}`, row.strangers && `strangers as high: ${row.strangers}`];
  facts.push(row.beside_query && "seen beside the subject, so someone else", row.repeats && `never moves; also in ${row.repeats} more`);
  $("#facts").textContent = facts.filter((fact) => fact).join(" · ");
  const answer = await ask(`sighting/${row.id}`);
  if (own !== turn) return;
  views = answer.views;
  scrubber.max = views.length - 1;
  $("#player").hidden = $("#views").hidden = row.frame === null;
  const places = new Set(Array.from({ length: STRIP }, (_, n) => Math.round((n * (views.length - 1)) / (STRIP - 1))));
  $("#views").replaceChildren(...[...places].map((place) => make("img", { src: `api/small/${views[place].id}`, alt: "", onclick: () => showView(place) })));
  await showView(views.findIndex((view) => view.id === row.id));
}

export function step(by) {
  if (views.length) return showView(Math.max(0, Math.min(views.length - 1, scrubber.valueAsNumber + by)));
}

async function* lines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", part; !(part = await reader.read()).done; ) {
    const whole = (rest + part.value).split("\n");
    rest = whole.pop();
    yield* whole.map((line) => JSON.parse(line));
  }
}

export async function play() {
  if (!views.length || views[0].frame === null) return;
  if (playing) return showView(scrubber.valueAsNumber);
  const [own, from] = [++turn, scrubber.valueAsNumber < views.length - 1 ? scrubber.valueAsNumber : 0];
  playing = new AbortController();
  $("#play").firstChild.textContent = "Pause ";
  let start;
  try {
    for await (const frame of lines(await send(`play/${views[from].id}`, { signal: playing.signal }))) {
      const [image, due] = [await loaded(frame.picture), 1000 * (frame.seconds ?? frame.frame / 25)];
      start = Math.max(start ?? -Infinity, performance.now() - due); // after a stall, do not speed up to catch up
      await new Promise((resolve) => setTimeout(resolve, Math.min(1000, start + due - performance.now())));
      if (own !== turn) return;
      drawFrame(frame, image, frame.box, []);
      showMoment(views.findLastIndex((view) => view.frame <= frame.frame));
    }
  } finally {
    if (own === turn) await showView(scrubber.valueAsNumber);
  }
}

scrubber.oninput = () => step(0);
$("#play").onclick = play;

onDrag(scene.parentElement, () => size, (box) => handlers.region(box));
