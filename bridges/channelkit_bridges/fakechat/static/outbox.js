// Sends the user's messages to the hub, and shows those that have not been sent yet below the conversation.
//
// Waiting messages are kept in localStorage, so they survive a reload and every tab sees them. Every tab tries to send
// the oldest first. Two tabs may send the same one, which is harmless because the hub stores each ID only once.
//
// A command or an answer to a prompt never waits. If it arrived late, it could act on another turn or another prompt.

import { fileUnder } from "./conversations.js";
import { byId, element, redrawKeepingFocus } from "./dom.js";
import { hub, requestJson } from "./hub.js";

const STORAGE_PREFIX = "outbox:";
const RETRY_MS = 3000;
const COMMANDS_RETRY_MS = 1000;
const COMMAND = /^\s*\/(?<name>[a-z][a-z0-9_]*)(\s|$)/u;
const NEVER_QUEUED =
  "Not sent: commands and answers to prompts are never queued. To try again, choose Edit and send it.";
const WRITTEN_FOR_ANOTHER_HUB = "Not sent: it was written for another hub, or before the token changed.";

/**
 * Maps each message's ID to the message. The IDs sort in the order in which the messages were written.
 *
 * All tabs share these fields through localStorage:
 * - `id`, `text`, `to`, `replyTo` and `quote`.
 * - `names` has the names of its files.
 * - `identity` identifies the hub for which it was written.
 * - `problem`, once set, says why it will not be sent.
 *
 * Only this tab has these:
 * - `files` has the files themselves. It is empty in every tab but the one where they were attached.
 * - `node` is its element.
 * - `retryNote` is set when an attempt has failed and another will follow.
 * - `inStorage` says whether it is in localStorage.
 * - `sent` says that the hub has it. It stays on screen until it appears in the conversation.
 * - `mustNotWait` marks what looks like a command or an answer to a prompt.
 */
const messages = new Map();
/** The IDs of the prompts that the page has had a card for, or has heard to be open. */
const requestIds = new Set();
/** False until the hub has said, on this connection, which prompts are open. */
let knowsOpenPrompts = false;
/** The apps that the hub had when the page last asked for its commands, as JSON. */
let appsOfCommands = "[]";
let isLearningCommands = false;
let editListener = () => {};
/** The upload in progress, as `{message, controller}`, or null. A tab sends one message at a time. */
let currentUpload = null;
/** The time in the last ID that this tab made. The next one is later, even if the clock has not moved. */
let lastIdTime = 0;

const oldestFirst = () => [...messages.keys()].sort().map((id) => messages.get(id));
const filesAreInAnotherTab = (message) => message.files.length < message.names.length;
const isUploading = (message) => currentUpload?.message === message;
const unsentWithFiles = () => [...messages.values()].filter((message) => message.files.length && !message.sent);

export const noteRequestId = (requestId) => requestIds.add(requestId);

const commandNameIn = (text) => text.normalize("NFKC").toLowerCase().match(COMMAND)?.groups.name;
/** While the hub's apps are loading, the page does not know which names are commands. */
const mayBeAnAppsCommand = (text) => !hub.about.commands && Boolean(commandNameIn(text));

/**
 * Returns whether the text may answer a prompt. "yes abcde" may, whatever its ID. If more words follow, as in "no tests
 * please", it is ordinary talk unless a prompt has that ID.
 */
function isVerdict(text) {
  const match = text.match(new RegExp(hub.about.verdict, "u"));
  if (!match) return false;
  const rest = text.slice(match[0].length);
  return requestIds.has(match.groups.id) || rest.startsWith("@") || !/[\p{L}\p{N}]/u.test(rest);
}

/** Returns whether the page must hear more from the hub before it can tell that a waiting text is ordinary talk. */
function isUndecided(text) {
  const hasFormOfVerdict = new RegExp(hub.about.verdict, "u").test(text.normalize("NFKC").toLowerCase());
  return mayBeAnAppsCommand(text) || (hasFormOfVerdict && !knowsOpenPrompts);
}

function isCommandOrVerdict(text) {
  return hub.about.commands?.includes(commandNameIn(text)) || isVerdict(text.normalize("NFKC").toLowerCase());
}

/** Sets the function that is given an unsent message when the user takes it out of the outbox to edit it. */
export function onEditUnsent(listener) {
  editListener = listener;
}

