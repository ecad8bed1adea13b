// The conversation. Frames may come in any order, and more than once: history is read backwards.

import { pauseButtons } from "./buttons.js";
import { composer } from "./composer.js";
import { byId, fill, h, keepingFocus, toast } from "./dom.js";
import { hub, request } from "./hub.js";
import { contentOf, summaryOf } from "./message.js";
import { notify, withdraw } from "./notifications.js";
import { forget } from "./outbox.js";
import { noteNews, openAt, reveal } from "./scrolling.js";
import { stateLabel } from "./states.js";

const log = byId("log");
/** By message ID: `{first, edit, reactions, node}`, of which any may still be missing. */
const records = new Map();
const states = new Map();
let earlier = null;
let typingTimer;

const actions = {
  reply: (message) => composer.replyTo(message.id, summaryOf(message)),
  edit: (message) => composer.edit(message.id, message.text),
  reveal: goTo,
};

function take(frame) {
  if (!records.has(frame.id)) records.set(frame.id, { reactions: new Map() });
  const record = records.get(frame.id);
  if (frame.state && !states.has(frame.eventId)) states.set(frame.eventId, frame.state);
  if (frame.type === "reaction") {
    const key = `${frame.from} ${frame.emoji}`;
    if (frame.seq > (record.reactions.get(key)?.seq ?? 0)) record.reactions.set(key, frame);
  } else if (frame.type === "msg") record.first = frame;
  else if (frame.seq > (record.edit?.seq ?? 0)) record.edit = frame;
  if (record.first) draw(record);
  if (frame.from === "user" && frame.type === "msg") forget(frame.id);
}

function draw(record) {
  const { first, edit, reactions } = record;
  const message = { ...first, ...edit, ts: first.ts, edited: edit && edit.text !== first.text, reactions };
  const node = (record.node ??= place(first));
  keepingFocus(node, () => fill(node, contentOf(message, actions)));
  showState(record);
}

function place({ seq, from, kind = "reply" }) {
  const author = from === "user" ? "You" : kind === "notice" ? "channelkit" : "Claude";
  const node = h(`article.message.${from}.${kind}`, { "aria-label": author, tabindex: "-1", "data-seq": seq });
  let previous = log.lastElementChild;
  while (previous && Number(previous.dataset.seq) > seq) previous = previous.previousElementSibling;
  log.insertBefore(node, previous ? previous.nextSibling : log.firstChild);
  return node;
}

function showState({ first, edit, node }) {
  const state = states.get((edit ?? first)?.eventId);
  if (state) node?.querySelector(".delivery").replaceChildren(stateLabel(state));
}

function showPage(page) {
  page.frames.forEach(take);
  earlier = page.before;
  byId("earlier").hidden = !earlier;
  byId("empty").hidden = false;
}

function announce(frame) {
  if (frame.from === "user" || frame.kind === "progress") return;
  const text = [summaryOf(frame), frame.prompt?.description].filter(Boolean).join(": ").slice(0, 300);
  byId("typing").hidden = true;
  byId("announcer").textContent = text;
  if (frame.prompt) pauseButtons();
  notify(frame.id, frame.prompt?.title ?? "Claude", frame.prompt ? `Session ${frame.prompt.session}` : text);
  noteNews(records.get(frame.id).node);
}

hub.on("history", (page) => {
  showPage(page);
  openAt(log.lastElementChild);
});
hub.on("reaction", take);
hub.on("msg", (frame) => {
  take(frame);
  announce(frame);
});
hub.on("edit", (frame) => {
  take(frame);
  if (!frame.prompt?.outcome) return;
  byId("announcer").textContent = frame.prompt.closing ?? frame.prompt.outcome;
  withdraw(frame.id);
  pauseButtons(); // The card shrinks, and moves the others.
});
hub.on("states", (frame) => {
  for (const [eventId, state] of Object.entries(frame.states)) states.set(eventId, state);
  for (const record of records.values()) if ((record.edit ?? record.first)?.eventId in frame.states) showState(record);
});
hub.on("typing", ({ seconds }) => {
  byId("typing").hidden = false;
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => (byId("typing").hidden = true), seconds * 1000);
});

async function loadEarlier() {
  const page = await request(`/history?before=${earlier}`);
  const scroller = byId("scroller");
  const fromEnd = scroller.scrollHeight - scroller.scrollTop;
  showPage(page);
  scroller.scrollTop = scroller.scrollHeight - fromEnd;
}

async function goTo(id) {
  try {
    while (!records.get(id)?.node && earlier) await loadEarlier();
  } catch (error) {
    return toast(error.message);
  }
  if (records.get(id)?.node) reveal(records.get(id).node);
  else toast("That message is no longer kept.");
}

byId("earlier").onclick = () => loadEarlier().catch((error) => toast(error.message));
