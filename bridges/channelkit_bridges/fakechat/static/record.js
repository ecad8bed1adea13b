// The Record view, which searches the audit record: each prompt that Claude raised, and who decided it.
// The hub gives the record only to an approver, and this view empties itself if its user stops being one.

import { bindFilters, currentAddress, onAddressChange, showPager, toFragment, toQuery } from "./address.js";
import { byId, element, setChildrenIfChanged, setText, timeElement } from "./dom.js";
import { hub, requestJson } from "./hub.js";
import { renderDetail, renderFacts, revealInvisible } from "./literal-text.js";
import { startPolling } from "./polling.js";

const LONGEST_SUMMARY = 300;
const PREVIEW_ONLY = "Claude Code gave only a preview of this call, so some of its input may be missing.";

/** The query string whose results are on screen or being fetched, or null if there is none. */
let shownQuery = null;
/** The AbortController of the latest search. */
let latestSearch = null;

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 1));

/** Returns the list item for one prompt, which expands to show its input and who decided it. */
function renderEntry(record) {
  const { ts, session, tool_name: tool, input, outcome } = record;
  const mainInput = input?.command ?? input?.file_path ?? input?.plan ?? input?.question ?? input?.text ?? input;
  const summary = element(
    "summary.row",
    { "data-key": record.position },
    element("span.line", {}, element("b", {}, tool), element("span.who", {}, timeElement(ts), ` · ${session}`)),
    element("span.content", {}, revealInvisible(asText(mainInput).slice(0, LONGEST_SUMMARY))),
    element("span.note", {}, outcome, record.reason && `: “${record.reason}”`),
  );
  const details = element("details", {}, summary);
  // An input can be long, so it is drawn only when the entry is first expanded.
  details.addEventListener("toggle", () => details.append(renderEntryBody(record)), { once: true });
  return element("li", {}, details);
}

function renderEntryBody(record) {
  const { input, actor, actor_name: actorName } = record;
  const inputFields = input && typeof input === "object" ? Object.entries(input) : [["", input]];
  return element(
    "div.entry-body",
    {},
    inputFields.map(([label, value]) => renderDetail({ label, text: asText(value) })),
    !record.whole && element("p.warning", {}, PREVIEW_ONLY),
    renderFacts([
      ["Asked", `${new Date(record.ts).toLocaleString()} (request ${record.request_id})`],
      ["Verdict", record.verdict],
      ["Decided by", actorName ? `${actorName} (${actor ?? "no ID"})` : actor],
      ["Reason", record.reason],
      ["Allowed for the session", record.rule],
      ["Started by", renderEventId(record.event_id)],
    ]),
  );
}

/**
 * Returns a link to the dialog of the event that started the turn. An overview of alerts can start a turn too, but it
 * is not an event and has no dialog. Its ID, which does not start with "e", is returned as plain text.
 */
function renderEventId(id) {
  if (!id?.startsWith("e")) return id;
  return element("a", { href: toFragment({ ...currentAddress(), event: id }) }, id);
}

function showPage({ records = [], more }, note) {
  setChildrenIfChanged(byId("record-rows"), records, () => records.map(renderEntry));
  showPager(byId("record-pages"), more && records.at(-1).position);
  setText(byId("record-note"), note);
}

function describeResults({ records, error }, query) {
  if (error) return error.message;
  if (records.length) return "Tool calls that a permission rule or auto mode allowed are not listed.";
  return query ? "Nothing matches." : "Claude has not asked for a decision yet.";
}

/** Returns the Unix time at which a date such as "2026-03-03" begins in the browser's time zone, `days` days later. */
function startOfDay(date, days = 0) {
  const start = new Date(`${date}T00:00`);
  // The hub takes only a positive number.
  return date && Math.max(1, start.setDate(start.getDate() + days) / 1000);
}

function queryInAddress() {
  const { q, person, from, to, before } = currentAddress();
  return toQuery({ q, person, since: startOfDay(from), until: startOfDay(to, 1), before });
}

/** Fetches the page on screen again, since a prompt may have been opened or decided. */
async function poll() {
  const query = shownQuery;
  const page = await requestJson(`/audit?${query}`);
  if (query === shownQuery) showPage(page, describeResults(page, query));
}

/** Loads the page that the address asks for. It empties the view if that is hidden or the user is not an approver. */
async function refresh() {
  const isApprover = hub.chat.approves;
  const query = currentAddress().view === "record" && isApprover ? queryInAddress() : null;
  byId("to-record").hidden = !isApprover;
  if (query !== null && query === shownQuery) return;
  latestSearch?.abort();
  const thisSearch = new AbortController();
  latestSearch = thisSearch;
  shownQuery = query;
  if (query === null) {
    // Until the first status has arrived, the page does not know whether the user is an approver.
    showPage({}, hub.status && !isApprover ? "Only an approver can read the record." : "");
    return;
  }
  setText(byId("record-note"), "Searching…");
  const page = await requestJson(`/audit?${query}`, { signal: thisSearch.signal }).catch((error) => ({ error }));
  if (thisSearch !== latestSearch) return;
  // Forgetting a failed query makes the next call try it again.
  if (page.error) shownQuery = null;
  showPage(page, describeResults(page, query));
  byId("record").scrollTop = 0;
}

bindFilters(byId("record-filters"), "record");
onAddressChange(refresh);
startPolling(() => shownQuery !== null, poll);
for (const type of ["chat", "status"]) hub.on(type, refresh);
