// Keeps what the user has typed on each prompt's card, which is that prompt's draft.
//
// A prompt can have several cards: a reminder closes one and sends another, and the home screen shows a copy of the
// chat's. They share one draft, which also survives a reload. The text field itself moves to the newest card, so that
// the user can go on typing.

import { element } from "./dom.js";

const STORAGE_KEY = "card-drafts";
const MOST_SAVED_DRAFTS = 50;
/** How a closed card introduces its draft, for each value of the draft's `fate`. */
const FATE_LABELS = { sent: "You wrote", unsent: "Not sent", unsure: "Perhaps not sent" };

/**
 * Maps a prompt's key to its draft, `{key, text, fate, cardTs}`. `cardTs` is the time of the prompt's newest card.
 * `fate` says whether the text went with the decision: it is "unsure" from a press until the hub answers, and otherwise
 * "sent" or "unsent".
 */
const drafts = new Map(JSON.parse(sessionStorage.getItem(STORAGE_KEY)));
/** Maps a prompt's key to a Map from the name of a view to the prompt's text field there. */
const fields = new Map();

export const keyOfPrompt = ({ request_id: requestId, session }) => `${requestId}@${session}`;

/** Returns the draft of a card's prompt, or null if a newer card has taken it over. */
export function draftOf({ ts, prompt }) {
  const key = keyOfPrompt(prompt);
  const known = drafts.get(key);
  if (known && ts < known.cardTs) return null;
  if (!known || ts > known.cardTs) {
    const text = known && known.fate !== "sent" ? known.text : "";
    drafts.set(key, { key, text, fate: "unsent", cardTs: ts });
    for (const words of wordsOf(key)) words.remove();
  }
  return drafts.get(key);
}

const wordsOf = (key) => [...document.querySelectorAll(".words")].filter((node) => node.dataset.prompt === key);
const describe = ({ text, fate }) => (text.trim() ? `${FATE_LABELS[fate]}: ${text}` : "");

/** Returns the line on a closed card that says what became of its draft. */
export const renderWords = (draft) => element("p.words", { "data-prompt": draft.key }, describe(draft));

/** Changes a draft's `text` or `fate`, wherever it is shown, and saves it for a reload. */
export function updateDraft(draft, changes) {
  Object.assign(draft, changes);
  for (const words of wordsOf(draft.key)) words.textContent = describe(draft);
  for (const field of fields.get(draft.key)?.values() ?? []) {
    if (field.value !== draft.text) field.value = draft.text;
  }
  const withText = [...drafts].filter(([, { text }]) => text);
  try {
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify(withText.slice(-MOST_SAVED_DRAFTS)));
  } catch {
    // Storage is full. The text is still on the card.
  }
}

/** Returns the prompt's text field in this view. It is always the same element, so that the caret stays in place. */
export function fieldOf(draft, view, label) {
  if (!fields.has(draft.key)) fields.set(draft.key, new Map());
  const byView = fields.get(draft.key);
  if (!byView.has(view)) {
    byView.set(view, element("textarea", { rows: 1, "aria-label": label, placeholder: label, "data-key": "words" }));
  }
  const field = byView.get(view);
  if (field.value !== draft.text) field.value = draft.text;
  field.oninput = () => updateDraft(draft, { text: field.value });
  return field;
}

/** Returns the prompt's text field in this view if the user is typing in it now, and otherwise null. */
export function fieldInUse(draft, view) {
  const field = fields.get(draft.key)?.get(view);
  return field === document.activeElement && draft.fate === "unsent" ? field : null;
}
