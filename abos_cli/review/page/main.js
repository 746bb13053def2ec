// The review page. It is drawn from three things alone: the address, the store's state, and the replies at hand.
// Keys and buttons change one of those, and never the page itself.

import { at, LIST_TABS, TABS, tab } from "./address.js";
import { drawDetail } from "./detail.js";
import { $, div, drawWith, fill, write } from "./dom.js";
import { drawFilters } from "./filters.js";
import { drawFootage } from "./footage.js";
import { drawGrid } from "./grid.js";
import { drawHandover } from "./handover.js";
import { progressOf } from "./jobs.js";
import "./keys.js";
import { keepAhead } from "./list.js";
import { drawLog } from "./log.js";
import { complain, problemBanner, problems } from "./notices.js";
import { playback } from "./player.js";
import { nextUndo } from "./queue.js";
import { hasSubject, markedIds, poll, runningJob, state, unreachable } from "./store.js";
import { drawSubject } from "./subjects.js";
import { messageOf } from "./text.js";
import "./upload.js";

function drawBanners() {
  const gone = state.serial >= 0 && !hasSubject() && at("subject");
  fill("#problems", [problems, unreachable, gone], () => [
    unreachable && div("banner wrong", unreachable),
    gone && div("banner warning", `The store has no subject ${gone}. It may have been renamed or deleted.`),
    ...problems.map(problemBanner),
  ]);
  const job = runningJob();
  fill("#job", [job?.key], () => [job && div("banner", progressOf(job).element)]);
  if (job?.share) $("#job progress").setAttribute("value", String(job.share));
}

function drawTabs() {
  for (const name of TABS) $(`[data-tab=${name}]`).ariaCurrent = name === tab() ? "page" : null;
  write("#accepted-count", String(markedIds(true).length || ""));
  write("#rejected-count", String(markedIds(false).length || ""));
  const panel = LIST_TABS.includes(tab()) ? "lists" : tab();
  for (const each of $("main").children) each.toggleAttribute("hidden", each.id !== panel);
}

function drawFooter() {
  const undoing = nextUndo()?.label;
  $("#undo").toggleAttribute("disabled", !undoing);
  write("#undo span", undoing ? `Undo: ${undoing}` : "Undo");
  write("#store", state.store);
}

drawWith(() => {
  drawBanners();
  if (state.serial < 0) return;
  playback();
  drawSubject();
  drawTabs();
  if (LIST_TABS.includes(tab())) {
    drawDetail();
    drawFilters();
    drawGrid();
    keepAhead();
  }
  if (tab() === "handover") drawHandover();
  if (tab() === "footage") drawFootage();
  drawLog();
  drawFooter();
});

addEventListener("unhandledrejection", (event) => complain(messageOf(event.reason)));
poll();
