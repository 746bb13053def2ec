// The Log tab: everything that was done with the store, newest first.

import { at, go, tab } from "./address.js";
import { button, div, fill, make, paragraph, table } from "./dom.js";
import { awaited } from "./notices.js";
import { saved } from "./queue.js";
import { ask, replies } from "./server.js";

/** @typedef {{entries: Record<string, string>[], count: number, broken: number[], head: string | null}} Log */

const COLUMNS = { "#": "Entry", time: "Time", user: "User", action: "Action", details: "Details", reason: "Reason" };

const pages = replies(1, (skip) => /** @type {Promise<Log>} */ (saved().then(() => ask(`log?skip=${skip}`))));
let visits = 0; // the log is read again each time that its tab is opened

/**
 * @param {Log} log
 * @param {() => void} reload
 */
function logOf({ entries, count, broken, head }, reload) {
  const skip = Number(at("skip")) || 0;
  return [
    broken.length
      ? paragraph("note wrong", `The log has been altered: its chain of hashes breaks at entry ${broken.join(", ")}.`)
      : paragraph("note good", "The chain of hashes is whole. Its head is ", make("code", {}, head)),
    table(
      "The log",
      Object.values(COLUMNS),
      entries.map((entry) => Object.keys(COLUMNS).map((name) => entry[name])),
    ),
    div(
      "line",
      skip ? button("Newest", () => go({ skip: "" })) : button("Read it again", reload),
      skip + entries.length < count && button("Older", () => go({ skip: skip + entries.length })),
    ),
  ];
}

export function drawLog() {
  if (tab() !== "log") return void visits++;
  const reply = pages(Number(at("skip")) || 0, visits);
  fill("#entries", [reply.value, reply.error], () => [
    awaited(reply),
    ...(reply.value ? logOf(reply.value, reply.retry) : []),
  ]);
}
