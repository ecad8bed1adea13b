// Replays and cancels events, for the Activity view and for an event's dialog.
// Each function resolves to `{text, refused}`: a sentence for the user, and the IDs for which it did not work.

import { askToConfirm } from "./confirm.js";
import { count } from "./dom.js";
import { requestJson } from "./hub.js";
import { describeState, outcomeOrState } from "./states.js";

const countEvents = (number) => count(number, "event", "events");

async function post(action, events, query = "") {
  const ids = events.map((event) => event.event_id).join(",");
  const result = await requestJson(`/events/${action}?ids=${ids}${query}`, { method: "POST" });
  const reasons = Object.values(result.refused);
  const sentences = [
    result.done.length > 0 && `${action === "replay" ? "Replayed" : "Cancelled"} ${countEvents(result.done.length)}.`,
    reasons.length > 0 && `Could not ${action} ${countEvents(reasons.length)}: ${reasons[0]}.`,
  ];
  return { ...result, text: sentences.filter(Boolean).join(" "), refused: Object.keys(result.refused) };
}

/** Returns words such as "2 answered, 1 cancelled". */
function countByState(events) {
  const labels = events.map((event) => describeState(outcomeOrState(event)).label.toLowerCase());
  return [...new Set(labels)].map((label) => `${labels.filter((each) => each === label).length} ${label}`).join(", ");
}

/**
 * Replays the events. It asks first unless all of them have failed, since Claude would act on the others again.
 * Without that confirmation, the hub refuses an event that is no longer a failed one, as after a first tap.
 */
export async function replayEvents(events) {
  const failed = events.filter((event) => event.needs_a_person);
  const others = events.filter((event) => !event.needs_a_person);
  if (!others.length) return post("replay", failed);
  const onlyFailed = `Replay the ${failed.length} that failed`;
  const all = events.length === 1 ? "Replay anyway" : `Replay all ${events.length}`;
  const question =
    events.length === 1
      ? `This event does not need it: its state is “${describeState(outcomeOrState(events[0])).label}”.`
      : `Of these events, ${others.length} do not need it: ${countByState(others)}.`;
  const consequence = "Claude will get whatever you replay as if it were new, and may repeat what it did.";
  const choice = await askToConfirm("Replay?", `${question} ${consequence}`, failed.length ? [onlyFailed, all] : [all]);
  if (choice === onlyFailed) return post("replay", failed);
  if (choice === all) return post("replay", events, "&confirmed");
  return { text: "Nothing was replayed.", refused: events.map((event) => event.event_id) };
}

export async function cancelEvents(events) {
  const { text, refused, may_still_be_read: inASession } = await post("cancel", events);
  if (!inASession.length) return { text, refused };
  const which = events.length === 1 ? "it" : `${inASession.length} of them`;
  return {
    text: `${text} A session has ${which} already, and may still read ${events.length === 1 ? "it" : "those"}.`,
    refused,
  };
}
