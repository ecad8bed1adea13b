// The Sessions view, which lists the Claude Code sessions, the bridges and the apps in the hub's status.
// Its buttons send the same commands that the user could type in the chat, so the hub decides who may use them.

import { currentAddress, toFragment } from "./address.js";
import { backticksToCode, byId, element, redrawKeepingFocus, setChildren, showToast, timeElement } from "./dom.js";
import { hub } from "./hub.js";
import { renderState } from "./states.js";

const PAUSE_MS = 600;
const NO_SESSIONS =
  "No session is open. Run `channelkit start` in a project to open one. " +
  "Events wait for it as long as the hub is running.";
const NOTE_FOR_APPROVERS =
  "Away mode sends a session's progress and answers from its terminal to this chat. " +
  "If you choose a session for this chat, your messages wait for that session. To undo the choice, send `/use` alone.";
const NOTE_FOR_OTHERS = "Only an approver can choose a session or turn away mode on.";

const sessionList = byId("session-rows");
let buttonsArePaused = false;
/** The data that the view was last drawn from, as JSON. */
let drawnSnapshot = "";

function setButtonsPaused(paused) {
  buttonsArePaused = paused;
  for (const button of sessionList.querySelectorAll("button")) button.setAttribute("aria-disabled", paused);
}

/** Returns a button that sends a chat command. `key` lets the button that replaces it keep the focus. */
function commandButton(label, frame, key) {
  function onclick() {
    if (buttonsArePaused) return;
    // The command replaces this button with a different one, which the second half of a double tap must not press.
    setButtonsPaused(true);
    setTimeout(() => setButtonsPaused(false), PAUSE_MS);
    hub.sendFrame(frame).catch((error) => showToast(error.message));
  }
  const attributes = { "data-key": key, "aria-disabled": String(buttonsArePaused), onclick };
  return element("button.button.small", attributes, label);
}

/** Returns a session's buttons. A task's worker has none, and has a link to its timeline. */
function sessionButtons({ name, away }) {
  const conversation = hub.chat.conversations.find((each) => each.name === name);
  if (!conversation) return null;
  const { id: to, task } = conversation;
  if (task) return element("a.button.small", { href: toFragment({ view: "timeline", id: task }) }, "Timeline");
  // `away` names the chat to which away mode sends, as BRIDGE:CHAT.
  const isAwayHere = away.startsWith(`${hub.about.bridge}:`);
  return [
    name !== hub.chat.session && commandButton("Use for this chat", { text: `/use ${name}` }, `use ${name}`),
    away && commandButton("Turn away mode off", { text: "/back", to }, `away ${name}`),
    !isAwayHere && commandButton("Turn away mode on", { text: "/away", to }, `away ${name}`),
  ];
}

/** Returns the list item for a session or a bridge, with any further children at its end. */
function renderRow({ name, state, detail }, ...children) {
  const heading = element("div.line", {}, element("b", {}, name), renderState(hub.online ? state : "unknown"));
  return element("li.row", {}, heading, detail && element("p", {}, backticksToCode(detail)), children);
}

function renderSession(session) {
  const { name, cwd, bridges, doing, doing_since: since, away, permission_mode: mode } = session;
  const canCommand = hub.online && hub.chat.approves && bridges.includes(hub.about.bridge);
  return renderRow(
    session,
    name === hub.chat.session && element("p.chat-session", {}, "Your messages go to this session"),
    doing && element("p", {}, `${doing[0].toUpperCase()}${doing.slice(1)}, since `, timeElement(since)),
    cwd && element("p", {}, cwd),
    element("p", {}, `Serves ${bridges.join(", ")}`),
    mode && element("p", {}, `Permission mode: ${mode}`),
    away && element("p", {}, `Away mode: ${away}`),
    canCommand && element("div.buttons", {}, sessionButtons(session)),
  );
}

function drawView() {
  if (!hub.status) return;
  const { sessions, bridges, apps } = hub.status;
  // If the hub is going to exit by itself, `leaves` is a sentence that says when.
  const exitNote = hub.status.hub.leaves;
  // Every event changes the status, and a tap is lost if its button is replaced under the finger. So the view is
  // redrawn only when something in it has changed.
  const snapshot = JSON.stringify([sessions, bridges, apps, exitNote, hub.chat, hub.online]);
  if (snapshot === drawnSnapshot) return;
  drawnSnapshot = snapshot;
  const placeholder = element("li.row", {}, element("p", {}, backticksToCode(NO_SESSIONS)));
  const sessionRows = sessions.length ? sessions.map(renderSession) : placeholder;
  redrawKeepingFocus(sessionList, () => setChildren(sessionList, sessionRows));
  setChildren(byId("session-note"), backticksToCode(hub.chat.approves ? NOTE_FOR_APPROVERS : NOTE_FOR_OTHERS));
  setChildren(
    byId("bridge-rows"),
    bridges.map((bridge) => renderRow(bridge)),
  );
  setChildren(
    byId("app-rows"),
    apps.map((app) => renderRow(app)),
  );
  for (const id of ["apps-heading", "app-rows"]) byId(id).hidden = !apps.length;
  setChildren(byId("hub-exit-note"), backticksToCode(exitNote ?? ""));
}

for (const type of ["status", "chat", "online", "offline"]) hub.on(type, drawView);
// The hub answers a command with a notice in the chat, which the user cannot see from this view.
hub.on("msg", ({ kind, text }) => {
  if (kind === "notice" && currentAddress().view === "sessions") showToast(text);
});
