// What each outcome of an event, and each state of an event, a session or a bridge, is called, and its colour.

import { h } from "./dom.js";

const STATES = {
  stored: ["Waiting", "warn", "It is on disk, and no session has it yet."],
  pushed: ["Sent", "plain", "It was written to a session. Claude has not seen it yet."],
  seen: ["Seen", "info", "It entered one of Claude's turns."],
  answered: ["Answered", "good", "Claude replied to it."],
  unanswered: ["No answer", "warn", "Claude read it, and gave no answer here."],
  read: ["Read", "plain", "Claude read it. Nobody was waiting for an answer."],
  stopped: ["Stopped", "warn", "An approver stopped its turn."],
  interrupted: ["Interrupted", "warn", "Its turn was cut short."],
  cancelled: ["Cancelled", "plain", "Someone cancelled it. It can be replayed."],
  blocked: ["Blocked", "bad", "One of your own hooks kept it from Claude."],
  superseded: ["Superseded", "plain", "Later news resolved it while it waited."],
  revoked: ["Revoked", "plain", "Its sender was removed while it waited."],
  unconfirmed: ["Unconfirmed", "bad", "Three sessions showed no sign of it. It can be replayed."],
  expired: ["Expired", "bad", "Claude did not get it. It can be replayed."],
  listening: ["Listening", "good"],
  not_enabled: ["Channel off", "bad"],
  unresponsive: ["Unresponsive", "warn"],
  running: ["Running", "good"],
  starting: ["Starting", "plain"],
  degraded: ["Degraded", "warn"],
  unknown: ["Unknown", "plain"],
  failed: ["Failed", "bad", "An error stopped it."],
};

export const EVENT_STATES = ["stored", "pushed", "seen", "answered", "unconfirmed", "expired"];
/** How an event ended or, until it has, how far it has come. */
export const progressOf = ({ outcome, state }) => outcome ?? state;
export const isWaiting = ({ state }) => state === "stored" || state === "pushed";

export function describe(state) {
  const [label, tone, meaning] = STATES[state] ?? [state, "plain"];
  return { label, tone, meaning };
}

export function stateLabel(state) {
  const { label, tone, meaning } = describe(state);
  return h("span.state.dotted", { "data-tone": tone, title: meaning }, label);
}
