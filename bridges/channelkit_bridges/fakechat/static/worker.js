// The service worker through which notifications.js shows notifications. When the user clicks one, this brings the
// page's tab to the front, or opens the page if no tab has it.

async function showPage() {
  const tabs = await clients.matchAll({ type: "window", includeUncontrolled: true });
  const page = tabs.find((tab) => new URL(tab.url).pathname === "/");
  await (page ? page.focus() : clients.openWindow("/"));
}

addEventListener("notificationclick", (event) => {
  event.notification.close();
  event.waitUntil(showPage());
});
