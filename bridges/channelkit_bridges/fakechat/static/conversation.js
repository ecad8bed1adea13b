// Builds the chat's conversation from the frames that the hub sends: `msg`, `edit` and `reaction`.
// New frames come over the socket, and older ones come in pages of history, newest page first. So an edit can arrive
// before its message, and a frame can arrive twice. Each frame's `seq` gives the true order.

import { onAddressChange } from "./address.js";
import { pauseButtons } from "./buttons.js";
import { noteCard } from "./card-slots.js";
import { startEdit, startReply } from "./composer.js";
import { chosenId, fileUnder, nameOf } from "./conversations.js";
import { byId, element, redrawKeepingFocus, setChildren, setText, showToast } from "./dom.js";
import { hub, requestJson } from "./hub.js";
import { authorName, plainTextOf, renderMessage } from "./message.js";
import { notify, notifyOfPrompt } from "./notifications.js";
import { noteRequestId, removeFromOutbox } from "./outbox.js";
import { keepStartInView, noteNewMessage, scrollToEnd, scrollToMessage } from "./scrolling.js";
import { outcomeOrState, renderState } from "./states.js";

const LONGEST_ANNOUNCEMENT = 300;
/** The earlier messages of one conversation may be several pages of history back. This many are tried at once. */
const MOST_PAGES_AT_ONCE = 20;

const log = byId("log");
/**
 * Maps a message's ID to what is known of it so far:
 *
 * - `original` is its `msg` frame, and `node` is its element. Both are missing until that frame has arrived.
 * - `edit` is its latest `edit` frame, if it has one.
 * - `reactions` has the latest `reaction` frame for each author and emoji.
 */
const entries = new Map();
/** Each of the user's messages is an event in the hub. This maps its ID to `{state, outcome, conversation}`. */
const deliveries = new Map();
/** The `before` parameter for the next older page of history, or null if there is none. */
let olderPageCursor = null;
let typingTimer;
let shownConversationId = "";

const messageActions = {
  reply: (message) => startReply(message.id, plainTextOf(message), conversationOf(entries.get(message.id))),
  edit: (message) => startEdit(message.id, message.text, conversationOf(entries.get(message.id))),
  goTo: goToMessage,
};

/** Adds a `msg`, `edit` or `reaction` frame to its message's entry, and draws the message if it has arrived. */
function applyFrame(frame) {
  if (!entries.has(frame.id)) entries.set(frame.id, { reactions: new Map() });
  const entry = entries.get(frame.id);
  // A frame from the history has its event's state. One that the socket has already reported may be newer.
  if (frame.delivery && !deliveries.has(frame.eventId)) deliveries.set(frame.eventId, frame.delivery);

  const isNewerThan = (known) => frame.seq > (known?.seq ?? 0);
  if (frame.type === "reaction") {
    const key = `${frame.from} ${frame.emoji}`;
    if (isNewerThan(entry.reactions.get(key))) entry.reactions.set(key, frame);
  } else if (frame.type === "msg") {
    entry.original = frame;
  } else if (isNewerThan(entry.edit)) {
    entry.edit = frame;
  }
  if (entry.original) drawMessage(entry);
  if (frame.from === "user" && frame.type === "msg") removeFromOutbox(frame.id);
}

function drawMessage(entry) {
  const { original, edit, reactions } = entry;
  const edited = edit && edit.text !== original.text;
  const message = { ...original, ...edit, ts: original.ts, editedTs: (edit ?? original).ts, edited, reactions };
  entry.node ??= insertMessageNode(original);
  redrawKeepingFocus(entry.node, () => setChildren(entry.node, renderMessage(message, messageActions)));
  showDelivery(entry);
  if (message.prompt) {
    noteCard(message);
    noteRequestId(message.prompt.request_id);
  }
}

/** Inserts an empty element for a message at the place that its `seq` gives it, and returns the element. */
function insertMessageNode({ seq, from, kind = "reply" }) {
  const attributes = { "aria-label": authorName(from, kind), tabindex: "-1", "data-seq": seq };
  const node = element(`article.message.${from}.${kind}`, attributes);
  let previous = log.lastElementChild;
  while (previous && Number(previous.dataset.seq) > seq) previous = previous.previousElementSibling;
  log.insertBefore(node, previous ? previous.nextSibling : log.firstChild);
  return node;
}

/** Returns the ID of the event for the message's latest text. Each edit is an event of its own. */
const eventIdOf = ({ original, edit }) => (edit ?? original)?.eventId;

/** Returns the conversation that a message comes from or went to, if that is known. */
function conversationOf(entry) {
  return entry.original.conversation ?? deliveries.get(eventIdOf(entry))?.conversation;
}

