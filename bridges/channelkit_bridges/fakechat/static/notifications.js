// Shows a browser notification for a message that arrives while the page is in the background. The bell in the header
// turns this on and off for all tabs. Notifications go through a service worker, worker.js, because Chrome on Android
// supports no other kind.

import { byId, showToast, trustedTypesPolicy } from "./dom.js";

const STORAGE_KEY = "notifications";

const bell = byId("bell");
const isSupported = "Notification" in window && "serviceWorker" in navigator;
/** The service worker's registration, which is null until notifications have been turned on. */
let registration = null;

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

/** Shows a notification, unless the page has the focus. It is tagged with the ID, so several tabs show only one. */
export function notify(messageId, title, body) {
  if (isEnabled() && registration?.active && !document.hasFocus()) {
    registration.showNotification(title, { tag: messageId, body });
  }
}

export async function closeNotification(messageId) {
  const notifications = (await registration?.getNotifications({ tag: messageId })) ?? [];
  for (const notification of notifications) notification.close();
}

bell.hidden = !isSupported;
bell.onclick = async () => {
  if (isEnabled()) {
    localStorage.removeItem(STORAGE_KEY);
  } else if ((await Notification.requestPermission()) === "granted") {
    localStorage.setItem(STORAGE_KEY, "on");
  } else {
    showToast("Notifications are blocked. Allow them in the browser's settings for this site.");
    return;
  }
  await applySetting();
  showToast(isEnabled() ? "You will be notified while this page is open in the background." : "Notifications are off.");
};
// Another tab may change the setting.
addEventListener("storage", applySetting);
applySetting();
