// The lower part of the home screen: what is still going on, and what has happened since the user's last visit.

import { currentAddress, onAddressChange } from "./address.js";
import { byId, count, element, setChildrenIfChanged, timeElement } from "./dom.js";
import { hub, requestJson } from "./hub.js";
import { startPolling } from "./polling.js";
import { renderNotice } from "./prose.js";
import { renderIncidentRow, renderTaskRow } from "./timeline-rows.js";

const STORAGE_KEY = "visits";
/** Coming back within this time is still the same visit, so that a reload does not empty the summary. */
const SAME_VISIT_S = 30 * 60;
/** Tasks in these states need nobody for now. The states `waiting` and `review` are on the list of needs. */
const UNDER_WAY = ["queued", "running", "resumed", "pushing"];
const NEEDING_SOMEONE = ["waiting", "review"];

let summaryListener = () => {};

/** Sets the function that is given each new summary. */
export function onSummary(listener) {
  summaryListener = listener;
}

/**
 * Fetches the summary since the last visit. The browser keeps `{since, seenAt}`, which are when the visit before this
 * one ended and when the home screen was last seen. Both are by the hub's clock.
 */
async function fetchSummary() {
  const fetchSince = (since) => requestJson(since ? `/summary?since=${since}` : "/summary");
  let { since, seenAt } = JSON.parse(localStorage.getItem(STORAGE_KEY)) ?? {};
  let summary = await fetchSince(since);
  if (summary.now - seenAt > SAME_VISIT_S) {
    since = seenAt;
    summary = await fetchSince(since);
  }
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify({ since, seenAt: summary.now }));
  } catch {
    // Storage is full. The next visit then goes back further than it needs to.
  }
  return { ...summary, isFirstVisit: !since };
}

/** Returns the rows for one of the summary's lists of incidents, and a last one that counts any that are left out. */
function incidentRows(summary, name, note) {
  const leftOut = summary.counts[name] - summary[name].length;
  return [
    summary[name].map((incident) => renderIncidentRow(incident, note)),
    leftOut > 0 && element("li.row", {}, element("p", {}, `And ${leftOut.toLocaleString()} more like these.`)),
  ];
}

function renderSection(heading, rows, footer) {
  const items = rows.flat(Infinity).filter(Boolean);
  if (!items.length && !footer) return null;
  return [element("h2", {}, heading), element("ul.rows", {}, items), footer && element("p.hint", {}, footer)];
}

function renderSummary(summary, waiting) {
  const isRecent = (task) => task.used_at >= summary.since && ![...UNDER_WAY, ...NEEDING_SOMEONE].includes(task.state);
  const answered = `Claude answered ${count(summary.outcomes.answered ?? 0, "event", "events")}.`;
  const cost = summary.cost_usd > 0 ? ` Tasks cost $${summary.cost_usd.toFixed(2)}.` : "";
  return [
    renderSection("Still going on", [
      incidentRows(summary, "acknowledged"),
      summary.tasks.filter(({ state }) => UNDER_WAY.includes(state)).map(renderTaskRow),
      waiting.map(({ text }) => element("li.row", {}, element("p", {}, renderNotice(`${text}.`)))),
    ]),
    renderSection(
      summary.isFirstVisit ? "In the last 24 hours" : ["Since your last visit, ", timeElement(summary.since)],
      [
        incidentRows(summary, "stale", "Its source has stopped mentioning it, so it may still be failing."),
        incidentRows(summary, "fixed", "It recovered after Claude's fix was pushed."),
        incidentRows(summary, "answered", "It recovered after Claude looked into it."),
        incidentRows(summary, "recovered", "It recovered by itself."),
        summary.tasks.filter(isRecent).map(renderTaskRow),
      ],
      answered + cost,
    ),
  ];
}

async function poll() {
  const { now, ...summary } = await fetchSummary();
  const waiting = hub.status.waiting.filter((cause) => cause.ends_by_itself);
  // On a first visit the period moves with the clock, which is no reason to draw the rows again.
  const data = [{ ...summary, since: summary.isFirstVisit || summary.since }, waiting, hub.chat.approves];
  setChildrenIfChanged(byId("catch-up"), data, () => renderSummary(summary, waiting));
  summaryListener(summary);
}

const pollSoon = startPolling(() => hub.status && currentAddress().view === "home", poll);
onAddressChange(pollSoon);
document.addEventListener("visibilitychange", pollSoon);
