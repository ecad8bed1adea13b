// Draws the entries of a timeline, oldest first: what came in, what Claude did, who decided what, and how it ended.
// The timeline's own view uses it, and so does the dialog of a single event. docs/reference/api.md lists the kinds of entry.

import { currentAddress, toFragment } from "./address.js";
import { count, element, timeElement } from "./dom.js";
import { renderDetail, revealInvisible } from "./literal-text.js";
import { renderReply } from "./markdown.js";
import { linkUrls, localTimes, renderNotice } from "./prose.js";
import { renderState } from "./states.js";

/** How a call of each tool is described, as `[if it has run, otherwise]`. Any other tool is named. */
const VERBS = {
  Bash: ["Ran", "run"],
  Edit: ["Edited", "edit"],
  MultiEdit: ["Edited", "edit"],
  NotebookEdit: ["Edited", "edit"],
  Write: ["Wrote", "write"],
  Read: ["Read", "read"],
  Grep: ["Searched for", "search for"],
  Glob: ["Looked for", "look for"],
  WebFetch: ["Fetched", "fetch"],
};
const READING_TOOLS = ["Read", "Grep", "Glob"];
/** This many calls in a row that only read are shown as one entry, which can be expanded. */
const FEWEST_FOLDED = 3;
const CHECKS = {
  passed: ["The check passed.", "good"],
  failed: ["The check failed.", "bad"],
  inconclusive: ["The check was inconclusive.", "warn"],
  not_run: ["The check was not run.", "warn"],
  none: ["The project has no check.", "warn"],
};
const PRIVATE = "Someone typed at the terminal during this turn, so the rest of it is private.";
const LEFT_OUT =
  "A subagent made calls, and it may have been started at the terminal. Its calls are not shown, " +
  "and neither are this turn's further prompts. The Record has those.";
const SHARED = "Claude had other events in the same turn, so some of what follows may be about those.";

const paragraph = (...children) => element("p", {}, children);
const code = (text) => element("code", {}, revealInvisible(text));

function describeEvent(entry) {
  const { kind, event_id: event, text, who, state, why, repeats, is_failure: isFailure } = entry;
  const href = toFragment({ ...currentAddress(), event });
  return {
    tone: isFailure ? "bad" : "plain",
    heading: [`${kind === "alert" ? "Alert" : "Message"} from ${who} `, renderState(state)],
    body: [
      element("a.entry-link", { href, "data-key": event }, localTimes(text)),
      repeats > 0 && element("p.hint", {}, `It was repeated ${count(repeats, "time", "times")}.`),
      why && element("p.hint", {}, renderNotice(`Claude has not seen it: ${why}.`)),
    ],
  };
}

function describeCall({ tool, text, diff, result, of_subagent: ofSubagent }) {
  const name = tool.split("__").at(-1);
  const [done, toDo] = VERBS[tool] ?? [`Used ${name}`, `use ${name}`];
  const words = {
    ran: [done, "info"],
    failed: [`Tried to ${toDo}, which failed`, "warn"],
    not_run: [`Was not allowed to ${toDo}`, "warn"],
  };
  const [heading, tone] = words[result] ?? [`Asked to ${toDo} (no result has been reported)`, "plain"];
  return {
    tone,
    heading: ofSubagent ? `Subagent: ${heading}` : heading,
    body: [text && renderDetail({ text }), diff && renderDetail({ text: diff, syntax: "diff" }, { isNumbered: false })],
  };
}

function describePrompt(entry) {
  const { kind, text, outcome, verdict, who, reason, request_id: id, session, commit, files, check } = entry;
  const [checkWords, checkTone] = CHECKS[check] ?? [];
  const href = toFragment({ view: "prompt", id, session });
  const label = kind === "review" ? "Review" : "Answer";
  return {
    tone: outcome && verdict !== "deny" && who ? "good" : "warn",
    heading: text,
    body: [
      commit && paragraph(code(commit), ` (${files}). `, element("span", { "data-tone": checkTone }, checkWords)),
      outcome && element("p.decision", {}, outcome, who.includes(":") && element("span.who", {}, ` (${who})`)),
      reason && element("p.text", {}, `“${reason}”`),
      !outcome && element("div.buttons", {}, element("a.button.primary", { href, "data-key": id }, label)),
    ],
  };
}

