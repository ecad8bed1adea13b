// Lets other views show the card of a prompt, and keeps those copies up to date. conversation.js reports every card.

import { keyOfPrompt } from "./card-drafts.js";
import { renderCard } from "./card.js";
import { element, redrawKeepingFocus, setChildren } from "./dom.js";

/** Maps a prompt's key to the message that has its newest card. */
const newestCards = new Map();

/** Returns the newest card of the prompt that has this `{request_id, session}`, if the page has one. */
export const cardOf = (prompt) => newestCards.get(keyOfPrompt(prompt));

function fill(slot) {
  const message = newestCards.get(slot.dataset.prompt);
  if (message) redrawKeepingFocus(slot, () => setChildren(slot, renderCard(message, slot.dataset.view)));
}

/** Returns an element that holds the prompt's card, or `placeholder` until the page has one. */
export function renderCardSlot(prompt, view, placeholder) {
  const attributes = { "data-prompt": keyOfPrompt(prompt), "data-view": view, tabindex: "-1" };
  const slot = element("div.card-slot", attributes, placeholder);
  fill(slot);
  return slot;
}

export function noteCard(message) {
  const key = keyOfPrompt(message.prompt);
  if (message.ts < (newestCards.get(key)?.ts ?? 0)) return;
  newestCards.set(key, message);
  for (const slot of document.querySelectorAll(".card-slot")) {
    if (slot.dataset.prompt === key) fill(slot);
  }
}
