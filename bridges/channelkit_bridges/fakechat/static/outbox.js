// Messages that the hub has not stored yet. Tabs share them, and each sends the oldest first: an ID makes a second attempt harmless.

import { byId, h, keepingFocus } from "./dom.js";
import { hub, request } from "./hub.js";

const PREFIX = "outbox:";
const RETRY_MS = 3000;
const NEVER_QUEUED = "Not sent: an answer to a prompt, or a command, is never queued.";
const COMMAND = /^\s*\/[a-z]+(\s|$)/u;

/**
 * By ID: `{id, text, replyTo, quote, names, identity}`, and the `problem` that ended it, which all tabs share.
 * Only this tab has `files`, `node`, `note`, `shared`, `sent`, and `urgent`: it goes now or never.
 */
const items = new Map();
let takeBack = () => {};
let uploading = null;
let lastTime = 0;

const inOrder = () => [...items.keys()].sort().map((id) => items.get(id));
const lacksFiles = (item) => item.files.length < item.names.length;

/** Whether it could be a command or a verdict. The hub says what a verdict looks like. */
function acts(text) {
  const plain = text.normalize("NFKC").toLowerCase();
  return COMMAND.test(plain) || new RegExp(hub.about.verdict, "u").test(plain);
}

export function onTakeBack(listener) {
  takeBack = listener;
}

export function queue(message) {
  const random = crypto.getRandomValues(new Uint32Array(1))[0];
  lastTime = Math.max(Date.now(), lastTime + 1);
  const item = {
    ...message,
    id: `u${lastTime}-${random.toString(36)}`,
    names: message.files.map((file) => file.name),
    identity: hub.about?.identity,
    urgent: hub.about && acts(message.text),
  };
  add(item);
  if (!hub.about) end(item, "Not sent: the page had not reached the hub yet.");
  else if (!item.urgent) share(item);
  flush();
}

/** Also called once the message is in the conversation. */
export function forget(id) {
  items.get(id)?.node.remove();
  items.delete(id);
  localStorage.removeItem(PREFIX + id);
}

function share(item) {
  const { id, text, replyTo, quote, names, identity, problem } = item;
  try {
    localStorage.setItem(PREFIX + id, JSON.stringify({ id, text, replyTo, quote, names, identity, problem }));
    item.shared = true;
  } catch {
    // Storage is full. The message still goes while the tab is open.
  }
}

function end(item, problem) {
  item.problem = problem;
  if (items.has(item.id)) share(item);
  draw(item);
}

function add(item) {
  item.node = h("article.message.user.unsent", { "aria-label": "You", tabindex: "-1" });
  items.set(item.id, item);
  const ordered = inOrder();
  byId("outbox").insertBefore(item.node, ordered[ordered.indexOf(item) + 1]?.node ?? null);
  draw(item);
}

function draw(item) {
  const edit = () => {
    forget(item.id);
    takeBack(item);
  };
  const discard = () => {
    forget(item.id);
    byId("text").focus();
    flush();
  };
  const going = item.sent || uploading?.item === item;
  const waiting = lacksFiles(item) ? "Not sent yet: its files are in another tab" : (item.note ?? "Not sent yet");
  const action = (label, onclick) => h("button.link", { "data-key": label, onclick }, label);
  const parts = [
    h("div.bubble", {}, [item.text, item.names.join(", ")].map((text) => text && h("p.text", { dir: "auto" }, text))),
    h(
      "footer",
      {},
      h("span.dotted", { "data-tone": item.problem ? "bad" : "plain", role: item.problem && "alert" }, item.problem ?? (going ? "Sending…" : waiting)),
      !going && [action("Edit", edit), action("Discard", discard)],
    ),
  ];
  keepingFocus(item.node, () => item.node.replaceChildren(...parts));
}

/** Take over what other tabs, or this one before a reload, have written, ended or removed. */
function catchUp() {
  if (!hub.about) return;
  for (const item of items.values()) if (item.shared && !localStorage.getItem(PREFIX + item.id)) forget(item.id);
  for (const key of Object.keys(localStorage).filter((each) => each.startsWith(PREFIX))) {
    const kept = JSON.parse(localStorage.getItem(key));
    if (!kept) continue;
    // What was written for a demo must not reach a real session unasked.
    if (kept.identity !== hub.about.identity) kept.problem = "Not sent: it was written under another link.";
    // Storage outlives this version of the page, and an answer that has waited there could reach another prompt.
    else if (acts(kept.text)) kept.problem = NEVER_QUEUED;
    const known = items.get(kept.id);
    if (!known) add({ names: [], ...kept, files: [], shared: true });
    else if (kept.problem && !known.problem) draw(Object.assign(known, { problem: kept.problem }));
  }
}

function endUrgent() {
  for (const item of items.values()) if (item.urgent && !item.sent && !item.problem && uploading?.item !== item) end(item, NEVER_QUEUED);
}

async function flush() {
  catchUp();
  const item = inOrder().find((each) => !each.sent && !each.problem);
  const stuck = item && (!hub.online || lacksFiles(item));
  // Nor may it wait behind an upload, or a message that is being tried again.
  if (stuck || item?.note || (uploading && item?.files.length)) endUrgent();
  if (!item || stuck || uploading) return;
  uploading = Object.assign(new AbortController(), { item });
  draw(item);
  const error = await upload(item, uploading.signal).catch((thrown) => thrown);
  uploading = null;
  if (!error) {
    Object.assign(item, { sent: true, shared: false });
    localStorage.removeItem(PREFIX + item.id);
  } else if (error instanceof DOMException || (error.status < 500 && error.status !== 401)) {
    end(item, `Not sent: ${error.message}`);
  } else {
    item.note = error.status ? `Not sent yet: ${error.message}` : "Not sent yet";
    endUrgent();
  }
  draw(item);
  setTimeout(flush, item.sent || item.problem ? 0 : RETRY_MS);
}

async function upload(item, signal) {
  const body = new FormData();
  for (const name of ["id", "text", "replyTo"]) body.append(name, item[name] ?? "");
  for (const file of item.files) {
    // A file that was moved since it was picked would fail like a broken connection, for ever.
    await file.slice(0, 1).arrayBuffer();
    body.append("fileName", file.name);
    body.append("file", file);
  }
  await request("/upload", { method: "POST", body, signal });
}

const withFiles = () => [...items.values()].filter((item) => item.files.length && !item.sent);

hub.on("history", catchUp);
hub.on("online", flush);
hub.on("offline", () => {
  uploading?.abort();
  endUrgent();
});
addEventListener("storage", flush);
addEventListener("beforeunload", (event) => withFiles().length && event.preventDefault());
addEventListener("pagehide", () => withFiles().forEach((item) => end(item, "Not sent: attach its files again.")));
