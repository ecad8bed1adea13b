// Sessions and bridges. Its buttons send the chat's own commands, so the core decides who may use them.

import { here } from "./address.js";
import { byId, fill, h, keepingFocus, time, toast, withCommands } from "./dom.js";
import { hub } from "./hub.js";
import { stateLabel } from "./states.js";

const list = byId("session-rows");
// A button turns into another one, which the second half of a double tap must not press.
const SETTLING_MS = 600;
let settling = false;
let drawn = "";

function settle(begins) {
  settling = begins;
  for (const button of list.querySelectorAll("button")) button.setAttribute("aria-disabled", settling);
  if (begins) setTimeout(settle, SETTLING_MS, false);
}

function command(label, text, key) {
  function onclick() {
    if (settling) return;
    settle(true);
    hub.ask({ text }).catch((error) => toast(error.message));
  }
  return h("button.button.small", { "data-key": key, "aria-disabled": `${settling}`, onclick }, label);
}

function row({ name, state, detail }, ...more) {
  const heading = h("div.line", {}, h("b", {}, name), stateLabel(hub.online ? state : "unknown"));
  return h("li.row", {}, heading, detail && h("p", {}, withCommands(detail)), more);
}

function sessionRow(session) {
  const { name, cwd, bridges, doing, doing_since: since, away, permission_mode: mode } = session;
  const current = name === hub.chat.session;
  const awayHere = away.startsWith(`${hub.about.bridge}:`);
  // `/away` and `/back` are about the chat's own session.
  const action = current
    ? command(`Turn away mode ${awayHere ? "off" : "on"}`, awayHere ? "/back" : "/away", name)
    : command("Use for this chat", `/use ${name}`, name);
  return row(
    session,
    current && h("p.here", {}, "This chat goes here"),
    doing && h("p", {}, `${doing[0].toUpperCase()}${doing.slice(1)}, since `, time(since)),
    [cwd, `Serves ${bridges.join(", ")}`, mode && `Permission mode: ${mode}`, away && `Away mode: ${away}`].map((text) => text && h("p", {}, text)),
    hub.online && hub.chat.approves && bridges.includes(hub.about.bridge) && h("div.buttons", {}, action),
  );
}

function show() {
  if (!hub.status) return;
  const { sessions, bridges, hub: { leaves } } = hub.status;
  // Every event changes the status, and a button that is replaced under a finger loses the tap.
  const now = JSON.stringify([sessions, bridges, leaves, hub.chat, hub.online]);
  if (now === drawn) return;
  drawn = now;
  const none = h("li.row", {}, h("p", {}, withCommands("None. Run `channelkit start` in a project. Events wait for it while the hub runs.")));
  keepingFocus(list, () => fill(list, sessions.length ? sessions.map(sessionRow) : none));
  const note = hub.chat.approves
    ? "Away mode brings the terminal's progress and answers to this chat. A chat waits for the session that you choose; send `/use` alone to undo that."
    : "Only an approver can choose a session or turn away mode on.";
  fill(byId("session-note"), withCommands(note));
  fill(byId("bridge-rows"), bridges.map((bridge) => row(bridge)));
  fill(byId("hub-leaves"), withCommands(leaves ?? ""));
}

for (const type of ["status", "chat", "online", "offline"]) hub.on(type, show);
// A command is answered in the chat, which is out of sight.
hub.on("msg", ({ kind, text }) => kind === "notice" && here().view === "sessions" && toast(text));
