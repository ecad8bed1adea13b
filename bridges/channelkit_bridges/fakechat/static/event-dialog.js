// The dialog that shows one event in full, with Claude's replies and with buttons to replay or cancel it.
// It is open while the page's address has an `event` parameter. So a link opens it, and Back closes it.

import { currentAddress, onAddressChange, toFragment } from "./address.js";
import { renderAttachment } from "./attachments.js";
import { backticksToCode, byId, element, redrawKeepingFocus, setChildren, setText } from "./dom.js";
import { hub, requestJson } from "./hub.js";
import { renderFacts } from "./literal-text.js";
import { renderMarkdown } from "./markdown.js";
import { startPolling } from "./polling.js";
import { describeState, isWaiting, outcomeOrState, renderState } from "./states.js";

/** The hub sends at most one character more than this, by which the page can tell that a text is longer. */
const LONGEST_SHOWN_TEXT = 200_000;
const MOST_LINKS_IN_A_TEXT = 200;
/**
 * Matches a URL made of printable ASCII without quotes, angle brackets, backslashes or backticks. It leaves out any
 * punctuation at the end, which usually belongs to the sentence.
 */
const URL_PATTERN = /(https?:\/\/[!#-&(-;=?-[\]-_a-~]*[\w/=#-])/;
const OVERVIEW_HINT =
  "Claude got this alert in an overview. This reply is to the whole overview, not to this alert alone.";

const dialog = byId("event");
const dialogBody = byId("event-body");
const note = byId("event-note");

/** The event in the dialog. It has only its `event_id` until it has loaded, and that is empty while none is open. */
let openEvent = { event_id: "" };
/** Whether the dialog was opened from within the page. If so, closing it goes back in the browser's history. */
let openedFromPage = false;

/** Returns the text as children, with its URLs as links. Each link shows its own URL, so it cannot pose as another. */
function linkUrls(text) {
  const link = (href) => element("a", { href, target: "_blank", rel: "noopener noreferrer" }, href);
  // The pattern has one capturing group, so the parts alternate between plain text and URLs.
  const parts = text.split(URL_PATTERN);
  const linkedParts = parts.slice(0, 2 * MOST_LINKS_IN_A_TEXT);
  const rest = parts.slice(2 * MOST_LINKS_IN_A_TEXT).join("");
  return [linkedParts.map((part, index) => (index % 2 === 1 ? link(part) : part)), rest];
}

/** Returns a warning that says what is left out of the dialog, and which command shows it. */
function renderOmission(event, whatIsLeftOut) {
  const text = `${whatIsLeftOut} To see everything, run \`channelkit events show ${event.event_id}\`.`;
  return element("p.warning", {}, backticksToCode(text));
}

function renderPlainText(event, text) {
  return [
    element("pre.literal", {}, linkUrls(text.slice(0, LONGEST_SHOWN_TEXT))),
    text.length > LONGEST_SHOWN_TEXT && renderOmission(event, "The text is cut off here."),
  ];
}

/** Returns Claude's replies. `event.html` has each one as HTML, or an empty string if it is to be shown as text. */
function renderReplies(event) {
  const { replies, html, earlier_replies: omitted } = event;
  const omission = omitted === 1 ? "1 earlier reply is not shown." : `${omitted} earlier replies are not shown.`;
  return [
    replies.length > 0 && element("h3", {}, "Claude's replies"),
    omitted > 0 && renderOmission(event, omission),
    replies.map((reply, index) => [
      event.answer_is_shared && index === replies.length - 1 && element("p.hint", {}, OVERVIEW_HINT),
      html[index] ? renderMarkdown(html[index]) : renderPlainText(event, reply || "(files only)"),
    ]),
  ];
}

function renderAttributes({ event_id, chat_id, user, session, ts, meta }) {
  const received = new Date(ts).toLocaleString();
  const attributes = [...Object.entries({ event_id, chat_id, user, session, received }), ...Object.entries(meta)];
  return renderFacts(attributes.map(([name, value]) => [name, value && linkUrls(value)]));
}

/** Returns the body that the event's content summarises, in a section that stays expanded across a redraw. */
function renderOriginal(event) {
  const wasExpanded = dialogBody.querySelector("details")?.open;
  const summary = element("summary", { "data-key": "original" }, "Original body");
  return element("details", { open: wasExpanded && "true" }, summary, renderPlainText(event, event.original));
}

function renderEvent(event) {
  // `why` says what the event waits for, or why Claude never saw it.
  // `failure` says why Claude's turn was cut short, or ended with no answer.
  const problem = event.why || event.failure;
  return [
    problem && element("p.warning", {}, backticksToCode(problem)),
    event.content && renderPlainText(event, event.content),
    event.files.map(renderAttachment),
    renderReplies(event),
    element("h3", {}, "Attributes"),
    renderAttributes(event),
    event.original && renderOriginal(event),
  ];
}

/** Fetches the event and shows it, unless the dialog has been closed or has moved to another event meanwhile. */
async function loadEvent(id) {
  const event = await requestJson(`/events/${encodeURIComponent(id)}`);
  if (openEvent.event_id !== id) return;
  openEvent = event;
  redrawKeepingFocus(dialogBody, () => setChildren(dialogBody, renderEvent(event)));
  setChildren(byId("event-state"), renderState(outcomeOrState(event)));
  setText(byId("event-title"), `Event from ${event.bridge}`);
  setText(note, describeState(outcomeOrState(event)).meaning);
  byId("cancel").hidden = !isWaiting(event);
  byId("replay").hidden = false;
}

/** Fetches only the event's summary, and loads the whole event again if the summary's `revision` has changed. */
async function reloadIfChanged() {
  const id = openEvent.event_id;
  const [summary] = (await requestJson(`/events?ids=${encodeURIComponent(id)}`)).events;
  if (summary && summary.revision !== openEvent.revision) await loadEvent(id);
}

/** Opens the dialog on the event that the address names, or closes it if the address names none. */
function followAddress({ oldURL }) {
  // Until the browser has signed in, the dialog would only cover the sign-in form.
  if (!hub.about) return;
  const id = currentAddress().event ?? "";
  if (id === openEvent.event_id) return;
  openEvent = { event_id: id };
  // The change that main.js simulates for the address with which the page was loaded has no `oldURL`.
  openedFromPage = Boolean(oldURL);
  if (!id) return dialog.close("by the address");
  dialogBody.replaceChildren();
  byId("event-state").replaceChildren();
  byId("replay").hidden = true;
  byId("cancel").hidden = true;
  setText(byId("event-title"), "Event");
  setText(note, "Loading…");
  dialog.returnValue = "";
  if (!dialog.open) dialog.showModal();
  dialogBody.scrollTop = 0;
  loadEvent(id).catch((error) => setText(note, error.message));
}

/** Asks the hub to apply `action`, "replay" or "cancel", to the open event, and shows the result in the footer. */
async function replayOrCancel(action, button) {
  const id = openEvent.event_id;
  button.disabled = true;
  // A disabled button cannot keep the focus.
  byId("event-close").focus();
  try {
    const { refused } = await requestJson(`/events/${action}?ids=${id}`, { method: "POST" });
    await loadEvent(id);
    setText(note, refused[id] ?? (action === "replay" ? "Replayed." : "Cancelled."));
  } catch (error) {
    setText(note, error.message);
  }
  button.disabled = false;
}

byId("replay").onclick = ({ target }) => replayOrCancel("replay", target);
byId("cancel").onclick = ({ target }) => replayOrCancel("cancel", target);
byId("event-close").onclick = () => dialog.close();
// When the user closes the dialog, the event has to be taken out of the address too.
dialog.onclose = () => {
  // This event comes late. After Back, the user may already have gone Forward again.
  if (dialog.open || dialog.returnValue === "by the address" || !currentAddress().event) return;
  if (openedFromPage) history.back();
  else location.replace(toFragment({ ...currentAddress(), event: "" }));
};
onAddressChange(followAddress);
startPolling(() => dialog.open, reloadIfChanged);
