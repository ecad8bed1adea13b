// Draws one page of events for the Activity view, and keeps track of which ones are selected.
// Alerts with the same cause share a row, which expands to list them. An update never moves a row or changes its
// height, so that what the user is about to tap stays where it is.

import { currentAddress, toFragment } from "./address.js";
import { byId, element, setChildren, timeElement } from "./dom.js";
import { describeState, isWaiting, outcomeOrState, renderState } from "./states.js";

/** Maps the ID of each event on this page to the hub's summary of it, newest first. */
export const shownEvents = new Map();
export const selectedIds = new Set();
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

/** Replaces the list with these events, which are newest first. Events that leave the list are deselected. */
export function showEvents(events) {
  const groups = new Map();
  shownEvents.clear();
  for (const event of events) {
    const key = event.group ? `${event.bridge} ${event.group}` : event.event_id;
    groups.set(key, [...(groups.get(key) ?? []), event]);
    shownEvents.set(event.event_id, event);
  }
  rows = [];
  const items = [...groups.values()].map((group) => (group.length > 1 ? renderGroup(group) : renderEvent(group[0])));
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

/** Returns the list item for a group. The rows of its events are drawn when it is first expanded. */
function renderGroup(events) {
  const members = element("ul.members", { hidden: "true" });
  const toggle = element("button.row", { "aria-expanded": "false" });
  toggle.onclick = () => {
    if (!members.firstChild) setChildren(members, events.map(renderEvent));
    members.hidden = !members.hidden;
    toggle.setAttribute("aria-expanded", !members.hidden);
    showSelection();
  };
  return element("li.group", {}, addRow(events, toggle), members);
}

/**
 * Adds a row for the events to `rows`, and returns its element. That holds a checkbox and `opener`, a link or button
 * which this fills with the source and text of the newest event.
 */
function addRow(events, opener) {
  const { bridge, route, user, ts, content } = events[0];
  const ids = events.map((event) => event.event_id);
  const isGroup = ids.length > 1;
  const excerpt = content.slice(0, 60);
  const checkbox = element("input", {
    type: "checkbox",
    "aria-label": isGroup ? `Select ${ids.length} events like ${excerpt}` : `Select ${excerpt}`,
    onchange: () => setSelected(ids, checkbox.checked),
  });
  const row = { ids, checkbox, stateNode: element("span.state"), noteNode: element("span.note") };
  const source = element("span.who", {}, timeElement(ts), ` · ${route || user}`);
  const count = isGroup && element("span.count", {}, `${ids.length} ×`);
  setChildren(
    opener,
    element("span.line", {}, element("b", {}, bridge), source, row.stateNode),
    element("span.content", {}, count, content || "(files only)"),
    row.noteNode,
  );
  rows.push(row);
  showStateAndNote(row);
  return element("div.selectable", {}, element("label.checkbox.for-approvers", {}, checkbox), opener);
}

/** Returns what the event waits for or why Claude never saw it, or else Claude's answer, or else an empty string. */
function reasonOrAnswer({ why, answer, answer_is_shared: answersOverview }) {
  if (why) return why;
  if (!answer) return "";
  return answersOverview ? `Reply to the overview: ${answer}` : answer;
}

/**
 * Shows a row's state and the note under its text, and returns whether either has changed.
 * A group shows those of the event that most needs attention: one that is waiting, or else one that Claude never
 * saw, or else one that failed, or else the newest.
 */
function showStateAndNote(row) {
  const events = row.ids.map((id) => shownEvents.get(id));
  const shown =
    events.find((event) => event.why && isWaiting(event)) ??
    events.find(({ why }) => why) ??
    events.find(({ outcome }) => outcome === "failed") ??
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
