// Sessions, bridges and events. Only one page of events is ever held, however many are stored.

import { byId, h, keepingFocus, setText, time, toast } from "./dom.js";
import { hub, request } from "./hub.js";
import { describe, stateLabel } from "./states.js";

const BETWEEN_LOADS_MS = 500;
// A second reply changes an event, and nothing in the status.
const LOOK_AGAIN_MS = 5000;
const LONGEST_SHOWN = 200_000;

const dialog = byId("event");
/** The `before` of each page that was turned to. */
const pages = [""];
let events = [];
let opened = null;
let loading = false;
let stale = false;

function showStatus({ hub: { problem, leaves }, sessions, bridges, events: counts, waiting, refused }) {
  byId("hub-problem").hidden = !problem;
  byId("hub-problem").textContent = problem;
  const withCommands = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));
  const causes = [...waiting, ...refused].map(({ text, remedy }) => h("p.warning", {}, `${text}; `, withCommands(remedy)));
  byId("causes").replaceChildren(...causes, ...(leaves ? [h("p", {}, withCommands(leaves))] : []));
  const row = ({ name, state, detail, cwd, doing, away }) =>
    h(
      "li.row",
      {},
      h("div.line", {}, h("b", {}, name), stateLabel(state)),
      [cwd, doing, away && `Away mode: ${away}`, detail].map((text) => text && h("p", {}, text)),
    );
  const none = h("li.row", {}, h("p", {}, "None. Run ", h("code", {}, "channelkit start"), " in a project. Events wait for it while the hub runs."));
  byId("sessions").replaceChildren(...(sessions.length ? sessions.map(row) : [none]));
  byId("bridges").replaceChildren(...bridges.map(row));
  const order = ["stored", "pushed", "seen", "answered", "unconfirmed", "expired"].filter((state) => counts[state]);
  byId("counts").replaceChildren(...order.map((state) => h("li", {}, stateLabel(state), h("b", {}, counts[state].toLocaleString()))));
}

function eventRow({ event_id: id, bridge, user, state, ts, content, replies }) {
  return h(
    "li",
    {},
    h(
      "button.row",
      { "data-key": id, onclick: () => open(id) },
      h("span.line", {}, h("b", {}, bridge), h("span.who", {}, `${user} · `, time(ts)), stateLabel(state)),
      h("span.content", {}, content || "(files)"),
      replies.map((reply) => h("span.answer", {}, reply)),
    ),
  );
}

async function loadPage() {
  const before = pages.at(-1);
  const page = await request(`/events?before=${before}`);
  if (before !== pages.at(-1)) return;
  byId("newer").hidden = pages.length === 1;
  byId("older").hidden = !page.more;
  if (events.length && JSON.stringify(page.events) === JSON.stringify(events)) return;
  events = page.events;
  const rows = events.length ? events.map(eventRow) : [h("li.row", {}, h("p", {}, "Nothing has arrived yet."))];
  keepingFocus(byId("events"), () => byId("events").replaceChildren(...rows));
}

/** One load at a time, however fast events arrive. */
export async function refreshActivity() {
  stale = true;
  if (loading || byId("activity").hidden || document.hidden || !hub.online) return;
  [loading, stale] = [true, false];
  // The banner tells of a lost connection, and the next look tries again.
  await (dialog.open ? loadEvent(opened.event_id) : loadPage()).catch(() => {});
  await new Promise((resolve) => setTimeout(resolve, BETWEEN_LOADS_MS));
  loading = false;
  if (stale) refreshActivity();
}

function turn(change) {
  change();
  byId("events-heading").focus();
  loadPage().catch((error) => toast(error.message));
}

async function loadEvent(id) {
  const event = await request(`/events/${id}`);
  if (dialog.open && opened.event_id !== id) return;
  const same = opened?.event_id === id;
  if (!same || opened.state !== event.state) byId("event-state").replaceChildren(stateLabel(event.state));
  if (!same || opened.replies.length !== event.replies.length) byId("event-body").replaceChildren(...details(event));
  setText(byId("event-title"), `Event from ${event.bridge}`);
  setText(byId("event-note"), describe(event.state).meaning);
  opened = event;
}

function details({ event_id, chat_id, user, ts, meta, content, replies }) {
  const whole = (text) => [
    h("pre.literal", {}, text.slice(0, LONGEST_SHOWN)),
    text.length > LONGEST_SHOWN && h("p.warning", {}, `Cut here. For all of it, run: channelkit events show ${event_id}`),
  ];
  const attributes = Object.entries({ event_id, chat_id, user, received: new Date(ts).toLocaleString(), ...meta });
  return [
    content && whole(content),
    replies.length > 0 && h("h3", {}, "Claude's replies"),
    replies.flatMap((reply) => whole(reply || "(files)")),
    h("h3", {}, "Attributes"),
    h("dl", {}, attributes.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)])),
  ].flat().filter(Boolean);
}

async function open(id) {
  try {
    await loadEvent(id);
    dialog.showModal();
  } catch (error) {
    toast(error.message);
  }
}

byId("replay").onclick = async ({ target }) => {
  target.disabled = true;
  try {
    await request(`/events/${opened.event_id}/replay`, { method: "POST" });
    target.textContent = "Replayed";
    byId("event-close").focus();
    refreshActivity();
  } catch (error) {
    byId("event-note").textContent = error.message;
    target.disabled = false;
  }
};
dialog.onclose = () => {
  Object.assign(byId("replay"), { disabled: false, textContent: "Replay" });
  refreshActivity();
};
byId("event-close").onclick = () => dialog.close();
byId("older").onclick = () => turn(() => pages.at(-1) !== events.at(-1).event_id && pages.push(events.at(-1).event_id));
byId("newer").onclick = () => turn(() => pages.length > 1 && pages.pop());

hub.on("status", (status) => {
  showStatus(status);
  refreshActivity();
});
setInterval(refreshActivity, LOOK_AGAIN_MS);