function describeAnswer({ text, html, is_cut: isCut }) {
  const answer = html ? renderReply(html) : element("p.text", {}, linkUrls(text || "(files only)"));
  const note = isCut && element("p.hint", {}, "The answer is cut off here. Its event has all of it.");
  return { tone: "good", heading: "Claude answered", body: [answer, note] };
}

const onBranch = ({ commit, branch }, verb) => [code(commit), ` ${verb} `, code(branch)];
/** For each kind of entry, a function that returns its `{tone, heading, body}`. */
const DESCRIBERS = {
  alert: describeEvent,
  message: describeEvent,
  call: describeCall,
  prompt: describePrompt,
  review: describePrompt,
  answer: describeAnswer,
  no_answer: ({ text }) => ({ tone: "bad", heading: "No final answer", body: paragraph(text) }),
  private: () => ({ tone: "plain", heading: "Private", body: element("p.hint", {}, PRIVATE) }),
  shared: () => ({ tone: "plain", heading: "A shared turn", body: element("p.hint", {}, SHARED) }),
  left_out: () => ({ tone: "plain", heading: "Some calls are left out", body: element("p.hint", {}, LEFT_OUT) }),
  too_many: () => ({ tone: "plain", heading: "This turn's further calls were not recorded" }),
  acknowledged: ({ who }) => ({ tone: "info", heading: `Acknowledged by ${who}` }),
  muted: ({ who, until }) => ({ tone: "info", heading: [`Muted by ${who} until `, timeElement(until)] }),
  unmuted: () => ({ tone: "info", heading: "The mute was ended" }),
  escalated: ({ who }) => ({ tone: "warn", heading: `Escalated to ${who}` }),
  severity: ({ text }) => ({ tone: "warn", heading: `The severity is now ${text}` }),
  relapsed: () => ({ tone: "bad", heading: "Failing again" }),
  resolved: () => ({ tone: "good", heading: "Recovered" }),
  stale: () => ({ tone: "warn", heading: "No longer reported, and may still be failing" }),
  pushed: (entry) => ({
    tone: "info",
    heading: ["Pushed ", onBranch(entry, "to")],
    body: entry.link && paragraph("To open a pull request: ", linkUrls(entry.link)),
  }),
  fix_passed: (entry) => ({ tone: "good", heading: ["The fix ", onBranch(entry, "passed on")] }),
  fix_failed: (entry) => ({ tone: "bad", heading: ["The fix ", onBranch(entry, "failed on")] }),
};

function renderItem({ kind, ts }, { tone, heading, body }) {
  const headingLine = element("p.line", {}, element("b", {}, heading), timeElement(ts));
  return element("li", { "data-kind": kind, "data-mark": tone }, headingLine, body);
}

/** Returns one entry for several calls that only read. */
function renderReading(calls) {
  const lines = calls.map(({ tool, text }) => `${VERBS[tool][0]} ${text}`).join("\n");
  const summary = element("summary", { "data-key": `reading ${calls[0].ts} ${calls[0].text}` }, "Show them");
  const body = element("details", {}, summary, renderDetail({ text: lines }));
  return renderItem(calls[0], { tone: "plain", heading: `Read or searched ${calls.length} times`, body });
}

const onlyReads = ({ kind, tool, result }) => kind === "call" && result === "ran" && READING_TOOLS.includes(tool);

/** Returns the entries as a list, with any notes on what it lacks. */
export function renderEntries({ entries, is_cut: isCut, lacks_hooks: lacksHooks }) {
  const runs = [];
  for (const entry of entries) {
    if (onlyReads(entry) && runs.length && onlyReads(runs.at(-1)[0])) runs.at(-1).push(entry);
    else runs.push([entry]);
  }
  const renderOne = (entry) => renderItem(entry, DESCRIBERS[entry.kind](entry));
  const items = runs.map((run) => (run.length >= FEWEST_FOLDED ? renderReading(run) : run.map(renderOne)));
  const noHooks = "This session has no hooks, so its tool calls are not known. `channelkit setup` adds them.";
  return [
    isCut && element("p.hint", {}, "This timeline is long, so some of its earlier entries are left out."),
    element("ol.timeline", { "aria-label": "Timeline" }, items),
    lacksHooks && element("p.hint", {}, renderNotice(noHooks)),
  ];
}