/** Adds a message, given as `{text, files, to, replyTo, quote}`, to be sent after those before it. Returns its ID. */
export function queueMessage(fields) {
  const random = crypto.getRandomValues(new Uint32Array(1))[0];
  lastIdTime = Math.max(Date.now(), lastIdTime + 1);
  const message = {
    ...fields,
    id: `u${lastIdTime}-${random.toString(36)}`,
    names: fields.files.map((file) => file.name),
    identity: hub.about?.identity,
    mustNotWait: hub.about && (isCommandOrVerdict(fields.text) || mayBeAnAppsCommand(fields.text)),
  };
  addMessage(message);
  if (!hub.about) giveUp(message, "Not sent: the page had not reached the hub yet.");
  else if (!message.mustNotWait) saveToStorage(message);
  sendNext();
  return message.id;
}

/** Removes a message from the screen and from storage, because it is now in the conversation or has been discarded. */
export function removeFromOutbox(id) {
  messages.get(id)?.node.remove();
  messages.delete(id);
  localStorage.removeItem(STORAGE_PREFIX + id);
}

function saveToStorage(message) {
  const { id, text, to, replyTo, quote, names, identity, problem } = message;
  const shared = { id, text, to, replyTo, quote, names, identity, problem };
  try {
    localStorage.setItem(STORAGE_PREFIX + id, JSON.stringify(shared));
    message.inStorage = true;
  } catch {
    // Storage is full. The message will still be sent if this tab stays open.
  }
}

/** Stops trying to send the message. It stays on screen, with the reason, until the user edits or discards it. */
function giveUp(message, problem) {
  message.problem = problem;
  if (messages.has(message.id)) saveToStorage(message);
  drawMessage(message);
}

function addMessage(message) {
  message.node = element("article.message.user.unsent", { "aria-label": "You", tabindex: "-1" });
  messages.set(message.id, message);
  const ordered = oldestFirst();
  const next = ordered[ordered.indexOf(message) + 1];
  byId("outbox").insertBefore(message.node, next?.node ?? null);
  fileUnder(message.node, { id: message.to });
  drawMessage(message);
}

const isOnItsWay = (message) => message.sent || isUploading(message);

function statusText(message) {
  if (message.problem) return message.problem;
  if (isOnItsWay(message)) return "Sending…";
  if (filesAreInAnotherTab(message)) return "Not sent yet: its files are in another tab";
  return message.retryNote ?? "Not sent yet";
}

function drawMessage(message) {
  function edit() {
    removeFromOutbox(message.id);
    editListener(message);
  }
  function discard() {
    removeFromOutbox(message.id);
    byId("text").focus();
    sendNext();
  }
  const paragraph = (text) => text && element("p.text", { dir: "auto" }, text);
  const button = (label, onclick) => element("button.link", { "data-key": label, onclick }, label);
  const statusAttributes = message.problem ? { "data-tone": "bad", role: "alert" } : { "data-tone": "plain" };
  const bubble = element("div.bubble", {}, paragraph(message.text), paragraph(message.names.join(", ")));
  const footer = element(
    "footer",
    {},
    element("span.dotted", statusAttributes, statusText(message)),
    !isOnItsWay(message) && [button("Edit", edit), button("Discard", discard)],
  );
  redrawKeepingFocus(message.node, () => message.node.replaceChildren(bubble, footer));
}

/** Takes in the messages that other tabs, or this one before a reload, have added, given up on or removed. */
function syncFromStorage() {
  if (!hub.about) return;
  for (const message of messages.values()) {
    if (message.inStorage && !localStorage.getItem(STORAGE_PREFIX + message.id)) removeFromOutbox(message.id);
  }
  for (const key of Object.keys(localStorage).filter((name) => name.startsWith(STORAGE_PREFIX))) {
    const stored = JSON.parse(localStorage.getItem(key));
    if (!stored) continue;
    if (stored.identity !== hub.about.identity) {
      // A message that was written for a demo must not reach a real session unless the user sends it again.
      stored.problem = WRITTEN_FOR_ANOTHER_HUB;
    } else if (isCommandOrVerdict(stored.text)) {
      // The page may have learnt of a prompt with that ID, or of that command, only since the text was queued.
      stored.problem = NEVER_QUEUED;
    }
    const known = messages.get(stored.id);
    if (!known) {
      addMessage({ names: [], ...stored, files: [], inStorage: true });
    } else if (stored.problem && !known.problem) {
      known.problem = stored.problem;
      drawMessage(known);
    }
  }
}

