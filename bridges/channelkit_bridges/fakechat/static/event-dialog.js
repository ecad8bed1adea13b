// All of one event. It is open while the address names it.

import { addressOf, here, onAddress } from "./address.js";
import { attachment } from "./attachments.js";
import { formatted } from "./content.js";
import { byId, fill, h, keepingFocus, setText, withCommands } from "./dom.js";
import { hub, request } from "./hub.js";
import { facts } from "./literal.js";
import { keepLooking } from "./polling.js";
import { describe, isWaiting, progressOf, stateLabel } from "./states.js";

const LONGEST_SHOWN = 200_000;
const MOST_LINKS = 200;
const ADDRESS = /(https?:\/\/[!#-&(-;=?-[\]-_a-~]*[\w/=#-])/;

const [dialog, body] = [byId("event"), byId("event-body")];
let opened = { event_id: "" };
/** Whether the entry before this one in the history is the page's own. */
let canGoBack = false;

/** A link's text is its address, so that it cannot pose as another. */
function linked(text) {
  const link = (href) => h("a", { href, target: "_blank", rel: "noopener noreferrer" }, href);
  const parts = text.split(ADDRESS);
  return [parts.slice(0, 2 * MOST_LINKS).map((part, index) => (index % 2 ? link(part) : part)), parts.slice(2 * MOST_LINKS).join("")];
}

function details(event) {
  const { event_id, chat_id, user, session, ts, meta, content, original, files, replies, html } = event;
  const rest = (what) => h("p.warning", {}, withCommands(`${what} For all of it, run \`channelkit events show ${event_id}\`.`));
  const whole = (text) => [h("pre.literal", {}, linked(text.slice(0, LONGEST_SHOWN))), text.length > LONGEST_SHOWN && rest("Cut here.")];
  const attributes = Object.entries({ event_id, chat_id, user, session, received: new Date(ts).toLocaleString() });
  const reason = event.why || event.failure;
  return [
    reason && h("p.warning", {}, withCommands(reason)),
    content && whole(content),
    files.map(attachment),
    replies.length > 0 && h("h3", {}, "Claude's replies"),
    event.earlier_replies > 0 && rest(`${event.earlier_replies} earlier ones are left out.`),
    replies.map((reply, index) => [
      event.answer_is_shared && index === replies.length - 1 && h("p.hint", {}, "This reply is to a whole overview, not to this event alone."),
      html[index] ? formatted(html[index]) : whole(reply || "(files)"),
    ]),
    h("h3", {}, "Attributes"),
    facts([...attributes, ...Object.entries(meta)].map(([name, value]) => [name, value && linked(value)])),
    original && h("details", { open: body.querySelector("details")?.open && "true" }, h("summary", { "data-key": "original" }, "Original body"), whole(original)),
  ];
}

async function load(id) {
  const event = await request(`/events/${encodeURIComponent(id)}`);
  if (opened.event_id !== id) return;
  opened = event;
  keepingFocus(body, () => fill(body, details(event)));
  fill(byId("event-state"), stateLabel(progressOf(event)));
  setText(byId("event-title"), `Event from ${event.bridge}`);
  setText(byId("event-note"), describe(progressOf(event)).meaning);
  byId("cancel").hidden = !isWaiting(event);
  byId("replay").hidden = false;
}

async function look() {
  const id = opened.event_id;
  const [now] = (await request(`/events?ids=${encodeURIComponent(id)}`)).events;
  if (now && now.revision !== opened.revision) await load(id);
}

function follow({ oldURL }) {
  const id = here().event ?? "";
  // Before the browser has signed in, the dialog would cover the form.
  if (!hub.about || id === opened.event_id) return;
  [opened, canGoBack] = [{ event_id: id }, Boolean(oldURL)];
  if (!id) return dialog.close();
  for (const part of [body, byId("event-state")]) fill(part);
  for (const verb of ["replay", "cancel"]) byId(verb).hidden = true;
  setText(byId("event-title"), "Event");
  setText(byId("event-note"), "Loading…");
  if (!dialog.open) dialog.showModal();
  body.scrollTop = 0;
  load(id).catch((error) => setText(byId("event-note"), error.message));
}

for (const [verb, past] of [["replay", "Replayed."], ["cancel", "Cancelled."]]) {
  byId(verb).onclick = async ({ target }) => {
    const id = opened.event_id;
    target.disabled = true;
    byId("event-close").focus();
    try {
      const { refused } = await request(`/events/${verb}?ids=${id}`, { method: "POST" });
      await load(id);
      setText(byId("event-note"), refused[id] ?? past);
    } catch (error) {
      setText(byId("event-note"), error.message);
    }
    target.disabled = false;
  };
}
dialog.onclose = () => {
  if (dialog.open || !here().event) return;
  if (canGoBack) history.back();
  else location.replace(addressOf({ ...here(), event: "" }));
};
byId("event-close").onclick = () => dialog.close();
onAddress(follow);
keepLooking(() => dialog.open, look);
