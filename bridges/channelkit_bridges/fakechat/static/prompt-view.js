// The view that shows one prompt's card by itself, at `#prompt?id=abcde&session=api`.
// A notification opens it, and so does a review on the home screen.

import { currentAddress, onAddressChange, toFragment } from "./address.js";
import { cardOf, renderCardSlot } from "./card-slots.js";
import { byId, element, setChildren } from "./dom.js";
import { hub } from "./hub.js";

const NO_CARD =
  "This prompt is no longer open, or its card has not come to this page. The Record says how each one ended.";

function drawView() {
  const { view, id = "", session = "" } = currentAddress();
  const prompt = { request_id: id, session };
  const placeholder = element("p.hint", {}, hub.about ? NO_CARD : "Loading…");
  setChildren(byId("prompt-card"), view === "prompt" && renderCardSlot(prompt, view, placeholder));
  const task = cardOf(prompt)?.conversation?.task;
  Object.assign(byId("prompt-timeline"), { hidden: !task, href: toFragment({ view: "timeline", id: task }) });
  byId("prompt").scrollTop = 0;
}

onAddressChange(drawView);
