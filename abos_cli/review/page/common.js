// Talking to the server, and making elements. Text is only ever set as text.

export const $ = (selector) => document.querySelector(selector);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child));
  return element;
}

export async function send(path, options) {
  const response = await fetch(`api/${path}`, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("abos review has stopped, so that was not done. Start it again, and open the address that it prints.");
  });
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

export async function ask(path, body) {
  const options = body && { method: "POST", body: body instanceof Blob ? body : JSON.stringify(body) };
  return (await send(path, options)).json();
}

let fading;

export function toast(text, wrong = false) {
  Object.assign($("#toast"), { textContent: text, hidden: false, className: wrong ? "wrong" : "" });
  clearTimeout(fading);
  fading = setTimeout(() => ($("#toast").hidden = true), wrong ? 12000 : 2500);
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  if (event.reason.name !== "AbortError") toast(event.reason.message, true);
});

// Resolves to the value of the button that closed it, or to "" if it was cancelled.
export function answerOf(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true }));
}

for (const button of document.querySelectorAll("[data-close]")) button.onclick = () => button.closest("dialog").close();

export function placed(element, [x1, y1, x2, y2], { width, height }) {
  const [left, top, wide, high] = [x1 / width, y1 / height, (x2 - x1) / width, (y2 - y1) / height].map((share) => `${100 * share}%`);
  Object.assign(element.style, { left, top, width: wide, height: high });
  return element;
}

// Calls `chosen` with each rectangle that is dragged over a frame, in the units of `sizeOf()`.
export function onDrag(frame, sizeOf, chosen) {
  frame.onpointerdown = (first) => {
    if (first.button || first.target.matches("button")) return;
    const [size, bounds] = [sizeOf(), frame.getBoundingClientRect()];
    const point = (event) => [((event.clientX - bounds.left) / bounds.width) * size.width, ((event.clientY - bounds.top) / bounds.height) * size.height];
    const boxTo = (event) => [Math.min, Math.max].flatMap((pick) => [0, 1].map((axis) => Math.round(pick(point(first)[axis], point(event)[axis]))));
    const band = frame.querySelector(".boxes").appendChild(make("span", { className: "box band" }));
    frame.setPointerCapture(first.pointerId);
    frame.onpointermove = (event) => placed(band, boxTo(event), size);
    frame.onpointerup = frame.onpointercancel = (event) => {
      frame.onpointermove = frame.onpointerup = frame.onpointercancel = null;
      band.remove();
      const dragged = Math.min(Math.abs(event.clientX - first.clientX), Math.abs(event.clientY - first.clientY)) > 8;
      if (dragged && event.type === "pointerup") chosen(boxTo(event));
    };
  };
}

export const timeOfDay = (time) => time.slice(11, 19);
