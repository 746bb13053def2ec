// Frames with boxes on them, and drawing a box by pointer or by keyboard.

import { hint, labelled } from "./dialog.js";
import { div, make } from "./dom.js";

const LEAST_DRAG = 8; // screen pixels
const KEY_STEP = 0.02; // of the frame
const SIDES = ["Left", "Top", "Right", "Bottom"];

/**
 * @template {HTMLElement} T
 * @param {T} element
 * @param {Box} box
 * @param {Size} size
 */
export function placed(element, [x1, y1, x2, y2], size) {
  const shares = [x1 / size.width, y1 / size.height, (x2 - x1) / size.width, (y2 - y1) / size.height];
  const [left, top, width, height] = shares.map((share) => `${100 * share}%`);
  Object.assign(element.style, { left, top, width, height });
  return element;
}

/**
 * @param {string} kind
 * @param {Box} box
 * @param {Size} size
 */
export const outline = (kind, box, size) => placed(make("span", { className: `box ${kind}` }), box, size);

/**
 * @param {Size} size
 * @param {Child[]} children the picture, and its boxes
 */
export function framed(size, ...children) {
  const frame = div("frame", ...children);
  frame.style.setProperty("--shape", String(size.width / size.height));
  return frame;
}

/**
 * A box of a frame, enlarged.
 * @param {Frame} frame
 * @param {Box} box
 * @param {string} label
 */
export function cropOf({ image, width }, [x1, y1, x2, y2], label) {
  const [scale, height] = [image.naturalWidth / width, 640];
  const canvas = make("canvas", { role: "img", ariaLabel: label, height, width: (height * (x2 - x1)) / (y2 - y1) });
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.drawImage(image, x1 * scale, y1 * scale, (x2 - x1) * scale, (y2 - y1) * scale, 0, 0, canvas.width, height);
  return canvas;
}

/**
 * @param {number} value
 * @param {number} side which of a box's four numbers it is
 * @param {Size} size
 */
const within = (value, side, size) => Math.round(Math.max(0, Math.min(side % 2 ? size.height : size.width, value)));

/**
 * Calls `drawn` with each box that is dragged over a frame.
 * @param {HTMLElement} frame
 * @param {Size} size
 * @param {(box: Box) => void} drawn
 */
export function onDrag(frame, size, drawn) {
  frame.onpointerdown = (first) => {
    if (first.button || first.target instanceof HTMLButtonElement) return;
    const bounds = frame.getBoundingClientRect();
    /** @param {PointerEvent} last */
    const boxTo = (last) => {
      const xs = [first, last].map((event) => ((event.clientX - bounds.left) / bounds.width) * size.width);
      const ys = [first, last].map((event) => ((event.clientY - bounds.top) / bounds.height) * size.height);
      const corners = [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
      return corners.map((value, side) => within(value, side, size));
    };
    const band = frame.appendChild(outline("band", boxTo(first), size));
    frame.setPointerCapture(first.pointerId);
    frame.onpointermove = (event) => placed(band, boxTo(event), size);
    frame.onpointerup = frame.onpointercancel = (event) => {
      frame.onpointermove = frame.onpointerup = frame.onpointercancel = null;
      band.remove();
      const least = Math.min(Math.abs(event.clientX - first.clientX), Math.abs(event.clientY - first.clientY));
      if (least > LEAST_DRAG && event.type === "pointerup") drawn(boxTo(event));
    };
  };
}

/**
 * A frame on which one box is set: by dragging, by the arrow keys, or by typing its sides.
 * @param {Size} size
 * @param {Child[]} content the picture, and anything else on it
 * @param {Box | null} start
 * @param {(box: Box) => void} [onChange]
 */
export function boxEditor(size, content, start, onChange) {
  const band = make("span", { className: "box band" });
  const frame = framed(size, ...content, band);
  Object.assign(frame, {
    tabIndex: 0,
    role: "group",
    ariaLabel: "The frame. Arrow keys move the box; with Shift, they resize it",
  });
  const inputs = SIDES.map(() => make("input", { type: "number", min: "0" }));

  function current() {
    const box = inputs.map((input, side) => within(input.valueAsNumber, side, size));
    return box[0] < box[2] && box[1] < box[3] ? box : null;
  }

  function show() {
    const box = current();
    band.hidden = !box;
    if (box) placed(band, box, size);
    return box;
  }

  /** @param {Box} box */
  function type(box) {
    for (const [side, input] of inputs.entries()) input.value = String(within(box[side], side, size));
  }

  function update() {
    const box = show();
    if (box) onChange?.(box);
  }

  /** @param {Box} box */
  function set(box) {
    type(box);
    update();
  }

  frame.onkeydown = (event) => {
    const direction = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (!direction) return;
    event.preventDefault();
    const lengths = [size.width, size.height];
    const box = current() ?? [1, 1, 3, 3].map((quarters, side) => (quarters * lengths[side % 2]) / 4);
    const step = direction.map((sign, axis) => sign * Math.ceil(KEY_STEP * lengths[axis]));
    const moved = box.map((value, side) =>
      within(value + (event.shiftKey && side < 2 ? 0 : step[side % 2]), side, size),
    );
    if (moved[0] < moved[2] && moved[1] < moved[3]) set(moved);
  };
  for (const input of inputs) input.oninput = update;
  onDrag(frame, size, set);
  if (start) type(start);
  show();

  const sides = div("sides", ...inputs.map((input, side) => labelled(SIDES[side], input)));
  const how = hint("Drag over the frame, or focus it and use the arrow keys; with Shift they resize.");
  return {
    element: div("editor", frame, div("line", sides, how)),
    set,
    box() {
      const box = current();
      if (!box) throw new Error("Draw a box on the frame first");
      return box;
    },
  };
}
