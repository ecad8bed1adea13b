// The Activity view, which lists the events of every bridge. This module searches for events, keeps the list up to
// date, and replays or cancels the selected ones. Above the list it says why events wait and what was refused.
// The browser holds only one page of events, however many the hub has stored. event-rows.js draws the rows.

import { bindFilters, currentAddress, onAddressChange, showPager, toQuery } from "./address.js";
import { byId, count, element, setChildren, setChildrenIfChanged, setText, showToast } from "./dom.js";
import { cancelEvents, replayEvents } from "./event-actions.js";
import {
  onSelectionChange,
  rowsWithoutAFailure,
  selectedIds,
  setSelected,
  showEvents,
  shownEvents,
  updateEvents,
} from "./event-rows.js";
import { hub, requestJson } from "./hub.js";
import { startPolling } from "./polling.js";
import { renderNotice } from "./prose.js";
import { describeState, isWaiting } from "./states.js";

const EVENTS_PER_PAGE = 200;

const filters = byId("filters");
const searchStatus = byId("search-status");
const attentionBox = byId("attention");

/** The query string whose results are on screen, or null if the list has to be loaded. */
let shownQuery = null;
/** The AbortController of the search that is in progress, or null. */
let pendingSearch = null;
/** The AbortController of the latest search, which may still be looking for older failures. */
let latestSearch = null;
/** True once the hub has a newer event than those shown. The user adds it with a button, so that no row moves. */
let hasNewEvents = false;
/** Whether this view was on screen when `showAttentionBox` last ran. */
let viewWasShown = false;

/** Shows, above the list, why events are waiting, what was refused, and any problem of the hub itself. */
function showAttentionBox() {
  if (!hub.status) return;
  const { waiting, refused } = hub.status;
  const total = (causes) => causes.reduce((sum, cause) => sum + cause.count, 0).toLocaleString();
  const needCount = hub.needs?.length;
  const totals = needCount ? [count(needCount, "thing needs you", "things need you")] : [];
  if (waiting.length) totals.push(`${total(waiting)} waiting`);
  if (refused.length) totals.push(`${total(refused)} refused`);

  const summary = attentionBox.firstChild;
  if (hub.online) {
    setText(summary, totals.join(", ") || (hub.needs ? "Nothing needs you" : "Loading…"));
    summary.dataset.tone = totals.length ? "warn" : "plain";
  } else {
    setText(summary, `${hub.signedOut ? "Signed out" : "Offline"}. This list may be out of date.`);
    summary.dataset.tone = "bad";
  }
  const explain = ({ text, remedy }) => element("p.warning", {}, renderNotice(`${text}; ${remedy}`));
  const toHome = () => needCount > 0 && element("a.button.small", { href: "#home" }, "See what needs you");
  const causes = [...waiting, ...refused];
  setChildrenIfChanged(byId("causes"), [causes, needCount > 0], () => [causes.map(explain), toHome()]);
  setText(byId("hub-problem"), hub.status.hub.problem);

  // The box opens by itself only as the user enters the view. Later, it would push down rows that are being read.
  const viewIsShown = currentAddress().view === "activity";
  if (viewIsShown && !viewWasShown) attentionBox.open = totals.length > 0;
  viewWasShown = viewIsShown;
}

function queryInAddress() {
  const { q, state, bridge, route, before } = currentAddress();
  return toQuery({ q, state, bridge, route, before });
}

function describeResults({ events, more, error }, query) {
  if (error) return error.message;
  if (!events.length) return query ? "Nothing matches." : "Nothing has arrived yet.";
  return more ? `${events.length}+ events` : count(events.length, "event", "events");
}

/** Looks on the older pages for failures that belong to this page's groups. Among many events that takes a while. */
async function fetchOlderFailures({ events, more }, query, signal) {
  const ids = more ? rowsWithoutAFailure(events).map((event) => event.event_id) : [];
  if (!ids.length) return [];
  setText(searchStatus, "Looking for older failures…");
  const before = events.at(-1).event_id;
  const olderQuery = toQuery({ ...Object.fromEntries(new URLSearchParams(query)), before, ids: ids.join(",") });
  return (await requestJson(`/events/older-failures?${olderQuery}`, { signal })).events;
}

/** Replaces the list with the page of events that the address asks for, and abandons any earlier search. */
async function search() {
  latestSearch?.abort();
  const query = queryInAddress();
  const thisSearch = new AbortController();
  pendingSearch = thisSearch;
  setText(searchStatus, "Searching…");
  latestSearch = thisSearch;
  const path = `/events?limit=${EVENTS_PER_PAGE}&${query}`;
  const page = await requestJson(path, { signal: thisSearch.signal }).catch((error) => ({ events: [], error }));
  if (thisSearch !== pendingSearch) return;

  // An error with no HTTP status means that the hub did not answer. `poll` repeats the search when the hub is back.
  const hubDidNotAnswer = page.error && !page.error.status;
  shownQuery = hubDidNotAnswer ? null : query;
  pendingSearch = null;
  hasNewEvents = false;

  const pagerHadFocus = byId("event-pages").contains(document.activeElement);
  showEvents(page.events);
  showPager(byId("event-pages"), page.more && page.events.at(-1).event_id);
  if (pagerHadFocus) searchStatus.focus();
  byId("activity").scrollTop = 0;
  const routes = new Set(page.events.map(({ route }) => route).filter(Boolean));
  setChildren(
    byId("routes"),
    [...routes].map((value) => element("option", { value })),
  );

  const older = await fetchOlderFailures(page, query, thisSearch.signal).catch(() => []);
  if (thisSearch !== latestSearch) return;
  if (older.length) showEvents([...shownEvents.values()], older);
  setText(searchStatus, describeResults(page, query));
}

