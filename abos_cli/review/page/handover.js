// Handing over: a preview of a clip, in which more can be hidden, and the export.

import { $, answerOf, ask, make, onDrag, toast } from "./common.js";

// Asks for a long task, and shows its progress until it ends. Cancel and Escape stop it.
async function withProgress(title, path, body) {
  const [dialog, bar] = [$("#working"), $("#working progress")];
  [$("#working h2").textContent, bar.value] = [title, 0];
  dialog.oncancel = $("#working button").onclick = (event) => (event.preventDefault(), ask("cancel", {}));
  dialog.showModal();
  const poll = setInterval(() => ask("progress").then((now) => (bar.value = now.share), () => {}), 400);
  try {
    return await ask(path, body);
  } finally {
    clearInterval(poll);
    dialog.close();
  }
}

const period = (doubt) => (doubt.from_seconds === null ? "" : `, ${doubt.from_seconds.toFixed(1)} to ${doubt.to_seconds.toFixed(1)} s`);

const [video, slider] = [$("#previewing video"), $("#previewing input[type=range]")];
let clip; // on show: its id, its picture's size, and each frame's number and second

function seek(place) {
  video.pause();
  slider.value = place;
  video.currentTime = clip.seconds[place] + 0.001;
}

export async function preview(id, place = 0) {
  $("#previewing").close(); // so that a clip which is out of date is never on show
  clip = { id, ...(await withProgress("Redacting the clip…", `preview/${id}`, {})) };
  video.src = `api/preview/${id}?${Date.now()}`;
  slider.max = clip.frames.length - 1;
  seek(place);
  const jump = (doubt) => make("button", { type: "button", onclick: () => seek(clip.frames.indexOf(doubt.first_frame)) }, `Check${period(doubt)}`);
  $("#previewing ul").replaceChildren(...clip.doubts.map((doubt) => make("li", {}, jump(doubt), ` ${doubt.doubt}`)));
  $("#unhide").disabled = !clip.hidden;
  $("#previewing").showModal();
}

// `box` is in the picture's pixels. Without one, the latest region is taken back.
async function hide(box) {
  const [place, reach, [height, width]] = [slider.valueAsNumber, Number($("#previewing select").value), clip.size];
  const frames = clip.frames.filter((_, n) => Math.abs(clip.seconds[n] - clip.seconds[place]) <= reach);
  const shares = box?.map((value, n) => Math.max(0, Math.min(1, value / (n % 2 ? height : width))));
  await ask(`hide/${clip.id}`, { region: box ? { box: shares, first_frame: frames[0], last_frame: frames.at(-1) } : null });
  await preview(clip.id, place);
}

onDrag($("#previewing .frame"), () => ({ width: video.videoWidth, height: video.videoHeight }), hide);
video.onloadedmetadata = () => $("#previewing .frame").style.setProperty("--shape", video.videoWidth / video.videoHeight);
video.ontimeupdate = () => video.paused || (slider.value = clip.seconds.findLastIndex((second) => second <= video.currentTime));
video.onpause = () => (slider.value = Math.max(0, clip.seconds.findLastIndex((second) => second <= video.currentTime)));
video.onerror = () => toast("This browser cannot play H.264 video.", true);
slider.oninput = () => seek(slider.valueAsNumber);
$("#play-preview").onclick = () => (video.paused ? video.play() : video.pause());
$("#hide-all").onclick = () => hide([0, 0, clip.size[1], clip.size[0]]);
$("#unhide").onclick = () => hide();

export async function handOver(subject) {
  const form = $("#exporting form");
  form.reset(); // one export's choice to show everyone must not carry over to the next
  $("#export-what").textContent = `A film, a report, and a clip and a still of each sighting that is accepted for ${subject.name} (${subject.accepted.length}). Everyone else is hidden.`;
  if (!(await answerOf($("#exporting")))) return;
  const { reason, whole, originals } = form.elements;
  const show = (title, ...lines) => $("#exported form > div").replaceChildren(make("h2", {}, title), ...lines);
  try {
    const done = await withProgress("Writing the hand-over…", "export", { subject: subject.name, reason: reason.value, whole_scenes: whole.checked, originals: originals.checked });
    const doubts = done.to_check.map((each) => make("li", {}, `${each.file}${period(each)}: ${each.doubt}`));
    show(
      "The hand-over is written",
      make("p", {}, make("code", { id: "folder" }, done.folder)),
      make("p", {}, "Send the manifest's SHA-256 by another route: ", make("code", {}, done.sha256)),
      ...done.lost.map((text) => make("p", { className: "wrong" }, text)),
      ...(doubts.length ? [make("b", {}, "Look at these frames before you hand it over"), make("ul", {}, ...doubts)] : []),
    );
  } catch (error) {
    show("Nothing was written", make("p", { className: "wrong" }, error.message));
  }
  $("#exported").showModal();
}
