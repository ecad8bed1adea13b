// The dialog that shows one event in full, with what Claude did about it and buttons to replay or cancel it.
// It is open while the page's address has an `event` parameter. So a link opens it, and Back closes it.

import { currentAddress, onAddressChange, toFragment } from "./address.js";
import { renderAttachment } from "./attachments.js";
import { PAUSE_MS } from "./buttons.js";
import { backticksToCode, byId, element, setChildren, setChildrenIfChanged, setText } from "./dom.js";
import { cancelEvents, replayEvents } from "./event-actions.js";
import { hub, requestJson } from "./hub.js";
import { renderFacts } from "./literal-text.js";
import { renderReply } from "./markdown.js";
import { startPolling } from "./polling.js";
import { linkUrls, localTimes } from "./prose.js";
import { describeState, isWaiting, outcomeOrState, renderState } from "./states.js";
import { renderEntries } from "./timeline-entries.js";

/** The hub sends at most one character more than this, by which the page can tell that a text is longer. */
const LONGEST_SHOWN_TEXT = 200_000;
/** The dialog shows these kinds of entry in its own way, so it leaves them out of the event's timeline. */
const SHOWN_ELSEWHERE = ["alert", "message", "answer", "no_answer"];
const OVERVIEW_HINT =
  "Claude got this alert in an overview. This reply is to the whole overview, not to this alert alone.";

const dialog = byId("event");
const dialogBody = byId("event-body");
const note = byId("event-note");

/** The event in the dialog. It has only its `event_id` until it has loaded, and that is empty while none is open. */
let openEvent = { event_id: "" };
/** Whether the dialog was opened from within the page. If so, closing it goes back in the browser's history. */
let openedFromPage = false;
/** The state that the event had after Replay or Cancel. The footer keeps their result for as long as that lasts. */
let stateAfterAction = null;

/** Returns a warning that says what is left out of the dialog, and which command shows it. */
function renderOmission(event, whatIsLeftOut) {
  const text = `${whatIsLeftOut} To see everything, run \`channelkit events show ${event.event_id}\`.`;
  return element("p.warning", {}, backticksToCode(text));
}

function renderPlainText(event, text, rewrite = linkUrls) {
  return [
    element("pre.literal", {}, rewrite(text.slice(0, LONGEST_SHOWN_TEXT))),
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
      html[index] ? renderReply(html[index]) : renderPlainText(event, reply || "(files only)"),
    ]),
  ];
}

const withLinksAndLocalTimes = (text) => localTimes(linkUrls(text));

/** Returns the calls that Claude made for the event, and their prompts. `timeline` is null for a non-approver. */
function renderSteps({ incident, conversation }, timeline) {
  if (!timeline) return null;
  const entries = timeline.entries.filter(({ kind }) => !SHOWN_ELSEWHERE.includes(kind));
  const id = incident || conversation?.task;
  const link = element("a.button.small", { href: toFragment({ view: "timeline", id }), "data-key": "timeline" });
  link.append(`Timeline of ${incident ? "incident" : "task"} ${id}`);
  return [
    (entries.length > 0 || timeline.lacks_hooks) && [
      element("h3", {}, "What Claude did"),
      renderEntries({ ...timeline, entries }),
    ],
    id && element("div.buttons", {}, link),
  ];
}

function renderAttributes({ event_id, chat_id, user, conversation, ts, meta }) {
  const own = { event_id, chat_id, user, session: conversation?.name, received: ts };
  const attributes = [...Object.entries(own), ...Object.entries(meta)];
  return renderFacts(attributes.map(([name, value]) => [name, value && withLinksAndLocalTimes(value)]));
}

/** Returns the body that the event's content summarises, exactly as it came. */
function renderOriginal(event) {
  const summary = element("summary", { "data-key": "original" }, "Original body");
  return element("details", {}, summary, renderPlainText(event, event.original));
}

