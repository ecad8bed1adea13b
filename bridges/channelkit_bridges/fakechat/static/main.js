// The frame around the views: which one is shown, and whether anyone is listening.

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
  const remedy = {
    401: "The token has changed. Open the new link that channelkit printed.",
    403: `This address is refused: ${problem?.message}`,
  };
  showPresence("Offline", "bad");
  showBanner(remedy[problem?.status] ?? NO_HUB);
});

onAddress(showView);
dispatchEvent(new HashChangeEvent("hashchange"));
hub.run();
