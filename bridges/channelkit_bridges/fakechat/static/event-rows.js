// One page of events, grouped by cause. Once drawn, a row keeps its place and its height.

import { addressOf, here } from "./address.js";
import { byId, fill, h, time } from "./dom.js";
import { progressOf, stateLabel } from "./states.js";

const list = byId("events");
/** By ID, newest first. */
export const events = new Map();
export const selected = new Set();
/** `{ids, box, state, note, shows}` for each event and each group. */
let rows = [];
let selectionChanged = () => {};

export function onSelection(listener) {
  selectionChanged = listener;
}

export function select(ids, wanted) {
  for (const id of ids) selected[wanted ? "add" : "delete"](id);
  for (const row of [...rows, { ids: [...events.keys()], box: byId("select-all") }]) {
    const count = row.ids.filter((id) => selected.has(id)).length;
    Object.assign(row.box, { checked: count > 0 && count === row.ids.length, indeterminate: count > 0 && count < row.ids.length });
  }
  selectionChanged();
}

export function showEvents(page) {
  const groups = new Map();
  events.clear();
  for (const event of page) {
    const key = event.group ? `${event.bridge} ${event.group}` : event.event_id;
    groups.set(key, [...(groups.get(key) ?? []), event]);
    events.set(event.event_id, event);
  }
  rows = [];
  fill(list, [...groups.values()].map((members) => (members.length > 1 ? group(members) : single(members[0]))));
  select([...selected].filter((id) => !events.has(id)), false);
}

export function updateEvents(changed) {
  for (const event of changed) if (events.has(event.event_id)) events.set(event.event_id, event);
  const heights = rows.map(({ note }) => note.getBoundingClientRect().height);
  rows.forEach((row, index) => {
    if (paint(row) && heights[index]) row.note.style.height = `${heights[index]}px`;
  });
  selectionChanged();
}

function single(event) {
  return h("li", {}, selectable([event], h("a.row", { href: addressOf({ ...here(), event: event.event_id }) })));
}

function group(members) {
  const inside = h("ul.members", { hidden: "true" });
  const toggle = h("button.row", { "aria-expanded": "false" });
  toggle.onclick = () => {
    if (!inside.firstChild) fill(inside, members.map(single));
    inside.hidden = !inside.hidden;
    toggle.setAttribute("aria-expanded", !inside.hidden);
    select([], true);
  };
  return h("li.group", {}, selectable(members, toggle), inside);
}

/** The newest of `members` stands for all. */
function selectable(members, opener) {
  const [{ bridge, route, user, ts, content }] = members;
  const ids = members.map((event) => event.event_id);
  const label = `Select ${ids.length > 1 ? `${ids.length} like ` : ""}${content.slice(0, 60)}`;
  const box = h("input", { type: "checkbox", "aria-label": label, onchange: () => select(ids, box.checked) });
  const row = { ids, box, state: h("span.state"), note: h("span.note") };
  const count = ids.length > 1 && h("span.count", {}, `${ids.length} ×`);
  fill(
    opener,
    h("span.line", {}, h("b", {}, bridge), h("span.who", {}, time(ts), ` · ${route || user}`), row.state),
    h("span.content", {}, count, content || "(files)"),
    row.note,
  );
  rows.push(row);
  paint(row);
  return h("div.selectable", {}, h("label.tick.for-approvers", {}, box), opener);
}

/** A group shows the member that most needs a look. Returns whether anything changed. */
function paint(row) {
  const members = row.ids.map((id) => events.get(id));
  const shown = members.find((each) => each.why) ?? members.find((each) => each.outcome === "failed") ?? members[0];
  const { why, answer, answer_is_shared: shared } = shown;
  const state = progressOf(shown);
  const alike = members.filter((each) => progressOf(each) === state).length;
  const part = alike < members.length ? `${alike} of ${members.length}: ` : "";
  const note = part + (why || (answer && `${shared ? "To the whole overview: " : ""}${answer}`) || (part && state));
  if (row.shows === state + note) return false;
  row.shows = state + note;
  fill(row.state, stateLabel(state));
  row.note.textContent = why ? note.replaceAll("`", "") : note;
  row.note.classList.toggle("answer", !why && Boolean(answer));
  return true;
}
