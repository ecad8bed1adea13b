// Draws the row of an incident or a task in a list. It is a link to the timeline.

import { toFragment } from "./address.js";
import { element, timeElement } from "./dom.js";
import { hub } from "./hub.js";
import { localTimes } from "./prose.js";

/** These map a state to `[label, tone]`. */
const INCIDENT_STATES = {
  open: ["Failing", "bad"],
  acknowledged: ["Acknowledged", "warn"],
  muted: ["Muted", "warn"],
  resolved: ["Resolved", "good"],
  stale: ["No longer reported", "warn"],
};
const TASK_STATES = {
  queued: ["Queued", "plain"],
  running: ["Working", "info"],
  waiting: ["Waits for approval", "warn"],
  resumed: ["At a terminal", "info"],
  review: ["To review", "warn"],
  pushing: ["Pushing", "info"],
  pushed: ["Pushed", "info"],
  passed: ["Fix passed", "good"],
  failed: ["Fix failed", "bad"],
  discarded: ["Discarded", "plain"],
  idle: ["Idle", "plain"],
};

const renderLabel = ([label, tone]) => element("span.state.dotted", { "data-tone": tone }, label);
export const renderIncidentState = ({ state }) => renderLabel(INCIDENT_STATES[state]);
export const renderTaskState = ({ state }) => renderLabel(TASK_STATES[state]);

function renderRow({ id, name, origin, stateNode, title, note }) {
  // Only an approver may read a timeline.
  const href = hub.chat.approves && toFragment({ view: "timeline", id });
  const row = element(
    href ? "a.row" : "div.row",
    { href, "data-key": id },
    element("span.line", {}, element("b", {}, name), element("span.who", {}, origin), stateNode),
    element("span.content", {}, localTimes(title)),
    note && element("span.note", {}, note),
  );
  return element("li", {}, row);
}

export function renderIncidentRow(incident, note) {
  const { id, title, source, since, ended } = incident;
  const origin = [timeElement(ended ?? since), ` · ${source}`];
  return renderRow({ id, name: `Incident ${id}`, origin, stateNode: renderIncidentState(incident), title, note });
}

export function renderTaskRow(task) {
  const { id, title, project, used_at: usedAt } = task;
  const origin = [timeElement(usedAt), ` · ${project}`];
  return renderRow({ id, name: `Task ${id}`, origin, stateNode: renderTaskState(task), title });
}
