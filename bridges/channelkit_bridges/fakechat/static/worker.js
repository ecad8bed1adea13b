// The service worker, which shows notifications. The hub sends them through the browser's push service, so they arrive
// even while the page is closed. An open page also shows its own through this worker.
//
// A notification has no buttons, and this worker has no credential. A tap only opens the page at the right place.

/** Returns the fragment that a notification may open. It can never lead away from the page. */
const toFragment = (opens) => (/^#(home|chat|prompt|timeline)\b/.test(opens) ? opens : "#home");

function readContent(data) {
  try {
    return data.json() ?? {};
  } catch {
    return {};
  }
}

/** Brings a tab that has the page to the front, or else opens one. */
async function showPage(fragment) {
  const tabs = await clients.matchAll({ type: "window", includeUncontrolled: true });
  const page = tabs.find((tab) => new URL(tab.url).pathname === "/");
  if (!page) return clients.openWindow(`/${fragment}`);
  // This worker does not control the page, and so cannot navigate it. notifications.js does that.
  page.postMessage({ opens: fragment });
  return page.focus();
}

addEventListener("install", () => skipWaiting());

// Browsers end a subscription whose messages show nothing, so every message becomes a notification.
addEventListener("push", (event) => {
  const { title = "Something needs you", body, tag, opens } = readContent(event.data);
  const options = { body, tag, renotify: Boolean(tag), icon: "/static/icon-192.png", data: { opens } };
  event.waitUntil(registration.showNotification(title, options));
});

addEventListener("notificationclick", (event) => {
  event.notification.close();
  event.waitUntil(showPage(toFragment(event.notification.data?.opens)));
});
