// Reads and writes the fragment of the page's address, such as `#activity?state=expired&event=ID`.
// The views keep their filters, their page of results and the open event there, so that Back, a reload and a bookmark
// all work.

import { element, setChildrenIfChanged } from "./dom.js";

export const VIEWS = ["home", "chat", "activity", "sessions", "record", "prompt", "timeline", "timelines"];
/** A filter is applied once the user has stopped typing for this long. */
export const TYPING_PAUSE_MS = 250;

/** Returns the fragment as `{view, ...parameters}`. A missing or unknown view counts as the home screen. */
export function currentAddress() {
  const [view, query] = location.hash.slice(1).split(/\?(.*)/s);
  return { ...Object.fromEntries(new URLSearchParams(query)), view: VIEWS.includes(view) ? view : "home" };
}

/** Returns a query string, without the "?", of the parameters that are not empty. */
export function toQuery(parameters) {
  return new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)).toString();
}

/** Returns the fragment for an object of the kind that `currentAddress` returns. */
export function toFragment({ view, ...parameters }) {
  const query = toQuery(parameters);
  return query ? `#${view}?${query}` : `#${view}`;
}

export const onAddressChange = (listener) => addEventListener("hashchange", listener);

/** Keeps the form's fields and the address's parameters in step, in both directions, while `view` is shown. */
export function bindFilters(form, view) {
  /** This timer is set while the user has typed something that is not in the address yet. */
  let typingTimer = 0;

  function copyFormToAddress(event) {
    event?.preventDefault();
    clearTimeout(typingTimer);
    typingTimer = 0;
    if (currentAddress().view !== view) return;
    location.replace(toFragment({ view, ...Object.fromEntries(new FormData(form)) }));
  }

  function copyAddressToForm() {
    if (typingTimer || currentAddress().view !== view) return;
    for (const field of form.elements) {
      const wanted = currentAddress()[field.name] ?? "";
      // A <select> can show only a value for which it has an option.
      const lacksOption = field.options && ![...field.options].some(({ value }) => value === wanted);
      if (lacksOption) field.add(new Option(wanted, wanted));
      if (field.value !== wanted) field.value = wanted;
    }
  }

  form.onsubmit = copyFormToAddress;
  form.oninput = () => {
    clearTimeout(typingTimer);
    typingTimer = setTimeout(copyFormToAddress, TYPING_PAUSE_MS);
  };
  onAddressChange(copyAddressToForm);
}

/**
 * Fills `container` with links to the newest page of results and to the next older one.
 * `nextBefore` is the older page's `before` parameter. It is falsy if there is no older page.
 */
export function showPager(container, nextBefore) {
  const link = (label, before) =>
    element("a.button.small", { href: toFragment({ ...currentAddress(), event: "", before }) }, label);
  const render = () => [currentAddress().before && link("Newest", ""), nextBefore && link("Older", nextBefore)];
  setChildrenIfChanged(container, [{ ...currentAddress(), event: "" }, nextBefore], render);
}