/** Fetches the current state of the events that are on screen. */
async function refreshRows() {
  if (!shownEvents.size) return;
  const { events } = await requestJson(`/events?ids=${[...shownEvents.keys()].join(",")}`);
  updateEvents(events);
}

/** Refreshes the rows. On the newest page, it also offers "Show new events" if a newer event matches the search. */
async function poll() {
  const query = shownQuery;
  if (query === null) return search();
  await refreshRows();
  if (hasNewEvents || currentAddress().before) return;
  const [newest] = (await requestJson(`/events?limit=1&${query}`)).events;
  if (query !== shownQuery || pendingSearch || !newest || shownEvents.has(newest.event_id)) return;
  // An empty list has no rows that could move, so it is filled without asking.
  if (!shownEvents.size) return search();
  hasNewEvents = true;
  showToolbar();
}

/** Returns the selected events, oldest first. */
const selectedEvents = () => [...shownEvents.values()].filter((event) => selectedIds.has(event.event_id)).reverse();

function showToolbar() {
  const replayable = selectedIds.size;
  const cancellable = selectedEvents().filter(isWaiting).length;
  Object.assign(byId("replay-selected"), { hidden: replayable === 0, textContent: `Replay ${replayable}` });
  Object.assign(byId("cancel-selected"), { hidden: cancellable === 0, textContent: `Cancel ${cancellable}` });
  byId("show-new").hidden = !hasNewEvents || replayable > 0;
}

/** Calls `action`, which is `replayEvents` or `cancelEvents`. Those for which it fails stay selected. */
async function replayOrCancel(action, events) {
  const ids = events.map((event) => event.event_id);
  // Clearing the selection hides the buttons, so that a second tap cannot send the same events again.
  setSelected([...selectedIds], false);
  searchStatus.focus({ preventScroll: true });
  try {
    const { text, refused } = await action(events);
    showToast(text);
    setSelected(refused, true);
    await refreshRows();
  } catch (error) {
    setSelected(ids, true);
    showToast(error.message);
  }
}

/** Adds or relabels options, given as `[value, label]`. It replaces no element, so an open menu stays open. */
function updateOptions(menu, options) {
  for (const [value, label] of options) {
    const existing = [...menu.options].find((option) => option.value === value);
    if (existing) setText(existing, label);
    else menu.append(new Option(label, value));
  }
}

/** Fills the State and Bridge menus from the hub's status. An event that has ended is listed under its outcome. */
function showFilterMenus({ events: states, outcomes, bridges }) {
  const sum = (counts) => Object.values(counts).reduce((total, each) => total + each, 0);
  const { stored = 0, pushed = 0 } = states;
  const counts = { stored, pushed, seen: sum(states) - sum(outcomes) - stored - pushed, ...outcomes };
  const stateOptions = Object.entries(counts).map(([state, number]) => {
    const { label } = describeState(state);
    return [state, number > 0 ? `${label} (${number.toLocaleString()})` : label];
  });
  updateOptions(filters.elements.state, [["", "State"], ...stateOptions]);
  updateOptions(filters.elements.bridge, [["", "Bridge"], ...bridges.map(({ name }) => [name, name])]);
}

/** Returns whether the list is in view and settled: no event's dialog covers it, and no search is in progress. */
function shouldPoll() {
  const { view, event } = currentAddress();
  return view === "activity" && !event && !pendingSearch;
}

for (const type of ["status", "needs", "online", "offline"]) hub.on(type, showAttentionBox);
onAddressChange(showAttentionBox);

showFilterMenus({ events: {}, outcomes: {}, bridges: [] });
bindFilters(filters, "activity");
onSelectionChange(showToolbar);
hub.on("status", showFilterMenus);
hub.on("chat", ({ approves }) => {
  if (!approves) setSelected([...selectedIds], false);
});

const pollSoon = startPolling(shouldPoll, poll);
onAddressChange(() => {
  if (currentAddress().view !== "activity") shownQuery = null;
  else if (queryInAddress() !== shownQuery || pendingSearch) search();
  else pollSoon();
});

byId("select-all").onchange = ({ target }) => setSelected([...shownEvents.keys()], target.checked);
byId("replay-selected").onclick = () => replayOrCancel(replayEvents, selectedEvents());
byId("cancel-selected").onclick = () => replayOrCancel(cancelEvents, selectedEvents().filter(isWaiting));
byId("show-new").onclick = () => {
  searchStatus.focus();
  search();
};
