// The audit record. The hub gives it only to an approver, and the page drops it when its user stops being one.

import { addressOf, bindFilters, here, onAddress, queryOf, showPager } from "./address.js";
import { byId, fill, h, setText, time } from "./dom.js";
import { hub, request } from "./hub.js";
import { detail, facts, visible } from "./literal.js";

let shown = null;
let loading = null;

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 1));

function entry(record) {
  const { ts, session, tool_name: tool, input, outcome } = record;
  const subject = input?.command ?? input?.file_path ?? input?.plan ?? input?.question ?? input?.text ?? input;
  const summary = h(
    "summary.row",
    {},
    h("span.line", {}, h("b", {}, tool), h("span.who", {}, time(ts), ` · ${session}`)),
    h("span.content", {}, visible(asText(subject).slice(0, 300))),
    h("span.note", {}, outcome),
  );
  // An input can be long, so it is laid out only when asked for.
  const node = h("details", { ontoggle: () => node.children.length === 1 && node.append(body(record)) }, summary);
  return h("li", {}, node);
}

function body({ ts, request_id: id, input, whole, verdict, actor, actor_name: name, rule, event_id: event }) {
  const fields = input && typeof input === "object" ? Object.entries(input) : [["", input]];
  return h(
    "div.entry-body",
    {},
    fields.map(([label, value]) => detail({ label, text: asText(value) })),
    !whole && h("p.warning", {}, "Only the preview was known, which may not be all of the input."),
    facts([
      ["Asked", `${new Date(ts).toLocaleString()}, as ${id}`],
      ["Verdict", verdict],
      ["Decided by", name ? `${name} (${actor ?? "no ID"})` : actor],
      ["Allowed for the session", rule],
      // An overview has an ID too, and is no event.
      ["Started by", event?.startsWith("e") ? h("a", { href: addressOf({ ...here(), event }) }, event) : event],
    ]),
  );
}

function show({ records = [], more }, note) {
  fill(byId("record-rows"), records.map(entry));
  showPager(byId("record-pages"), more && records.at(-1).position);
  setText(byId("record-note"), note);
}

async function load() {
  const { view, q, before } = here();
  const query = view === "record" && hub.chat.approves ? queryOf({ q, before }) : null;
  byId("to-record").hidden = !hub.chat.approves;
  if (query !== null && query === shown) return;
  loading?.abort();
  const mine = (loading = new AbortController());
  shown = query;
  if (query === null) return show({}, hub.status && !hub.chat.approves ? "Only an approver can read the record." : "");
  setText(byId("record-note"), "Searching…");
  const page = await request(`/audit?${query}`, { signal: mine.signal }).catch((error) => ({ error }));
  if (mine !== loading) return;
  if (page.error) shown = null;
  const none = q ? "Nothing matches." : "No prompt has been asked yet.";
  show(page, page.error?.message ?? (page.records.length ? "Calls that a rule or auto mode allows are not listed." : none));
  byId("record").scrollTop = 0;
}

bindFilters(byId("record-filters"), "record");
onAddress(load);
for (const type of ["chat", "status"]) hub.on(type, load);
