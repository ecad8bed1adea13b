// The top of the home screen, which lists what needs the user, worst first, each with its action.
// The hub sends the whole list in a `needs` frame whenever it changes. catch-up.js draws the rest of the screen.

import { currentAddress, onAddressChange, toFragment } from "./address.js";
import { pauseIfButtonsMove, renderButtonRow } from "./buttons.js";
import { renderCardSlot } from "./card-slots.js";
import { onSummary } from "./catch-up.js";
import { byId, count, element, redrawKeepingFocus, setChildren, setText, showToast, timeElement } from "./dom.js";
import { hub } from "./hub.js";
import { localTimes, renderNotice } from "./prose.js";

const KIND_LABELS = { prompt: "Prompt", review: "Review", incident: "Incident", event: "Failed", problem: "Problem" };

const list = byId("needs");
/** Maps the ID of each need on screen to `{node, json}`, where `json` is what it was last drawn from. */
const items = new Map();
/** The latest summary of what has happened since the user's last visit, or null until that has loaded. */
let summary = null;

/** Returns the headline as `[text, tone]`. It says that all is well only if nothing at all is known to be wrong. */
function headline() {
  if (hub.signedOut) return ["Signed out. This may be out of date.", "bad"];
  if (!hub.online)
    return [hub.status ? "Offline. This may be out of date." : "Connecting…", hub.status ? "bad" : "plain"];
  if (!hub.needs || !hub.status) return ["Loading…", "plain"];
  if (hub.needs.length) {
    const tone = hub.needs.some((need) => need.is_critical) ? "bad" : "warn";
    return [hub.needs.length === 1 ? "1 thing needs you" : `${hub.needs.length} things need you`, tone];
  }
  const { open_incidents: failing, sessions, projects, bridges, apps, events } = hub.status;
  const but = (what) => [`Nothing needs you, but ${what}`, "warn"];
  if (failing) return but(`${count(failing, "incident is", "incidents are")} still failing`);
  if (summary?.counts.stale)
    return but(`${count(summary.counts.stale, "incident is", "incidents are")} no longer reported`);
  if (!projects.length && !sessions.some(({ state }) => state === "listening")) return but("no session is listening");
  const starting = [...bridges, ...apps].find(({ state }) => state !== "running");
  if (starting) return but(`${starting.name} is still starting`);
  if (!summary || events.stored + events.pushed > 0) return ["Nothing needs you", "plain"];
  return ["All is well", "good"];
}

function showHeadline() {
  const [text, tone] = headline();
  setText(byId("headline"), text);
  byId("headline").dataset.tone = tone;
  const needCount = hub.needs?.length ?? 0;
  byId("home-badge").hidden = !needCount;
  setText(byId("home-badge"), String(needCount));
}

/** Sends a press. The answer goes in a toast, because the item usually leaves the list at the same moment. */
async function sendPress({ data }) {
  showToast((await hub.sendFrame({ type: "tap", data })).text);
  return { text: "" };
}

function renderLinks({ kind, request_id: id, source, timeline, event_id: event, notifies }) {
  const link = (selector, label, address) => element(selector, { href: toFragment(address), "data-key": label }, label);
  return [
    kind === "review" && notifies && link("a.button.primary", "Review", { view: "prompt", id, session: source }),
    timeline && link("a.button", "Timeline", { view: "timeline", id: timeline }),
    event && link("a.button", "Open", { view: "home", event }),
  ].filter(Boolean);
}

function renderNeed(need) {
  const { kind, title, lines, source, since, is_critical: isCritical } = need;
  const links = renderLinks(need);
  const buttonRow = renderButtonRow(need.id, need.buttons, sendPress);
  buttonRow?.firstChild.append(...links);
  const tone = isCritical ? "bad" : "warn";
  const origin = [since && timeElement(since * 1000), since && source && " · ", source];
  const summaryBox = element(
    "div.need",
    { "data-urgency": tone },
    element(
      "p.line",
      {},
      element("b.state", { "data-tone": tone }, KIND_LABELS[kind]),
      element("span.who", {}, origin),
    ),
    element("h2", {}, localTimes(title)),
    lines.map((line) => element("p", {}, kind === "problem" ? renderNotice(line) : localTimes(line))),
    buttonRow ?? (links.length > 0 && element("div.buttons", {}, links)),
  );
  // A prompt can be answered here. A review is too long for a list, so it opens in a view of its own.
  if (kind !== "prompt" || !need.notifies) return summaryBox;
  return renderCardSlot({ request_id: need.request_id, session: source }, "home", summaryBox);
}

/** Brings the list up to date. An item that has not changed stays untouched, so that no tap or keystroke is lost. */
function updateList(needs) {
  for (const [id, { node }] of items) {
    if (needs.some((need) => need.id === id)) continue;
    node.remove();
    items.delete(id);
  }
  needs.forEach((need, index) => {
    if (!items.has(need.id)) items.set(need.id, { node: element("li", { "data-kind": need.kind }) });
    const item = items.get(need.id);
    const json = JSON.stringify(need);
    if (item.json !== json) setChildren(item.node, renderNeed(need));
    item.json = json;
    if (list.children[index] !== item.node) list.insertBefore(item.node, list.children[index] ?? null);
  });
}

function drawView() {
  pauseIfButtonsMove(list, () => {
    showHeadline();
    const needs = currentAddress().view === "home" ? (hub.needs ?? []) : [];
    redrawKeepingFocus(list, () => updateList(needs));
  });
}

for (const type of ["needs", "status", "online", "offline"]) hub.on(type, drawView);
onAddressChange(drawView);
onSummary((latest) => {
  summary = latest;
  drawView();
});
