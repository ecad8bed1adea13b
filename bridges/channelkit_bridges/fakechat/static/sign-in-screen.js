// Takes a link or a token from the address or from the form, and says what was wrong with it.

import { byId, fill, toast, withCommands } from "./dom.js";
import { hub } from "./hub.js";
import { credentialIn, signIn, tokenCredential } from "./sign-in.js";

const NO_ANSWER = "The hub does not answer. Run `channelkit start`, then try again.";
const NO_CODE = "That link has no token or code in it. Paste all of it, with the part after “#code=”.";

const [screen, field] = [byId("sign-in"), byId("sign-in-text")];
/** Why the last link or token failed. It matters more than why the stored key did. */
let offerProblem = "";
let shownProblem = "";

function showScreen(shown) {
  if (screen.hidden !== shown) return;
  screen.hidden = !shown;
  document.body.classList.toggle("signing-in", shown);
  if (shown) field.focus();
  else if (!matchMedia("(pointer: coarse)").matches) byId("text").focus();
}

function showProblem(text) {
  // A screen reader would read it out again at every attempt.
  if (text !== shownProblem) fill(byId("sign-in-problem"), withCommands(text));
  shownProblem = text;
}

function reportOfferProblem(text) {
  offerProblem = text;
  if (!screen.hidden) showProblem(text);
  // A tab that has only just loaded does not know yet whether its own key works.
  else if (hub.about) toastOfferProblem();
}

function toastOfferProblem() {
  toast(offerProblem.replaceAll("`", "") + (hub.online ? " This browser is still signed in." : ""));
  offerProblem = "";
}

/** A browser that is signed in uses the link too, so that nobody else can. A failure leaves its key alone. */
async function offer(credential, ifRefused) {
  try {
    await signIn(credential);
  } catch (error) {
    if (error.status === 401) reportOfferProblem(ifRefused ?? error.message);
    else reportOfferProblem(error.status ? `Not signed in: ${error.message}` : NO_ANSWER);
    return;
  }
  offerProblem = field.value = "";
  showScreen(false);
  hub.retryNow();
}

/** A page that is loaded ahead of time, or for a preview, is hidden. */
async function untilShown() {
  while (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
}

/** Signs in with the link that the page was opened with, if any, and takes it out of the address bar. */
export async function useOpeningLink() {
  const credential = credentialIn(location.href);
  if (!credential) return;
  history.replaceState(null, "", location.hash.startsWith("#code=") ? "/" : `/${location.hash}`);
  if (credential.name !== "token") await untilShown();
  await offer(credential);
}

// Pasting a link into an open tab changes only the fragment. The tab goes back to the view that it was showing.
addEventListener("hashchange", (event) => {
  const credential = credentialIn(event.newURL);
  if (!credential) return;
  history.replaceState(null, "", `/${new URL(event.oldURL).hash}`);
  offer(credential);
});

byId("sign-in-form").onsubmit = (event) => {
  event.preventDefault();
  const text = field.value.trim();
  const inLink = credentialIn(text);
  showProblem("");
  if (inLink) offer(inLink);
  else offer(tokenCredential(text), text.includes("://") ? NO_CODE : undefined);
};

// A tab that has shown the conversation keeps showing it, with a banner, so that nothing typed there is lost.
hub.on("offline", (problem) => {
  if (hub.about || problem?.status !== 401) return;
  showScreen(true);
  showProblem(offerProblem || problem.message);
});
hub.on("history", () => {
  if (!screen.hidden) offerProblem = "";
  showScreen(false);
});
hub.on("online", () => {
  if (offerProblem) toastOfferProblem();
});
