// Small aids for building the page. Strings always become text nodes; only `sanitized` parses markup.

const TOAST_MS = 6000;

const unchanged = { createHTML: (html) => html, createScriptURL: (url) => url };
export const trusted = window.trustedTypes?.createPolicy("fakechat", unchanged) ?? unchanged;

export const byId = (id) => document.getElementById(id);

/** `h("p.note", {title, onclick}, child, …)`. Attributes and children that are empty or false are left out. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

/** Like `replaceChildren`, with children as `h` takes them. */
export const fill = (node, ...children) => node.replaceChildren(...children.flat(Infinity).filter(Boolean));

/** For the hub's own sentences, which put commands between backticks. */
export const withCommands = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));

/** Whether the key sends what is in a text field. On a touch screen, Enter alone starts a new line. */
export function sends(event) {
  const wanted = !matchMedia("(pointer: coarse)").matches || event.ctrlKey || event.metaKey;
  return event.key === "Enter" && !event.shiftKey && !composes(event) && wanted;
}

/** While an input method composes, Enter and Escape are its own. Safari shows that only in the key code. */
export const composes = (event) => event.isComposing || event.keyCode === 229;

/** For a frame's `html`, which the hub has rendered and cleaned. */
export function sanitized(html) {
  const node = h("div.markdown");
  node.innerHTML = trusted.createHTML(html);
  return node;
}

export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("class", "icon");
  svg.setAttribute("aria-hidden", "true");
  use.setAttribute("href", `#i-${name}`);
  svg.append(use);
  return svg;
}

export function iconButton(name, label, onclick) {
  return h("button.icon-button", { type: "button", "aria-label": label, title: label, "data-key": name, onclick }, icon(name));
}

/** Run `redraw`, then give the focus back to the element that has the same `data-key`. */
export function keepingFocus(within, redraw) {
  const hadFocus = within.contains(document.activeElement);
  const key = document.activeElement?.dataset.key;
  redraw();
  if (!hadFocus) return;
  const same = [...within.querySelectorAll("[data-key]")].find((node) => node.dataset.key === key);
  (same ?? within).focus({ preventScroll: true });
}

/** A screen reader would read out a live region again even if its text stayed the same. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

let toastTimer;
export function toast(text) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast").replaceChildren(), TOAST_MS);
}

const TIME = new Intl.DateTimeFormat(undefined, { hour: "numeric", minute: "2-digit" });
const DAY_AND_TIME = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });

export function time(when) {
  const date = new Date(when);
  const format = date.toDateString() === new Date().toDateString() ? TIME : DAY_AND_TIME;
  return h("time", { datetime: date.toISOString(), title: date.toLocaleString() }, format.format(date));
}

export function size(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 2 ** 20 ? `${Math.round(bytes / 1024)} KiB` : `${+(bytes / 2 ** 20).toFixed(1)} MiB`;
}
