// The buttons under a message or a card.

import { h, setText } from "./dom.js";
import { hub } from "./hub.js";

// A new card can land under a finger that was aiming at the one before it.
const SETTLING_MS = 600;
let settling = 0;

/** By message ID, since a message may be drawn again while its press is on its way: `{sending, note}`. */
const presses = new Map();

const usable = (id) => hub.online && !settling && !presses.get(id)?.sending;

function show(row) {
  const { id } = row.dataset;
  for (const button of row.querySelectorAll(".tap")) button.setAttribute("aria-disabled", !usable(id));
  setText(row.lastChild, hub.online ? (presses.get(id)?.note ?? "") : `${hub.signedOut ? "Signed out" : "Offline"}. An answer is never queued.`);
}

const refresh = () => document.querySelectorAll(".pressable").forEach(show);

export function pauseButtons() {
  clearTimeout(settling);
  settling = setTimeout(() => {
    settling = 0;
    refresh();
  }, SETTLING_MS);
  refresh();
}

/**
 * `send` makes a press, and resolves to the hub's answer, which is shown under the buttons.
 * A button that only `ticks` does not hold up the others: the hub takes presses in order.
 */
export function buttonRow(id, buttons, send = ({ data }) => hub.ask({ type: "tap", data })) {
  async function press(button) {
    if (!usable(id)) return;
    const state = { sending: !button.ticks, note: "Sending…" };
    presses.set(id, state);
    refresh();
    const { text } = await send(button).catch((error) => ({ text: error.message }));
    Object.assign(state, { sending: false, note: text });
    refresh();
  }
  if (!buttons.length) return null;
  const drawn = buttons.map((each) => h(`button.button.tap.${each.style}`, { "data-key": each.data, onclick: () => press(each) }, each.label));
  const row = h("div.pressable", { "data-id": id }, h("div.buttons", {}, drawn), h("p.press-note", { role: "status" }));
  show(row);
  return row;
}

hub.on("online", refresh);
hub.on("offline", refresh);
