// A sighting's clip as it will be handed over, in which the reviewer can hide more.

import { labelled, openDialog } from "./dialog.js";
import { bullets, button, div, make, paragraph } from "./dom.js";
import { boxEditor } from "./frame.js";
import { runJob } from "./jobs.js";
import { say } from "./notices.js";
import { stop } from "./player.js";
import { ask } from "./server.js";
import { messageOf, secondsOf } from "./text.js";

const REACHES = [
  ["Infinity", "Throughout this clip"],
  ["1", "A second either side of this frame"],
  ["0", "In this frame"],
];

/**
 * @param {Row} row
 * @param {Clip} clip
 * @param {HTMLVideoElement} video
 * @param {number} start the index of the frame to show first
 */
function openPreview(row, clip, video, start) {
  const [height, width] = clip.size;
  const slider = make("input", { type: "range", max: String(clip.frames.length - 1), ariaLabel: "The clip's frames" });
  const reach = make("select", {}, ...REACHES.map(([value, text]) => new Option(text, value)));
  const editor = boxEditor({ width: video.videoWidth, height: video.videoHeight }, [video], null);

  /** @param {number} index */
  function seek(index) {
    video.pause();
    slider.value = String(index);
    video.currentTime = clip.seconds[index] + 0.001;
  }

  function again() {
    dialog.close(); // so that a clip which is out of date is never on show
    preview(row, slider.valueAsNumber);
  }

  /** A clip may run over several files, and each gets a region of its own. @param {Box} box */
  async function hide(box) {
    const shares = box.map((value, side) => Math.min(1, value / (side % 2 ? height : width)));
    /** @type {Record<number, {box: Box, first_frame: number, last_frame: number}>} */
    const regions = {};
    for (const [n, frame] of clip.frames.entries()) {
      if (Math.abs(clip.seconds[n] - clip.seconds[slider.valueAsNumber]) > Number(reach.value)) continue;
      regions[clip.sources[n]] ??= { box: shares, first_frame: frame, last_frame: frame };
      regions[clip.sources[n]].last_frame = frame;
    }
    await ask("hide", { regions });
    again();
  }

  async function unhide() {
    await ask("unhide", { ids: [...new Set([clip.sources[slider.valueAsNumber], ...clip.sources])] });
    again();
  }

  video.ontimeupdate = () => {
    slider.value = String(
      Math.max(
        0,
        clip.seconds.findLastIndex((second) => second <= video.currentTime),
      ),
    );
  };
  slider.oninput = () => seek(slider.valueAsNumber);
  seek(start);

  const doubts = clip.doubts.map((doubt) => {
    const check = () => seek(clip.seconds.findIndex((second) => second >= (doubt.from_seconds ?? 0)));
    return make("span", {}, button(`Check ${secondsOf(doubt)}`, check), ` ${doubt.doubt}`);
  });
  const play = button("Play or pause", () => (video.paused ? video.play() : video.pause()));
  const about = paragraph("hint", "Box anything else that must not show. Every export that hides people will hide it.");
  const actions = [
    { label: "Hide the box", run: () => hide(editor.box()) },
    { label: "Hide the whole picture", run: () => hide([0, 0, width, height]) },
    ...(clip.hidden ? [{ label: "Take back the latest", run: unhide }] : []),
  ];
  const controls = div(
    "",
    div("line", play, slider),
    about,
    labelled("Hide it", reach),
    doubts.length && bullets(doubts),
  );
  const dialog = openDialog(
    `${row.name} as it is handed over`,
    [div("beside", editor.element, controls)],
    actions,
    "wide",
  );
  /** @type {HTMLElement} */ (dialog.querySelector(".cancel")).textContent = "Close";
}

/** @param {Row} row */
export async function preview(row, start = 0) {
  stop();
  try {
    const job = await runJob(`preview/${row.id}`, {});
    const video = make("video", { src: `api/preview/${row.id}/${job.key}`, muted: true, playsInline: true });
    await new Promise((resolve, reject) => {
      video.onloadedmetadata = resolve;
      video.onerror = () => reject(new Error("This browser cannot play H.264 video"));
    });
    openPreview(row, job.result, video, start);
  } catch (error) {
    say(`No preview of ${row.name}: ${messageOf(error)}`);
  }
}
