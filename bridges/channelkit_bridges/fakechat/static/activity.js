// Finding events, and replaying or cancelling a selection. Only one page is ever held, however many are stored.

import "./attention.js";
import { bindFilters, here, onAddress, queryOf, showPager } from "./address.js";
import { byId, fill, h, setText, toast } from "./dom.js";
import { events, onSelection, select, selected, showEvents, updateEvents } from "./event-rows.js";
import { hub, request } from "./hub.js";
import { keepLooking } from "./polling.js";
import { describe, EVENT_STATES, isWaiting } from "./states.js";

const PAGE = 200;
const filters = byId("filters");
/** The query whose answer is on screen, and the request that will replace it. */
let shown = null;
let loading = null;
let hasNews = false;

function wanted() {
  const { q, state, bridge, route, before } = here();
  return queryOf({ q, state, bridge, route, before });
}

async function load() {
  loading?.abort();
  const [query, mine] = [wanted(), (loading = new AbortController())];
  setText(byId("found"), "Searching…");
  const page = await request(`/events?limit=${PAGE}&${query}`, { signal: mine.signal }).catch((error) => ({ events: [], error }));
  if (mine !== loading) return;
  // With no answer at all, it is asked for again when the hub is back.
  [shown, loading, hasNews] = [page.error && !page.error.status ? null : query, null, false];
  const inPager = byId("event-pages").contains(document.activeElement);
  showEvents(page.events);
  showPager(byId("event-pages"), page.more && page.events.at(-1).event_id);
  if (inPager) byId("found").focus();
  byId("activity").scrollTop = 0;
  const routes = new Set(page.events.map(({ route }) => route).filter(Boolean));
  fill(byId("routes"), [...routes].map((value) => h("option", { value })));
  const count = `${page.events.length}${page.more ? "+" : ""} event${page.events.length > 1 ? "s" : ""}`;
  setText(byId("found"), page.error?.message ?? (page.events.length ? count : query ? "Nothing matches." : "Nothing has arrived yet."));
}

async function updateRows() {
  if (events.size) updateEvents((await request(`/events?ids=${[...events.keys()]}`)).events);
}

async function look() {
  const query = shown;
  if (query === null) return load();
  await updateRows();
  if (hasNews || here().before) return;
  const [newest] = (await request(`/events?limit=1&${query}`)).events;
  if (query !== shown || loading || !newest || events.has(newest.event_id)) return;
  if (!events.size) return load();
  hasNews = true;
  showToolbar();
}

/** Oldest first. */
const chosen = () => [...events.values()].filter((event) => selected.has(event.event_id)).reverse();

function showToolbar() {
  const [all, waiting] = [selected.size, chosen().filter(isWaiting).length];
  Object.assign(byId("replay-selected"), { hidden: !all, textContent: `Replay ${all}` });
  Object.assign(byId("cancel-selected"), { hidden: !waiting, textContent: `Cancel ${waiting}` });
  byId("show-new").hidden = !hasNews || all > 0;
}

async function change(verb, past, which) {
  const ids = which.map((event) => event.event_id);
  select([...selected], false); // So that a second tap cannot send them twice.
  byId("found").focus({ preventScroll: true });
  try {
    const { done, refused } = await request(`/events/${verb}?ids=${ids}`, { method: "POST" });
    const reasons = Object.values(refused);
    toast(`${past} ${done.length}.${reasons.length ? ` ${reasons.length} refused: ${reasons[0]}.` : ""}`);
    select(Object.keys(refused), true);
    await updateRows();
  } catch (error) {
    select(ids, true);
    toast(error.message);
  }
}

/** Options are changed in place, so that an open menu stays open. */
function showOptions(menu, labels) {
  for (const [value, label] of labels) {
    const option = [...menu.options].find((each) => each.value === value) ?? menu.appendChild(new Option(label, value));
    setText(option, label);
  }
}

function showChoices({ events: counts, bridges }) {
  const label = (state) => describe(state).label + (counts[state] ? ` (${counts[state].toLocaleString()})` : "");
  showOptions(filters.elements.state, [["", "State"], ...EVENT_STATES.map((state) => [state, label(state)])]);
  showOptions(filters.elements.bridge, [["", "Bridge"], ...bridges.map(({ name }) => [name, name])]);
}

showChoices({ events: {}, bridges: [] });
bindFilters(filters, "activity");
onSelection(showToolbar);
hub.on("status", showChoices);
hub.on("chat", ({ approves }) => {
  document.body.classList.toggle("approves", approves);
  if (!approves) select([...selected], false);
});
const lookAgain = keepLooking(() => here().view === "activity" && !here().event && !loading, look);
onAddress(() => {
  if (here().view !== "activity") shown = null;
  else if (wanted() !== shown || loading) load();
  else lookAgain();
});
byId("select-all").onchange = ({ target }) => select([...events.keys()], target.checked);
byId("replay-selected").onclick = () => change("replay", "Replayed", chosen());
byId("cancel-selected").onclick = () => change("cancel", "Cancelled", chosen().filter(isWaiting));
byId("show-new").onclick = () => {
  byId("found").focus();
  load();
};
