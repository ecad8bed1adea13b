// Draws one page of events for the Activity view, and keeps track of which ones are selected.
// Alerts with the same cause share a row, which expands to list them. An update never moves a row or changes its
// height, so that what the user is about to tap stays where it is. A row that has a failure in it is headed by that.

import { currentAddress, toFragment } from "./address.js";
import { byId, element, setChildren, timeElement } from "./dom.js";
import { localTimes } from "./prose.js";
import { describeState, isWaiting, outcomeOrState, renderState } from "./states.js";

/** Maps the ID of each event on this page to the hub's summary of it, newest first. */
export const shownEvents = new Map();
export const selectedIds = new Set();
/** Maps a group's key to its newest failure, for the groups whose failures are all on older pages. */
let olderFailures = new Map();
/**
 * Has an entry `{ids, checkbox, stateNode, noteNode, drawnText}` for each row, whether of one event or of a group.
 * `drawnText` is the state and the note that the row shows now.
 */
let rows = [];
let selectionListener = () => {};

/** Sets the function that is called when the selection, or the state of a selected event, may have changed. */
export function onSelectionChange(listener) {
  selectionListener = listener;
}

export function setSelected(ids, isSelected) {
  for (const id of ids) {
    if (isSelected) selectedIds.add(id);
    else selectedIds.delete(id);
  }
  showSelection();
}

function showSelection() {
  const selectAll = { ids: [...shownEvents.keys()], checkbox: byId("select-all") };
  for (const { ids, checkbox } of [...rows, selectAll]) {
    const count = ids.filter((id) => selectedIds.has(id)).length;
    checkbox.checked = count > 0 && count === ids.length;
    checkbox.indeterminate = count > 0 && count < ids.length;
  }
  selectionListener();
}

const keyOf = (event) => (event.group ? `${event.bridge} ${event.group}` : event.event_id);
const isFailure = (event) => event.reports_a_failure;

function groupsOf(events) {
  const groups = new Map();
  for (const event of events) groups.set(keyOf(event), [...(groups.get(keyOf(event)) ?? []), event]);
  return [...groups.values()];
}

/** Returns one event of each row that stands for several alerts, and has no failure among them. */
export function rowsWithoutAFailure(events) {
  return groupsOf(events)
    .filter((group) => group.length > 1 && !group.some(isFailure))
    .map(([newest]) => newest);
}

/**
 * Replaces the list with these events, which are newest first. Events that leave the list are deselected.
 * `older` has failures from older pages, which belong to groups on this one.
 */
export function showEvents(events, older = []) {
  shownEvents.clear();
  for (const event of events) shownEvents.set(event.event_id, event);
  olderFailures = new Map(older.map((event) => [keyOf(event), event]));
  rows = [];
  const items = groupsOf(events).map((group) => (group.length > 1 ? renderGroup(group) : renderEvent(group[0])));
  setChildren(byId("events"), items);
  const noLongerShown = [...selectedIds].filter((id) => !shownEvents.has(id));
  setSelected(noLongerShown, false);
}

/** Updates the rows from newer summaries of their events. A note that changes is held at the height that it had. */
export function updateEvents(events) {
  for (const event of events) {
    if (shownEvents.has(event.event_id)) shownEvents.set(event.event_id, event);
  }
  const heights = rows.map(({ noteNode }) => noteNode.getBoundingClientRect().height);
  rows.forEach((row, index) => {
    const changed = showStateAndNote(row);
    // A hidden row measures 0, and has no height to keep.
    if (changed && heights[index]) row.noteNode.style.height = `${heights[index]}px`;
  });
  selectionListener();
}

/** Returns the list item for one event, which is a link that opens the event's dialog. */
function renderEvent(event) {
  const link = element("a.row", { href: toFragment({ ...currentAddress(), event: event.event_id }) });
  return element("li", {}, addRow([event], link));
}

function renderOlderFailure(event) {
  const href = toFragment({ ...currentAddress(), event: event.event_id });
  const heading = element("span.who", {}, timeElement(event.ts), " · on an older page");
  return element("li", {}, element("a.row", { href }, heading, element("span.content", {}, localTimes(event.content))));
}

