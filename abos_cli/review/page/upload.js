// Adding a picture of a person. The reviewer sees who was found in it, and for whom, before anything is stored.

import { at } from "./address.js";
import { labelled, openDialog } from "./dialog.js";
import { $, button, div, make, onClick, paragraph } from "./dom.js";
import { boxEditor, cropOf, placed } from "./frame.js";
import { searchAgain } from "./list.js";
import { say } from "./notices.js";
import { ask, decoded } from "./server.js";
import { adopt, hasSubject, subject, subjectName, subjectPictures } from "./store.js";
import { checkLabel, labelInput, openSubject } from "./subjects.js";
import { messageOf } from "./text.js";

const NOBODY = "No person was found in this picture. Add it only if it is a close crop of one, or draw their box.";

/** @param {Record<string, unknown>} fields */
const queryOf = (fields) =>
  new URLSearchParams(Object.entries(fields).flatMap(([name, value]) => (value ? [[name, String(value)]] : [])));

/**
 * @param {Upload} found
 * @param {string | undefined} name of the subject that it was compared with
 */
function doubtsOf(found, name) {
  return [
    !found.people.length && paragraph("note warning", NOBODY),
    !found.box && paragraph("note", `It shows ${found.people.length} people. Choose one.`),
    found.unlike && paragraph("note warning", `This does not look like ${name} so far. Is it someone else?`),
  ].filter((each) => each !== false);
}

/**
 * @param {File} file
 * @param {string} second of a video
 */
async function offer(file, second = "") {
  const [name, stored, create, [reference]] = [
    hasSubject() ? subjectName() : "",
    subject()?.name,
    at("new"),
    subjectPictures(),
  ];
  const [stage, compare, doubts] = [
    div("", paragraph("waiting", "Looking for people…")),
    div("compare"),
    div("doubts"),
  ];
  doubts.role = "status";
  const label = labelInput();
  /** The box that the reviewer chose. Without one, the server takes the person that it found. @type {Box | undefined} */
  let box;
  /** What is known of that choice. @type {Upload | undefined} */
  let checked;

  async function inspect() {
    const asked = box;
    checked = undefined;
    try {
      const reply = await ask(`picture/inspect?${queryOf({ subject: stored, box, at: second })}`, file);
      const found = /** @type {Upload} */ (await decoded(reply));
      if (asked !== box) return;
      checked = found;
      doubts.replaceChildren(...doubtsOf(found, stored));
      const known = reference
        ? [make("figure", {}, make("img", { src: reference, alt: "" }), make("figcaption", {}, name))]
        : [];
      const taken = found.box
        ? [
            make(
              "figure",
              {},
              cropOf(found, found.box, "The person who is taken"),
              make("figcaption", {}, "This picture"),
            ),
          ]
        : [];
      compare.replaceChildren(...known, ...taken);
      return found;
    } catch (error) {
      if (asked === box) doubts.replaceChildren(paragraph("note wrong", `${file.name}: ${messageOf(error)}`));
    }
  }

  /** @param {boolean} asNew */
  async function add(asNew) {
    if (!checked?.box) throw new Error("No person is chosen yet");
    const to = asNew ? (await checkLabel(label.value, true)).name : name;
    adopt(await ask(`picture/add?${queryOf({ subject: to, create: asNew || create, box, at: second })}`, file));
    say(`Added the picture to ${to}.`);
    if (!dialog.open) return;
    if (asNew) openSubject(to, false, { tab: "search" });
    else searchAgain();
  }

  const addToOpen = () => {
    if (label.value.trim()) throw new Error("You gave a label: choose “Start a new subject”, or empty it");
    return add(false);
  };
  const actions = [
    ...(name ? [{ label: `Add to ${name}`, run: addToOpen }] : []),
    { label: "Start a new subject", run: () => add(true) },
  ];
  const naming = labelled(name ? "Or a label for a new subject" : "A label for the person you are looking for", label);
  const dialog = openDialog(
    "A picture of the person",
    [doubts, div("beside", stage, compare), naming],
    actions,
    "wide",
  );

  const first = await inspect();
  if (!first) return stage.replaceChildren();
  let timer = 0;
  const people = first.people.map((each, n) =>
    placed(
      button("", () => editor.set(each), { className: "box", ariaLabel: `Person ${n + 1}` }),
      each,
      first,
    ),
  );
  const editor = boxEditor(first, [first.image, ...people], first.box, (chosen) => {
    [box, checked] = [chosen, undefined];
    clearTimeout(timer);
    timer = setTimeout(inspect, 200); // once the arrow keys have come to rest
  });
  stage.replaceChildren(editor.element);
}

/** @param {File | undefined} file */
function addPicture(file) {
  if (!file || document.querySelector("dialog")) return;
  if (!file.type.startsWith("video/")) return void offer(file);
  const second = make("input", { type: "number", min: "0", step: "any", value: "0", required: true });
  const run = () => void offer(file, second.value);
  openDialog(
    "A frame of this video",
    [labelled("The second at which the person shows", second)],
    [{ label: "Look there", run }],
  );
}

// The input names no accepted types. Given HEIC among them, Safari would re-encode the file and so change its hash.
const input = /** @type {HTMLInputElement} */ ($("#file"));
input.onchange = () => {
  addPicture(input.files?.[0]);
  input.value = "";
};
onClick($("#add-picture"), () => input.click());
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  addPicture(event.dataTransfer?.files[0]);
});
addEventListener("paste", (event) => addPicture(event.clipboardData?.files[0]));
