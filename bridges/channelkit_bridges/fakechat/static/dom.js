// Helpers that the other modules use to build and update the page's elements.
// They always turn a string into a text node, so a message cannot inject markup. Only `parseHubHtml` parses HTML.

const TOAST_MS = 6000;
/** The `keyCode` that browsers report for a key that an input method is handling. */
const INPUT_METHOD_KEY_CODE = 229;
const TIME = new Intl.DateTimeFormat(undefined, { hour: "numeric", minute: "2-digit" });
const DAY_AND_TIME = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
});

const passThrough = { createHTML: (html) => html, createScriptURL: (url) => url };
/**
 * The hub's Content-Security-Policy accepts HTML and script URLs only if they have gone through this Trusted Types
 * policy. The policy cleans nothing: it marks the few places that may use such values.
 */
export const trustedTypesPolicy = window.trustedTypes?.createPolicy("fakechat", passThrough) ?? passThrough;

let toastTimer;

export const byId = (id) => document.getElementById(id);

/**
 * Returns a new element, as in `element("p.note", { title, onclick }, child, …)`.
 *
 * `selector` is a tag followed by any classes. An attribute whose name starts with "on" adds a listener. Children may
 * be nested arrays. Falsy attributes and children are left out, so a caller can write `condition && child`.
 */
export function element(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child) node.append(child);
  }
  return node;
}

/** Replaces the node's children. Like `element`, it flattens arrays and leaves out falsy values. */
export function setChildren(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
}

/** Maps each node that `setChildrenIfChanged` has filled to the JSON of the data that it was last drawn from. */
const drawnFrom = new WeakMap();

/**
 * Replaces the node's children with what `render` returns, unless `data` is the same as last time. A tap is lost if its
 * target is replaced under the finger. The focus stays, and so does each expanded <details> whose <summary> has a key.
 */
export function setChildrenIfChanged(node, data, render) {
  const json = JSON.stringify(data);
  if (drawnFrom.get(node) === json) return;
  drawnFrom.set(node, json);
  const summaries = () => [...node.querySelectorAll("details > summary[data-key]")];
  const expanded = summaries()
    .filter((summary) => summary.parentElement.open)
    .map((summary) => summary.dataset.key);
  redrawKeepingFocus(node, () => setChildren(node, render()));
  for (const summary of summaries()) summary.parentElement.open = expanded.includes(summary.dataset.key);
}

/** Returns a number with its noun, as in `count(3, "event", "events")`. */
export const count = (number, one, many) => `${number.toLocaleString()} ${number === 1 ? one : many}`;

/** Sets the node's text only if it differs, because a screen reader reads out a live region each time it is set. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** Returns the text as children, with each part between backticks in a <code>. Our messages mark commands that way. */
export function backticksToCode(text) {
  return text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 === 1 ? element("code", {}, part) : part));
}

/** Returns an element that holds the HTML. Pass it only an `html` field from the hub, which the hub has sanitized. */
export function parseHubHtml(html) {
  const node = element("div.markdown");
  node.innerHTML = trustedTypesPolicy.createHTML(html);
  return node;
}

/** Returns the icon that index.html defines with the ID `i-NAME`. */
export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("class", "icon");
  svg.setAttribute("aria-hidden", "true");
  use.setAttribute("href", `#i-${name}`);
  svg.append(use);
  return svg;
}

export function iconButton(iconName, label, onclick) {
  const attributes = { type: "button", "aria-label": label, title: label, "data-key": iconName, onclick };
  return element("button.icon-button", attributes, icon(iconName));
}

/**
 * Calls `redraw`, which replaces the contents of `container`. If the focus was inside, it goes to the new element with
 * the same `data-key`, or to the container if there is none. An element that has only been moved keeps the focus.
 */
export function redrawKeepingFocus(container, redraw) {
  const focused = document.activeElement;
  const hadFocus = container.contains(focused);
  const key = focused?.dataset.key;
  redraw();
  if (focused?.isConnected) {
    if (document.activeElement !== focused) focused.focus({ preventScroll: true });
    return;
  }
  if (!hadFocus) return;
  const replacement = [...container.querySelectorAll("[data-key]")].find((node) => node.dataset.key === key);
  (replacement ?? container).focus({ preventScroll: true });
}

/** Shows a short message near the bottom of the page for a few seconds. */
export function showToast(text) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast").replaceChildren(), TOAST_MS);
}

/** Returns a <time> that shows the time of day, and also the date if that is not today. */
export function timeElement(when) {
  const date = new Date(when);
  const format = date.toDateString() === new Date().toDateString() ? TIME : DAY_AND_TIME;
  return element("time", { datetime: date.toISOString(), title: date.toLocaleString() }, format.format(date));
}

export function formatBytes(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  if (bytes < 2 ** 20) return `${Math.round(bytes / 1024)} KiB`;
  return `${Number((bytes / 2 ** 20).toFixed(1))} MiB`;
}

export const isTouchScreen = () => matchMedia("(pointer: coarse)").matches;

/**
 * Returns whether an input method, such as one for Japanese, is using the key. The page must then ignore Enter and
 * Escape. Safari reports this only through the key code.
 */
export const isComposing = (event) => event.isComposing || event.keyCode === INPUT_METHOD_KEY_CODE;

/** Returns whether the key sends a text field's contents. On a touch screen, Enter alone starts a new line instead. */
export function isSendKey(event) {
  if (event.key !== "Enter" || event.shiftKey || isComposing(event)) return false;
  return !isTouchScreen() || event.ctrlKey || event.metaKey;
}
