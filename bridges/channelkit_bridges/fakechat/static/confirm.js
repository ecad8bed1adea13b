// Asks the user to confirm something, in a dialog.

import { PAUSE_MS } from "./buttons.js";
import { byId, element, setChildren, setText } from "./dom.js";

const dialog = byId("confirm");

/** Shows the question with a button for each label, and resolves to the label that was chosen, or to "" for none. */
export function askToConfirm(title, question, labels) {
  const buttons = labels.map((label) => {
    const button = element("button.button.primary", { onclick: () => dialog.close(label) }, label);
    return Object.assign(button, { disabled: true });
  });
  const cancel = element("button.button", { onclick: () => buttons[0].disabled || dialog.close("") }, "Go back");
  // The buttons do nothing at first, so that the second half of a double tap cannot press one.
  setTimeout(() => {
    for (const button of buttons) button.disabled = false;
  }, PAUSE_MS);
  setText(byId("confirm-title"), title);
  setText(byId("confirm-text"), question);
  setChildren(byId("confirm-buttons"), cancel, buttons);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true }));
}
