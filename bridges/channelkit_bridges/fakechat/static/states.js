// Gives every view the same label and colour for the state of an event, a session or a bridge.
// An event has a state, which says how far it has come. Once it has ended, it also has an outcome, which says how.

import { element } from "./dom.js";

/** Maps the hub's name for a state or an outcome to `[label, tone, meaning]`. The tone picks a colour in base.css. */
const STATES = {
  // These are the states and outcomes of an event.
  stored: ["Waiting", "warn", "It is saved, and is waiting for a session."],
  pushed: ["Sent", "plain", "It was sent to a session. Claude has not seen it yet."],
  seen: ["Seen", "info", "Claude has seen it."],
  answered: ["Answered", "good", "Claude replied to it."],
  unanswered: ["No answer", "warn", "Claude read it, but no answer went to its sender."],
  read: ["Read", "plain", "Claude read it. Nobody was waiting for an answer."],
  stopped: ["Stopped", "warn", "An approver stopped Claude while it was working on this."],
  interrupted: ["Interrupted", "warn", "Claude was interrupted while it was working on this."],
  cancelled: ["Cancelled", "plain", "Someone cancelled it before Claude saw it. It can be replayed."],
  blocked: ["Blocked", "bad", "One of your own Claude Code hooks blocked it, so Claude never saw it."],
  superseded: ["Superseded", "plain", "A later event resolved it, or took its place, before Claude saw it."],
  folded: ["Folded", "plain", "It updated its incident, and was not news for Claude. It can be replayed."],
  dropped: ["Dropped", "plain", "A filter in one of your apps kept it from Claude. It can be replayed."],
  revoked: ["Revoked", "plain", "Its sender lost access before Claude saw it."],
  unconfirmed: ["Unconfirmed", "bad", "No session confirmed reading it. It can be replayed."],
  expired: ["Expired", "bad", "Claude never saw it, and it is no longer waiting. It can be replayed."],
  // Both an event and a bridge can have failed.
  failed: ["Failed", "bad", "An error stopped it."],
  // These are the states of a session.
  listening: ["Listening", "good"],
  not_enabled: ["Channel off", "bad"],
  unresponsive: ["Unresponsive", "warn"],
  // These are the states of a bridge or an app.
  loading: ["Loading", "plain"],
  running: ["Running", "good"],
  starting: ["Starting", "plain"],
  degraded: ["Degraded", "warn"],
  // The page shows this for every session and bridge while it is offline.
  unknown: ["Unknown", "plain"],
};

/** Returns how the event ended or, until it has, how far it has come. */
export const outcomeOrState = ({ outcome, state }) => outcome ?? state;

/** Returns whether the event is still on its way to Claude, and so can be cancelled. */
export const isWaiting = ({ state }) => state === "stored" || state === "pushed";

/** Returns `{label, tone, meaning}`. A state that the page does not know is labelled with its own name. */
export function describeState(state) {
  const [label, tone, meaning] = STATES[state] ?? [state, "plain"];
  return { label, tone, meaning };
}

/** Returns a coloured label for the state, with its meaning as a tooltip. */
export function renderState(state) {
  const { label, tone, meaning } = describeState(state);
  return element("span.state.dotted", { "data-tone": tone, title: meaning }, label);
}