function renderEvent(event, timeline) {
  // `why` says what the event waits for, or why Claude never saw it.
  // `failure` says why Claude's turn was cut short, or ended with no answer.
  const problem = event.why || event.failure;
  return [
    problem && element("p.warning", {}, backticksToCode(problem)),
    event.content && renderPlainText(event, event.content, withLinksAndLocalTimes),
    event.files.map(renderAttachment),
    renderSteps(event, timeline),
    renderReplies(event),
    element("h3", {}, "Attributes"),
    renderAttributes(event),
    event.original && renderOriginal(event),
  ];
}

const fetchTimeline = (id) => (hub.chat.approves ? requestJson(`/timelines/${encodeURIComponent(id)}`) : null);

function showBody(event, timeline) {
  setChildrenIfChanged(dialogBody, [event.event_id, event.revision, timeline], () => renderEvent(event, timeline));
}

/** Fetches the event and shows it, unless the dialog has been closed or has moved to another event meanwhile. */
async function loadEvent(id) {
  const event = await requestJson(`/events/${encodeURIComponent(id)}`);
  const timeline = await fetchTimeline(id);
  if (openEvent.event_id !== id) return;
  openEvent = event;
  showBody(event, timeline);
  setChildren(byId("event-state"), renderState(outcomeOrState(event)));
  setText(byId("event-title"), `Event from ${event.bridge}`);
  // If the hub says why the event ended, that is more exact than the state's general meaning.
  const meaning = event.why ? "" : describeState(outcomeOrState(event)).meaning;
  if (outcomeOrState(event) !== stateAfterAction) setText(note, meaning);
  byId("cancel").hidden = !isWaiting(event);
  byId("replay").hidden = false;
}

/** Fetches the event's summary and its timeline. The whole event is loaded again only if its `revision` has changed. */
async function reloadIfChanged() {
  const id = openEvent.event_id;
  const [summary] = (await requestJson(`/events?ids=${encodeURIComponent(id)}`)).events;
  if (!summary) return;
  if (summary.revision !== openEvent.revision) return loadEvent(id);
  const timeline = await fetchTimeline(id);
  if (openEvent.event_id === id) showBody(openEvent, timeline);
}

/** Opens the dialog on the event that the address names, or closes it if the address names none. */
function followAddress({ oldURL }) {
  // Until the browser has signed in, the dialog would only cover the sign-in form.
  if (!hub.about) return;
  const id = currentAddress().event ?? "";
  if (id === openEvent.event_id) return;
  openEvent = { event_id: id };
  stateAfterAction = null;
  // The change that main.js simulates for the address with which the page was loaded has no `oldURL`.
  openedFromPage = Boolean(oldURL);
  if (!id) return dialog.close("by the address");
  setChildrenIfChanged(dialogBody, null, () => []);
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

/** Calls `action`, which is `replayEvents` or `cancelEvents`, for the open event. The footer shows the result. */
async function replayOrCancel(action, button) {
  const id = openEvent.event_id;
  button.disabled = true;
  // A disabled button cannot keep the focus.
  byId("event-close").focus();
  try {
    const { text } = await action([openEvent]);
    await loadEvent(id);
    stateAfterAction = outcomeOrState(openEvent);
    setText(note, text);
  } catch (error) {
    setText(note, error.message);
  }
  // The second half of a double tap can come after the hub has answered the first.
  setTimeout(() => {
    button.disabled = false;
  }, PAUSE_MS);
}

byId("replay").onclick = ({ target }) => replayOrCancel(replayEvents, target);
byId("cancel").onclick = ({ target }) => replayOrCancel(cancelEvents, target);
byId("event-close").onclick = () => dialog.close();
// When the user closes the dialog, the event has to be taken out of the address too.
dialog.onclose = () => {
  // This event comes late. After Back, the user may already have gone Forward again.
  if (dialog.open || dialog.returnValue === "by the address" || !currentAddress().event) return;
  if (openedFromPage) history.back();
  else location.replace(toFragment({ ...currentAddress(), event: "" }));
};
onAddressChange(followAddress);
hub.on("signed-out", () => dialog.close());
startPolling(() => dialog.open, reloadIfChanged);
