// The bell in the header, which turns notifications on and off for all of this browser's tabs.
//
// An approver's browser subscribes to Web Push, and the hub then notifies it of prompts, reviews and critical incidents
// even while the page is closed. An open page that is in the background also notifies of Claude's replies, and of
// prompts if Web Push is not available. Both kinds go through worker.js, and neither quotes a message or a command.

import { byId, showToast, trustedTypesPolicy } from "./dom.js";
import { hub, requestJson } from "./hub.js";

const STORAGE_KEY = "notifications";
/** A browser that cannot reach its push service may never answer a request to subscribe. */
const SUBSCRIBE_TIMEOUT_MS = 15000;
const UNSUBSCRIBE_TIMEOUT_MS = 5000;
const ALSO_WHILE_CLOSED =
  "You will be notified of prompts, reviews and critical incidents, even while this page is closed.";
const ONLY_WHILE_OPEN = "You will be notified only while this page is open in the background";
const NOT_SUPPORTED =
  "This browser cannot show notifications here. They need an https address and, on an iPhone, " +
  "the page must be added to the Home Screen.";

const bell = byId("bell");
const isSupported = "Notification" in window && "serviceWorker" in navigator;
/** The service worker's registration, which is null until notifications have been turned on. */
let registration = null;
/** Whether the hub has this browser's subscription. */
let isSubscribed = false;
/** Whether the hub has been given the subscription since the page last connected. */
let hasTriedToSubscribe = false;
/** The tag of each open prompt's notification, or null until the hub has said which prompts are open. */
let openTags = null;

function isEnabled() {
  return isSupported && Notification.permission === "granted" && localStorage.getItem(STORAGE_KEY) === "on";
}

/** Registers the service worker if notifications are on, and makes the bell show whether they are. */
async function applySetting() {
  if (isEnabled()) {
    // The browser keeps the worker after the hub has stopped. Its scope is /static/ and it handles no request, so it
    // cannot affect another program that later has this port.
    registration ??= await navigator.serviceWorker.register(trustedTypesPolicy.createScriptURL("/static/worker.js"));
  }
  bell.setAttribute("aria-pressed", isEnabled());
}

async function untilWorkerIsActive() {
  while (!registration.active) {
    const worker = registration.installing ?? registration.waiting;
    if (!worker) throw new Error("its service worker did not start");
    await new Promise((resolve) => worker.addEventListener("statechange", resolve, { once: true }));
  }
}

/** Returns the browser's subscription for this hub's key. One that was made for another hub is replaced. */
async function browserSubscription(key) {
  await untilWorkerIsActive();
  const keyBytes = Uint8Array.from(atob(key.replaceAll("-", "+").replaceAll("_", "/")), (byte) => byte.charCodeAt(0));
  const existing = await registration.pushManager.getSubscription();
  if (existing && String(new Uint8Array(existing.options.applicationServerKey)) === String(keyBytes)) return existing;
  await existing?.unsubscribe();
  return registration.pushManager.subscribe({ userVisibleOnly: true, applicationServerKey: keyBytes });
}

/** Gives the hub this browser's subscription. Throws an error that says why, if that is not possible. */
async function subscribe() {
  hasTriedToSubscribe = true;
  isSubscribed = false;
  await applySetting();
  if (!hub.chat.approves) throw new Error("only an approver can get more");
  if (!registration.pushManager) throw new Error("this browser has no Web Push");
  const { key } = await requestJson("/push");
  const timeout = new Promise((_, reject) => {
    setTimeout(() => reject(new Error("the browser's push service does not answer")), SUBSCRIBE_TIMEOUT_MS);
  });
  const subscription = await Promise.race([browserSubscription(key), timeout]);
  // The user may have turned notifications off meanwhile.
  if (!isEnabled()) return subscription.unsubscribe();
  await requestJson("/push", { method: "POST", body: JSON.stringify(subscription) });
  isSubscribed = true;
}

/** Turns notifications off. The subscription is ended at both ends, since either may be out of reach. */
export async function turnNotificationsOff() {
  localStorage.removeItem(STORAGE_KEY);
  isSubscribed = false;
  bell.setAttribute("aria-pressed", false);
  if (!registration) return;
  const subscription = await registration.pushManager?.getSubscription().catch(() => null);
  subscription?.unsubscribe().catch(() => {});
  await requestJson("/push", { method: "DELETE", signal: AbortSignal.timeout(UNSUBSCRIBE_TIMEOUT_MS) }).catch(() => {});
  await closeNotifications(() => true);
}

async function turnNotificationsOn() {
  if ((await Notification.requestPermission()) !== "granted") {
    showToast("Notifications are blocked. Allow them in the browser's settings for this site.");
    return;
  }
  localStorage.setItem(STORAGE_KEY, "on");
  try {
    await subscribe();
    if (isEnabled()) showToast(ALSO_WHILE_CLOSED);
  } catch (error) {
    if (isEnabled()) showToast(`${ONLY_WHILE_OPEN}: ${error.message}`);
  }
}

/** Shows a notification, unless the page has the focus. Tabs that use the same `tag` show only one. */
export function notify({ title, body, tag, opens }) {
  if (isEnabled() && registration?.active && !document.hasFocus()) {
    registration.showNotification(title, { tag, body, data: { opens } });
  }
}

const tagOfPrompt = (requestId, session) => `prompt ${requestId}@${session}`;

/** Notifies of a new prompt, unless the hub does that through Web Push. */
export function notifyOfPrompt({ title, request_id: id, session }) {
  if (isSubscribed) return;
  const opens = `#prompt?${new URLSearchParams({ id, session })}`;
  notify({ title, body: session && `Session ${session}`, tag: tagOfPrompt(id, session), opens });
}

async function closeNotifications(shouldClose) {
  const notifications = registration?.active ? await registration.getNotifications() : [];
  for (const notification of notifications.filter(shouldClose)) notification.close();
}

bell.onclick = async () => {
  if (!isSupported) return showToast(NOT_SUPPORTED);
  if (!isEnabled()) return turnNotificationsOn();
  await turnNotificationsOff();
  showToast("Notifications are off.");
};
hub.on("online", () => {
  hasTriedToSubscribe = false;
  openTags = null;
});
// A browser can replace its subscription at any time, and the hub forgets one that is not renewed.
hub.on("chat", ({ approves }) => {
  if (approves && isEnabled() && !hasTriedToSubscribe) subscribe().catch(() => {});
});
// The notification of a prompt goes away once that prompt has been answered, wherever that was.
hub.on("needs", ({ needs }) => {
  const tagsBefore = openTags;
  openTags = needs.filter((need) => need.request_id).map((need) => tagOfPrompt(need.request_id, need.source));
  // Chromium forgets a notification if they are listed while it is being shown. So that is done only when it must be.
  if (tagsBefore?.every((tag) => openTags.includes(tag))) return;
  closeNotifications(({ tag }) => tag.startsWith("prompt ") && !openTags.includes(tag));
});
if (isSupported) {
  navigator.serviceWorker.onmessage = ({ data }) => {
    location.hash = data.opens;
  };
}
// Another tab may change the setting.
addEventListener("storage", applySetting);
applySetting();
