// The screen that a signed-out browser sees. This module takes a one-time link or the token, from the page's address or
// from the screen's form, signs in with it through sign-in.js, and tells the user if that fails.

import { backticksToCode, byId, isTouchScreen, setChildren, showToast } from "./dom.js";
import { hub } from "./hub.js";
import { credentialInLink, signIn, tokenCredential } from "./sign-in.js";

const HUB_DOES_NOT_ANSWER = "The hub does not answer. Run `channelkit start`, then try again.";
const LINK_HAS_NO_CODE = "That link has no token or code in it. Paste all of it, with the part after “#code=”.";

const screen = byId("sign-in");
const field = byId("sign-in-text");

/** Why the last link or token that the user gave failed. It is shown in preference to why the stored key failed. */
let attemptProblem = "";
/** The text of the warning that is on the screen now. */
let shownProblem = "";

function setScreenVisible(visible) {
  const wasVisible = !screen.hidden;
  if (visible === wasVisible) return;
  screen.hidden = !visible;
  document.body.classList.toggle("signing-in", visible);
  if (visible) field.focus();
  else if (!isTouchScreen()) byId("text").focus();
}

function showProblem(text) {
  // If the same text were set again, a screen reader would read it out at every attempt to reconnect.
  if (text !== shownProblem) setChildren(byId("sign-in-problem"), backticksToCode(text));
  shownProblem = text;
}

/**
 * Shows why a link or token failed: on the sign-in screen if that is visible, or else in a toast. A tab that has only
 * just loaded does not know yet which it will be, so the listeners at the end of this file show the problem later.
 */
function reportAttemptProblem(text) {
  attemptProblem = text;
  if (!screen.hidden) showProblem(text);
  else if (hub.about) toastAttemptProblem();
}

function toastAttemptProblem() {
  showToast(attemptProblem.replaceAll("`", "") + (hub.online ? " This browser is still signed in." : ""));
  attemptProblem = "";
}

/**
 * Signs in with a link's code or the token. If the hub refuses it, `refusalText` is shown in place of the hub's reason.
 * A browser that is already signed in uses a link too, so that nobody else can. A failure leaves its stored key alone.
 */
async function attemptSignIn(credential, refusalText) {
  try {
    await signIn(credential);
  } catch (error) {
    if (error.status === 401) reportAttemptProblem(refusalText ?? error.message);
    else reportAttemptProblem(error.status ? `Not signed in: ${error.message}` : HUB_DOES_NOT_ANSWER);
    return;
  }
  field.value = "";
  attemptProblem = "";
  setScreenVisible(false);
  hub.retryNow();
}

async function untilTabIsVisible() {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

/** Signs in with the link that the page was opened with, if any, and takes its secret out of the address bar. */
export async function signInWithOpeningLink() {
  const credential = credentialInLink(location.href);
  if (!credential) return;
  // A link's code takes up the fragment, so a link that should open on the chat says so in its query.
  const linkView = location.search === "?chat" ? "#chat" : "";
  history.replaceState(null, "", `/${location.hash.startsWith("#code=") ? linkView : location.hash}`);
  // A page that is loaded ahead of time, or for a preview, is hidden. It must not use up a one-time link.
  if (credential.name !== "token") await untilTabIsVisible();
  await attemptSignIn(credential);
}

// Pasting a link into an open tab changes only the fragment. The tab goes back to the view that it was showing.
addEventListener("hashchange", (event) => {
  const credential = credentialInLink(event.newURL);
  if (!credential) return;
  history.replaceState(null, "", `/${new URL(event.oldURL).hash}`);
  attemptSignIn(credential);
});

byId("sign-in-form").onsubmit = (event) => {
  event.preventDefault();
  const text = field.value.trim();
  const credential = credentialInLink(text);
  showProblem("");
  if (credential) {
    attemptSignIn(credential);
  } else {
    // Anything else is tried as the token. If it is refused and looks like a link, it was probably pasted in part.
    attemptSignIn(tokenCredential(text), text.includes("://") ? LINK_HAS_NO_CODE : undefined);
  }
};

hub.on("offline", (error) => {
  // A tab that has been signed in keeps showing the conversation, with a banner, so that nothing typed there is lost.
  if (hub.about || error?.status !== 401) return;
  setScreenVisible(true);
  showProblem(attemptProblem || error.message);
});
// The history arrives after this tab's first sign-in, for which another tab may have stored the key.
hub.on("history", () => {
  if (!screen.hidden) attemptProblem = "";
  setScreenVisible(false);
});
hub.on("signed-out", () => setScreenVisible(true));
hub.on("online", () => {
  setScreenVisible(false);
  if (attemptProblem) toastAttemptProblem();
});