/** Files a message under its conversation. One of the user's own also shows where it went, and how far it has come. */
function showDelivery(entry) {
  const conversation = conversationOf(entry);
  fileUnder(entry.node, conversation ?? { id: entry.original.to });
  const delivery = deliveries.get(eventIdOf(entry));
  if (!delivery?.state) return;
  entry.node.querySelector(".delivery").replaceChildren(renderState(outcomeOrState(delivery)));
  setText(entry.node.querySelector(".sent-to"), conversation ? `To ${nameOf(conversation)}` : "");
}

function showHistoryPage(page) {
  page.frames.forEach(applyFrame);
  olderPageCursor = page.before;
  byId("earlier").hidden = !olderPageCursor;
  // The style sheet hides this welcome text as soon as the conversation has a message.
  byId("empty").hidden = false;
}

/** Tells the user of a new reply, prompt or notice, through a screen reader, a notification and scrolling. */
function announce(frame) {
  if (frame.from === "user" || frame.kind === "progress") return;
  const { prompt } = frame;
  const text = [plainTextOf(frame), prompt?.description].filter(Boolean).join(": ").slice(0, LONGEST_ANNOUNCEMENT);
  byId("typing").hidden = true;
  byId("announcer").textContent = text;
  if (prompt) {
    pauseButtons();
    notifyOfPrompt(prompt);
  } else if (!frame.silent) {
    const title = frame.kind === "notice" ? "channelkit has a message for you" : "Claude has replied";
    notify({ title, body: frame.conversation && nameOf(frame.conversation), tag: frame.id, opens: "#chat" });
  }
  noteNewMessage(entries.get(frame.id).node);
}

/** Adds the next older page of history above the messages on screen, without moving them. */
async function loadOlderPage() {
  const page = await requestJson(`/history?before=${olderPageCursor}`);
  const scroller = byId("scroller");
  const distanceFromEnd = scroller.scrollHeight - scroller.scrollTop;
  showHistoryPage(page);
  // This lets conversations.js hide the messages of other conversations first.
  await Promise.resolve();
  scroller.scrollTop = scroller.scrollHeight - distanceFromEnd;
}

/** Loads older pages until one has a message of the conversation that is shown. */
async function loadEarlierMessages() {
  const countShown = () => log.querySelectorAll(".message:not([hidden])").length;
  const shownBefore = countShown();
  try {
    for (let pages = 0; pages < MOST_PAGES_AT_ONCE && olderPageCursor && countShown() === shownBefore; pages++) {
      await loadOlderPage();
    }
  } catch (error) {
    showToast(error.message);
  }
}

/** Scrolls to a message, first loading as much history as it takes to reach it. */
export async function goToMessage(id) {
  try {
    while (!entries.get(id)?.node && olderPageCursor) await loadOlderPage();
  } catch (error) {
    showToast(error.message);
    return;
  }
  const node = entries.get(id)?.node;
  if (node) scrollToMessage(node);
  else showToast("That message is no longer kept.");
}

hub.on("history", (page) => {
  showHistoryPage(page);
  keepStartInView(log.lastElementChild);
});
hub.on("reaction", applyFrame);
/** A message that arrives or changes can push the buttons of an open card to where another card's were. */
function pauseIfACardIsOpen({ kind, type }) {
  const keepsItsHeight = kind === "progress" && type === "edit";
  if (!keepsItsHeight && !byId("chat").hidden && log.querySelector('.card[data-open="true"]')) pauseButtons();
}

hub.on("msg", (frame) => {
  applyFrame(frame);
  pauseIfACardIsOpen(frame);
  announce(frame);
});
hub.on("edit", (frame) => {
  applyFrame(frame);
  if (!frame.prompt) pauseIfACardIsOpen(frame);
  // News of an incident makes a card longer or shorter, and so moves the buttons near it.
  if (frame.kind === "notice" || frame.prompt?.note) pauseButtons();
  // An edit that gives a prompt an outcome closes its card.
  if (!frame.prompt?.outcome) return;
  byId("announcer").textContent = frame.prompt.closing ?? frame.prompt.outcome;
  // The closed card is shorter, so the buttons of other cards have just moved.
  pauseButtons();
});
hub.on("states", ({ deliveries: changed }) => {
  for (const [eventId, delivery] of Object.entries(changed)) deliveries.set(eventId, delivery);
  for (const entry of entries.values()) {
    if (entry.node && eventIdOf(entry) in changed) showDelivery(entry);
  }
});
hub.on("typing", ({ seconds }) => {
  byId("typing").hidden = false;
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => {
    byId("typing").hidden = true;
  }, seconds * 1000);
});
byId("earlier").onclick = loadEarlierMessages;
onAddressChange(() => {
  const id = chosenId();
  if (id && id !== shownConversationId) {
    scrollToEnd();
    if (!log.querySelector(".message:not([hidden])")) loadEarlierMessages();
  }
  if (hub.about) shownConversationId = id;
});
