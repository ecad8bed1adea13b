// The page's entry point, which index.html loads. It imports the views, which set themselves up, and connects to the
// hub. It also switches between the views, and shows in the header whether the hub and a session are listening.

// This import must come first. It takes a pasted sign-in link out of the address before a view can read it.
import { signInWithOpeningLink } from "./sign-in-screen.js";
import "./home.js";
import "./prompt-view.js";
import "./timeline.js";
import "./conversation.js";
import "./chat-search.js";
import "./new-task.js";
import "./activity.js";
import "./event-dialog.js";
import "./sessions.js";
import "./sign-out.js";
import "./record.js";
import { currentAddress, onAddressChange, VIEWS } from "./address.js";
import { pauseButtons } from "./buttons.js";
import { nameOf } from "./conversations.js";
import { backticksToCode, byId, isTouchScreen, setChildren, setText } from "./dom.js";
import { hub } from "./hub.js";
import { describeState } from "./states.js";

const HUB_DOES_NOT_ANSWER =
  "The hub does not answer. If it has stopped, run `channelkit start`. Reconnecting… What you write is kept.";

let bannerText = "";
let shownView = "";

function showCurrentView() {
  const current = currentAddress().view;
  for (const view of VIEWS) {
    byId(view).hidden = view !== current;
    byId(`to-${view}`)?.setAttribute("aria-current", view === current ? "page" : "false");
  }
  // Another view, prompt or conversation may have a button just where the finger was going.
  pauseButtons();
  if (current === shownView) return;
  shownView = current;
  // The link that led here may now be hidden, and the keyboard would then have to start again from the top.
  const focused = document.activeElement;
  if (focused !== document.body && focused.offsetParent) return;
  byId(current === "chat" && !isTouchScreen() ? "text" : current).focus({ preventScroll: true });
}

/** Sets the line under the page's title. `tone` picks its colour. */
function showPresence(text, tone) {
  setText(byId("presence"), text);
  byId("presence").dataset.tone = tone;
}

/** Shows which session gets this chat's messages, or why none does. */
function showSession() {
  if (!hub.status) return;
  if (hub.chat.conversation?.task) return showPresence(nameOf(hub.chat.conversation), "good");
  const onThisBridge = hub.status.sessions.filter(
    ({ bridges, worker }) => !worker && bridges.includes(hub.about.bridge),
  );
  const chatSession = onThisBridge.find(({ name }) => name === hub.chat.session);
  if (chatSession?.state === "listening") return showPresence(`Session ${chatSession.name}`, "good");
  const notListening = chatSession ?? onThisBridge.find(({ state }) => state !== "listening");
  if (notListening) return showPresence(describeState(notListening.state).label, "warn");
  if (!onThisBridge.length && hub.status.projects.length) return showPresence("No terminal session", "plain");
  if (!onThisBridge.length && hub.status.sessions.length) return showPresence("No session for this chat", "plain");
  // Sessions may be listening while the chat waits for another one, such as one that was chosen with `/use`.
  showPresence(onThisBridge.length ? "Waiting for this chat's session" : "No session", "warn");
}

/** Shows why the page is offline, or hides the banner if the text is empty. */
function showBanner(text) {
  document.body.classList.toggle("offline", Boolean(text));
  byId("banner").hidden = !text;
  // If the same text were set again, a screen reader would read it out at every attempt to reconnect.
  if (text === bannerText) return;
  bannerText = text;
  setChildren(byId("banner"), backticksToCode(text));
}

hub.on("status", showSession);
hub.on("chat", showSession);
// Without this class, the style sheet hides everything that only an approver can use.
hub.on("chat", ({ approves }) => document.body.classList.toggle("is-approver", approves));
hub.on("online", () => showBanner(""));
hub.on("offline", (error) => {
  showPresence(hub.signedOut ? "Signed out" : "Offline", "bad");
  if (hub.signedOut) {
    showBanner(`This browser is signed out. ${error.message || "Run `channelkit open` for a new link."}`);
  } else if (error?.status === 403) {
    showBanner(`This address is refused: ${error.message}`);
  } else {
    showBanner(HUB_DOES_NOT_ANSWER);
  }
});
// The views load their contents when the address changes, and can do so only once the browser has signed in.
// `history` follows the first sign-in, so a change is simulated then for the address with which the page was loaded.
hub.on("history", () => dispatchEvent(new HashChangeEvent("hashchange")));

onAddressChange(showCurrentView);
showCurrentView();
signInWithOpeningLink().then(() => hub.run());
