// Two views: `#timelines` lists the latest incidents and tasks, and `#timeline?id=i3` shows the timeline of one.
// Both are only for approvers. timeline-entries.js draws the entries.

import { currentAddress, onAddressChange, toFragment } from "./address.js";
import { pauseIfButtonsMove, renderButtonRow } from "./buttons.js";
import { byId, element, setChildrenIfChanged, timeElement } from "./dom.js";
import { hub, requestJson } from "./hub.js";
import { startPolling } from "./polling.js";
import { linkUrls, localTimes } from "./prose.js";
import { renderEntries } from "./timeline-entries.js";
import { renderIncidentRow, renderIncidentState, renderTaskRow, renderTaskState } from "./timeline-rows.js";

const MODES = { ask: "works in the checkout", investigate: "investigates in a copy", fix: "fixes in a copy" };

const bodies = { timeline: byId("timeline-body"), timelines: byId("timelines-body") };
/** The route whose answer is on screen or is being fetched, or null while neither view is shown. */
let shownPath = null;

function renderList({ incidents, tasks }) {
  const section = (heading, rows) => [
    element("h2", {}, heading),
    rows.length ? element("ul.rows", {}, rows) : element("p.hint", {}, "There are none."),
  ];
  return [
    section(
      "Incidents",
      incidents.map((each) => renderIncidentRow(each)),
    ),
    section("Tasks", tasks.map(renderTaskRow)),
  ];
}

function renderIncidentFacts(incident, buttons) {
  const { id, source, severity, since, failing, link } = incident;
  const about = [`Incident ${id}`, severity, `from ${source}`].filter(Boolean).join(" · ");
  return [
    element("p.line", {}, element("span", {}, `${about} · since `, timeElement(since)), renderIncidentState(incident)),
    failing.map((part) => element("p", {}, "• ", localTimes(part))),
    link && element("p", {}, linkUrls(link)),
    renderButtonRow(`timeline ${id}`, buttons),
  ];
}

function renderTaskFacts(task) {
  const { id, project, mode, cost_usd: cost } = task;
  const canWrite = hub.chat.conversations.some((conversation) => conversation.id === id);
  const href = toFragment({ view: "chat", in: id });
  return [
    element("p.line", {}, `Task ${id} · ${project} · ${MODES[mode]} · $${cost.toFixed(2)}`, renderTaskState(task)),
    canWrite && element("div.buttons", {}, element("a.button.small", { href, "data-key": id }, `Write to ${id}`)),
  ];
}

function renderTimeline(timeline) {
  const { incident, tasks, buttons } = timeline;
  const title = incident?.title || tasks[0]?.title || "Timeline";
  return [
    element(
      "div.subject",
      {},
      element("h2", {}, localTimes(title)),
      incident && renderIncidentFacts(incident, buttons),
      tasks.map(renderTaskFacts),
    ),
    renderEntries(timeline),
  ];
}

function pathInAddress() {
  const { view, id } = currentAddress();
  if (view === "timelines") return "/timelines";
  return view === "timeline" ? `/timelines/${encodeURIComponent(id)}` : null;
}

function showNote(body, text) {
  setChildrenIfChanged(body, text, () => element("p.hint", {}, text));
}

async function load() {
  const path = shownPath;
  const { view } = currentAddress();
  const body = bodies[view];
  if (!hub.chat.approves) return showNote(body, "Only an approver can read timelines.");
  try {
    const data = await requestJson(path);
    if (path !== shownPath) return;
    const render = view === "timeline" ? renderTimeline : renderList;
    pauseIfButtonsMove(body, () => setChildrenIfChanged(body, data, () => render(data)));
  } catch (error) {
    // With no status, the hub did not answer. The banner says so, and what is on screen stays.
    if (path === shownPath && error.status) showNote(body, `This cannot be shown: ${error.message}.`);
  }
}

startPolling(() => shownPath && hub.status, load);
onAddressChange(() => {
  if (pathInAddress() === shownPath) return;
  shownPath = pathInAddress();
  for (const body of Object.values(bodies)) showNote(body, "Loading…");
  if (shownPath && hub.status) load();
});