/** Gives up on every command and answer that is not on its way yet. It is called when they would have to wait. */
function giveUpOnCommandsAndVerdicts() {
  for (const message of messages.values()) {
    if (message.mustNotWait && !message.problem && !isOnItsWay(message)) giveUp(message, NEVER_QUEUED);
  }
}

/** Returns whether a failed upload would fail again. A DOMException means that a file can no longer be read. */
function isPermanent(error) {
  if (error instanceof DOMException) return true;
  // Signing in again cures a 401. An error with no status means that the hub did not answer.
  return error.status < 500 && error.status !== 401;
}

/** Sends the oldest waiting message if that is possible now, and then schedules itself for the next one or a retry. */
async function sendNext() {
  syncFromStorage();
  const message = oldestFirst().find(({ sent, problem }) => !sent && !problem);
  if (!message) return;
  const awaitsTheHub = hub.online && !message.mustNotWait && isUndecided(message.text);
  const cannotSend = !hub.online || filesAreInAnotherTab(message) || awaitsTheHub;
  // Commands and answers must not wait behind a message that is being retried, or behind an upload of files, either.
  const isSlow = message.retryNote || (currentUpload && message.files.length);
  if (cannotSend || isSlow) giveUpOnCommandsAndVerdicts();
  if (cannotSend || currentUpload) return;

  currentUpload = { message, controller: new AbortController() };
  drawMessage(message);
  const error = await upload(message, currentUpload.controller.signal).catch((thrown) => thrown);
  currentUpload = null;
  if (!error) {
    message.sent = true;
    message.inStorage = false;
    localStorage.removeItem(STORAGE_PREFIX + message.id);
  } else if (isPermanent(error)) {
    giveUp(message, `Not sent: ${error.message}`);
  } else {
    message.retryNote = error.status ? `Not sent yet: ${error.message}` : "Not sent yet";
    giveUpOnCommandsAndVerdicts();
  }
  drawMessage(message);
  setTimeout(sendNext, message.sent || message.problem ? 0 : RETRY_MS);
}

async function upload(message, signal) {
  const body = new FormData();
  for (const name of ["id", "text", "to", "replyTo"]) body.append(name, message[name] ?? "");
  for (const file of message.files) {
    // Reading a byte throws if the file has been moved since it was picked. `fetch` would report that like a broken
    // connection, and the message would be retried for ever.
    await file.slice(0, 1).arrayBuffer();
    // The name is also sent in a field of its own, because a form's escaping of file names cannot be undone reliably.
    body.append("fileName", file.name);
    body.append("file", file);
  }
  await requestJson("/upload", { method: "POST", body, signal });
}

/** Asks the hub for its commands, again and again until it has loaded its apps and has answered. */
async function learnCommands() {
  if (isLearningCommands) return;
  isLearningCommands = true;
  while (hub.online && !hub.about.commands) {
    const appsWhenAsked = appsOfCommands;
    const { commands } = await requestJson("/about").catch(() => ({}));
    if (appsWhenAsked !== appsOfCommands) continue;
    if (commands) hub.about.commands = commands;
    else await new Promise((resolve) => setTimeout(resolve, COMMANDS_RETRY_MS));
  }
  isLearningCommands = false;
  sendNext();
}

hub.on("history", syncFromStorage);
hub.on("online", sendNext);
// The commands change when an app is loaded or removed.
hub.on("status", ({ apps }) => {
  const appsNow = JSON.stringify(apps.map(({ name, state }) => [name, state === "loading"]));
  if (appsNow !== appsOfCommands) hub.about.commands = null;
  appsOfCommands = appsNow;
  if (!hub.about.commands) learnCommands();
});
hub.on("needs", ({ needs }) => {
  for (const need of needs) noteRequestId(need.request_id);
  if (knowsOpenPrompts) return;
  knowsOpenPrompts = true;
  sendNext();
});
hub.on("offline", () => {
  knowsOpenPrompts = false;
  currentUpload?.controller.abort();
  giveUpOnCommandsAndVerdicts();
});
addEventListener("storage", sendNext);
// Files are lost with the tab. So the browser asks before closing it, and other tabs are told not to wait for them.
addEventListener("beforeunload", (event) => {
  if (unsentWithFiles().length) event.preventDefault();
});
addEventListener("pagehide", () => {
  for (const message of unsentWithFiles()) giveUp(message, "Not sent: attach its files again.");
});
