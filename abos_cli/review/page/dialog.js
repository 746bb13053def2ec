// Dialogs. Each is built when it opens and dropped when it closes, so none remembers an earlier answer.

import { button, div, make, paragraph } from "./dom.js";
import { messageOf } from "./text.js";

/**
 * @typedef {object} Action
 * @property {string} label
 * @property {() => unknown} run If it throws, the dialog stays open and shows why. If it gives false, it just stays.
 * @property {"primary" | "danger" | ""} [kind]
 */

/**
 * Enter runs the first action, unless that is dangerous: then the focus starts on Cancel.
 * @param {string} title
 * @param {Child[]} body
 * @param {Action[]} actions
 */
export function openDialog(title, body, actions = [], className = "") {
  const why = make("p", { className: "note wrong", role: "alert" });
  const buttons = actions.map(({ label, kind }, n) =>
    make("button", { className: kind ?? (n ? "" : "primary") }, label),
  );
  const cancel = button(actions.length ? "Cancel" : "Close", () => dialog.close(), { className: "cancel" });
  cancel.autofocus = actions[0]?.kind === "danger";
  const form = make("form", {}, make("h2", {}, title), div("body", ...body), why, div("buttons", ...buttons, cancel));
  const dialog = make("dialog", { className, ariaLabel: title }, form);
  const busy = () => form.ariaBusy === "true";

  form.onsubmit = async (event) => {
    event.preventDefault();
    const action = actions[buttons.indexOf(/** @type {HTMLButtonElement} */ (event.submitter))];
    if (busy() || !action) return;
    [form.ariaBusy, why.textContent, cancel.disabled] = ["true", "", true];
    try {
      if ((await action.run()) !== false) dialog.close();
    } catch (error) {
      why.textContent = messageOf(error);
    }
    [form.ariaBusy, cancel.disabled] = ["false", false];
  };
  dialog.oncancel = (event) => void (busy() && event.preventDefault());
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export const labelled = (label, control) => make("label", { className: "field" }, make("span", {}, label), control);

/** @param {Partial<HTMLInputElement>} [properties] */
export const textInput = (properties) => make("input", { type: "text", autocomplete: "off", ...properties });

/** @param {string} label */
export function checkbox(label) {
  const input = make("input", { type: "checkbox" });
  return { input, element: make("label", { className: "check" }, input, label) };
}

export function reasonField() {
  const input = textInput({ placeholder: "optional" });
  return { input, element: labelled("Reason, for the log", input) };
}

/** @param {string} text */
export const hint = (text) => paragraph("hint", text);

// A dialog belongs to the place at which it was opened.
addEventListener("popstate", () => {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
});
