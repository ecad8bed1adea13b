// Draws the row of buttons under a message or a prompt's card, and sends a press to the hub.
// The buttons are disabled while the page is offline. A press is never queued, because it must not arrive late.

import { element, setText } from "./dom.js";
import { hub } from "./hub.js";

export const PAUSE_MS = 600;
/** While this timer is set, every button is disabled. */
let pauseTimer = 0;

/**
 * Maps a message's ID to its latest press, as `{blocksRow, note}`. This is kept outside the elements, because the
 * message may be redrawn before the hub has answered the press.
 */
const presses = new Map();

const canPress = (messageId) => hub.online && !pauseTimer && !presses.get(messageId)?.blocksRow;

function noteUnderButtons(messageId) {
  if (hub.online) return presses.get(messageId)?.note ?? "";
  return hub.signedOut ? "Signed out. Sign in again to answer." : "Offline. Answer once the page reconnects.";
}

function refreshRow(row) {
  const messageId = row.dataset.id;
  for (const button of row.querySelectorAll(".tap")) button.setAttribute("aria-disabled", !canPress(messageId));
  setText(row.lastChild, noteUnderButtons(messageId));
}

const refreshAllRows = () => document.querySelectorAll(".button-row").forEach(refreshRow);

/**
 * Disables every button for a moment. The conversation calls this when a card appears or closes, because that can move
 * a button under a finger that was aiming at another one.
 */
export function pauseButtons() {
  clearTimeout(pauseTimer);
  pauseTimer = setTimeout(() => {
    pauseTimer = 0;
    refreshAllRows();
  }, PAUSE_MS);
  refreshAllRows();
}

/** Calls `change`, and pauses the buttons if that has moved or added any row of them in `container`. */
export function pauseIfButtonsMove(container, change) {
  const placeOf = (row) => `${row.dataset.id} ${row.firstChild.textContent} ${row.getBoundingClientRect().top}`;
  const places = () => [...container.querySelectorAll(".button-row")].map(placeOf);
  const before = places();
  change();
  if (places().some((place) => !before.includes(place))) pauseButtons();
}

const sendTap = ({ data }) => hub.sendFrame({ type: "tap", data });

/**
 * Returns a row of the buttons, each given as `{label, data, style}`, or null if there are none.
 *
 * A press calls `send(button)`, which resolves to `{text}`. That text is shown under the buttons. The row is disabled
 * until then, unless the button has `isToggle`. Those may be pressed in quick succession, since the hub handles presses
 * in order.
 */
export function renderButtonRow(messageId, buttons, send = sendTap) {
  if (!buttons.length) return null;

  async function onPress(button) {
    if (!canPress(messageId)) return;
    const press = { blocksRow: !button.isToggle, note: "Sending…" };
    presses.set(messageId, press);
    refreshAllRows();
    const { text } = await send(button).catch((error) => ({ text: error.message }));
    press.blocksRow = false;
    press.note = text;
    refreshAllRows();
  }

  function renderButton(button) {
    const attributes = { "data-key": button.data, onclick: () => onPress(button) };
    return element(`button.button.tap.${button.style}`, attributes, button.label);
  }

  const row = element(
    "div.button-row",
    { "data-id": messageId },
    element("div.buttons", {}, buttons.map(renderButton)),
    element("p.press-note", { role: "status" }),
  );
  refreshRow(row);
  return row;
}

hub.on("online", refreshAllRows);
hub.on("offline", refreshAllRows);
