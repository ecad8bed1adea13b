// The frame around the views: which one is shown, and whether anyone is listening.

// This comes first, so that a pasted link is out of the address before a view reads it.
import { useOpeningLink } from "./sign-in-screen.js";
import "./log.js";
import "./activity.js";
import "./event-dialog.js";
import "./sessions.js";
import "./record.js";
import { here, onAddress, VIEWS } from "./address.js";
import { byId, fill, setText, withCommands } from "./dom.js";
import { hub } from "./hub.js";
import { describe } from "./states.js";

const NO_HUB = "The hub does not answer. If it has stopped, run `channelkit start`. Reconnecting… What you write is kept.";
let bannerText = "";

function showView() {
  for (const view of VIEWS) {
    byId(view).hidden = view !== here().view;
    byId(`to-${view}`).setAttribute("aria-current", view === here().view ? "page" : "false");
  }
}

function showPresence(text, tone) {
  setText(byId("presence"), text);
  byId("presence").dataset.tone = tone;
}

function showSession() {
  if (!hub.status) return;
  const serving = hub.status.sessions.filter((session) => session.bridges.includes(hub.about.bridge));
  const session = serving.find(({ name }) => name === hub.chat.session);
  if (session?.state === "listening") showPresence(`Session ${session.name}`, "good");
  else {
    const ailing = session ?? serving.find(({ state }) => state !== "listening");
    showPresence(ailing ? describe(ailing.state).label : serving.length ? "Its session is away" : "No session", "warn");
  }
}

function showBanner(text) {
  document.body.classList.toggle("offline", Boolean(text));
  byId("banner").hidden = !text;
  // A screen reader would read it out again at every attempt.
  if (text !== bannerText) fill(byId("banner"), withCommands((bannerText = text)));
}

hub.on("status", showSession);
hub.on("chat", showSession);
hub.on("online", () => showBanner(""));
hub.on("offline", (problem) => {
  showPresence(hub.signedOut ? "Signed out" : "Offline", "bad");
  if (hub.signedOut) showBanner(`This browser is signed out. ${problem.message || "Run `channelkit open` for a new link."}`);
  else if (problem?.status === 403) showBanner(`This address is refused: ${problem.message}`);
  else showBanner(NO_HUB);
});
// The views can ask the hub for what the address names once the browser is signed in.
hub.on("history", () => dispatchEvent(new HashChangeEvent("hashchange")));

onAddress(showView);
showView();
useOpeningLink().then(() => hub.run());
