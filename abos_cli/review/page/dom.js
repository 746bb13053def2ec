// Making elements, and drawing the page. Text is only ever set as text.

/** @param {string} selector */
export const $ = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/** @param {Child[]} children */
const present = (children) => /** @type {(Node | string)[]} */ (children.filter(Boolean));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[NoInfer<Tag>]>} properties
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...present(children));
  return element;
}

/**
 * The second click of a double click is ignored, since it would act on whatever the first one brought up.
 * @param {HTMLElement} element
 * @param {() => unknown} act
 */
export function onClick(element, act) {
  element.onclick = (event) => void (event.detail > 1 || act());
}

/**
 * @param {Child} label
 * @param {() => unknown} act
 * @param {Partial<HTMLButtonElement>} [properties]
 */
export function button(label, act, properties) {
  const element = make("button", { type: "button", ...properties }, label);
  onClick(element, act);
  return element;
}

/**
 * @param {string} className
 * @param {Child[]} children
 */
export const div = (className, ...children) => make("div", { className }, ...children);

/**
 * @param {string} className
 * @param {Child[]} children
 */
export const paragraph = (className, ...children) => make("p", { className }, ...children);

/** @param {Child[]} items */
export const bullets = (items) => make("ul", {}, ...present(items).map((item) => make("li", {}, item)));

/**
 * @param {string} caption
 * @param {string[]} headings
 * @param {Child[][]} rows
 */
export function table(caption, headings, rows) {
  const head = make("thead", {}, make("tr", {}, ...headings.map((text) => make("th", {}, text))));
  const body = make("tbody", {}, ...rows.map((cells) => make("tr", {}, ...cells.map((cell) => make("td", {}, cell)))));
  return make(
    "div",
    { className: "table", role: "region", ariaLabel: caption, tabIndex: 0 },
    make("table", {}, head, body),
  );
}

/** @type {WeakMap<Element, unknown[]>} */
const drawnFrom = new WeakMap();

/**
 * Whether an element was last drawn from other inputs than these. It remembers them.
 * @param {Element} element
 * @param {unknown[]} inputs
 */
export function changed(element, inputs) {
  const before = drawnFrom.get(element);
  drawnFrom.set(element, inputs);
  return before?.length !== inputs.length || inputs.some((input, n) => input !== before[n]);
}

/** @param {Element} control */
const nameOf = (control) => control.ariaLabel ?? control.textContent;

/**
 * Builds an element's children anew if their inputs have changed. The focus stays on the button of the same name.
 * @param {string} selector
 * @param {unknown[]} inputs
 * @param {() => Child[]} build
 */
export function fill(selector, inputs, build) {
  const [element, focused] = [$(selector), document.activeElement];
  if (!changed(element, inputs)) return;
  const name = focused && focused !== element && element.contains(focused) && nameOf(focused);
  element.replaceChildren(...present(build()));
  if (name) [...element.querySelectorAll("button")].find((each) => nameOf(each) === name)?.focus();
}

/**
 * @param {string} selector
 * @param {string} text
 */
export const write = (selector, text) => fill(selector, [text], () => [text]);

/** @type {() => void} */
let draw = () => {};
let due = false;

/** @param {() => void} given */
export function drawWith(given) {
  draw = given;
}

/** Draws the page from the address and the replies at hand, before the next key or click is handled. */
export function redraw() {
  if (due) return;
  due = true;
  queueMicrotask(() => {
    due = false;
    draw();
  });
}