/** Returns a line on how many of a group's alerts are failures, or null if all of them are or none is. */
function renderFailureCount(events) {
  const failures = events.filter(isFailure).length;
  if (failures === events.length || (!failures && !olderFailures.has(keyOf(events[0])))) return null;
  const share = failures ? `${failures} of ${events.length} failed` : "An earlier one failed";
  const newest = isFailure(events[0]) ? "" : [". The newest: ", localTimes(events[0].content.split("\n")[0])];
  return element("span.note.failures", { "data-tone": "bad" }, share, newest);
}

/** Returns the list item for a group. The rows of its events are drawn when it is first expanded. */
function renderGroup(events) {
  const members = element("ul.members", { hidden: "true" });
  const toggle = element("button.row", { "aria-expanded": "false" });
  toggle.onclick = () => {
    const older = olderFailures.get(keyOf(events[0]));
    if (!members.firstChild) setChildren(members, older && renderOlderFailure(older), events.map(renderEvent));
    members.hidden = !members.hidden;
    toggle.setAttribute("aria-expanded", !members.hidden);
    showSelection();
  };
  return element("li.group", {}, addRow(events, toggle), members);
}

/**
 * Adds a row for the events to `rows`, and returns its element. That holds a checkbox and `opener`, a link or button
 * which this fills with the source and text of the newest failure or, if there is none, of the newest event.
 */
function addRow(events, opener) {
  const ids = events.map((event) => event.event_id);
  const isGroup = ids.length > 1;
  const failure = isGroup && (events.find(isFailure) ?? olderFailures.get(keyOf(events[0])));
  const { bridge, route, user, ts, content } = failure || events[0];
  const excerpt = content.slice(0, 60);
  const checkbox = element("input", {
    type: "checkbox",
    "aria-label": isGroup ? `Select ${ids.length} events like ${excerpt}` : `Select ${excerpt}`,
    onchange: () => setSelected(ids, checkbox.checked),
  });
  const row = { ids, checkbox, stateNode: element("span.state"), noteNode: element("span.note") };
  const source = element("span.who", {}, timeElement(ts), ` · ${route || user}`);
  const count = isGroup && element("span.count", {}, `${ids.length} alerts`);
  setChildren(
    opener,
    element("span.line", {}, element("b", {}, bridge), source, row.stateNode),
    element("span.content", {}, count, localTimes(content || "(files only)")),
    isGroup && renderFailureCount(events),
    row.noteNode,
  );
  rows.push(row);
  showStateAndNote(row);
  return element("div.selectable", {}, element("label.checkbox.for-approvers", {}, checkbox), opener);
}

/** Returns what the event waits for or why it failed, or else Claude's answer, or else an empty string. */
function reasonOrAnswer({ why, failure, needs_a_person: hasFailed, answer, answer_is_shared: answersOverview }) {
  if (why) return why;
  if (hasFailed) return failure;
  if (!answer) return "";
  return answersOverview ? `Reply to the overview: ${answer}` : answer;
}

/**
 * Shows a row's state and the note under its text, and returns whether either has changed.
 * A group shows those of the event that most needs attention: one that is waiting, or else one that has failed, or
 * else the one that heads the row.
 */
function showStateAndNote(row) {
  const events = row.ids.map((id) => shownEvents.get(id));
  const shown =
    events.find((event) => event.why && isWaiting(event)) ??
    events.find((event) => event.needs_a_person) ??
    events.find(isFailure) ??
    events[0];
  const state = outcomeOrState(shown);
  const countInState = events.filter((event) => outcomeOrState(event) === state).length;
  let note = reasonOrAnswer(shown);
  if (countInState < events.length) {
    note = `${countInState} of ${events.length}: ${note || describeState(state).label}`;
  }
  if (row.drawnText === state + note) return false;
  row.drawnText = state + note;
  setChildren(row.stateNode, renderState(state));
  // The hub puts commands between backticks in a reason. Backticks in Claude's answer are left alone.
  row.noteNode.textContent = shown.why ? note.replaceAll("`", "") : note;
  row.noteNode.classList.toggle("answer", !shown.why && Boolean(shown.answer));
  return true;
}
