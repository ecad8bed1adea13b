// The view, its filters and the open event are kept in the address, so that Back, a reload and a bookmark all work.

import { fill, h } from "./dom.js";

export const VIEWS = ["chat", "activity", "sessions", "record"];
const TYPING_PAUSE_MS = 250;

/** `{view, …parameters}` */
export function here() {
  const [view, query] = location.hash.slice(1).split(/\?(.*)/s);
  return { ...Object.fromEntries(new URLSearchParams(query)), view: VIEWS.includes(view) ? view : "chat" };
}

export const queryOf = (fields) => `${new URLSearchParams(Object.entries(fields).filter(([, value]) => value))}`;

export function addressOf({ view, ...fields }) {
  return [`#${view}`, queryOf(fields)].filter(Boolean).join("?");
}

export const onAddress = (listener) => addEventListener("hashchange", listener);

/** Keeps a form's fields and the address the same, while `view` is shown. */
export function bindFilters(form, view) {
  let timer = 0;
  function apply(event) {
    event?.preventDefault();
    clearTimeout(timer);
    timer = 0;
    if (here().view === view) location.replace(addressOf({ view, ...Object.fromEntries(new FormData(form)) }));
  }
  form.onsubmit = apply;
  form.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(apply, TYPING_PAUSE_MS);
  };
  onAddress(() => {
    if (timer || here().view !== view) return;
    for (const field of form.elements) {
      const wanted = here()[field.name] ?? "";
      if (field.options && ![...field.options].some(({ value }) => value === wanted)) field.add(new Option(wanted, wanted));
      if (field.value !== wanted) field.value = wanted;
    }
  });
}

/** `older` is the next page's `before`, if there is one. */
export function showPager(node, older) {
  const to = (label, before) => h("a.button.small", { href: addressOf({ ...here(), event: "", before }) }, label);
  fill(node, here().before && to("Newest", ""), older && to("Older", older));
}
