// Keeps a view up to date. The hub does not push changes to events, timelines or the record, so a view asks for
// them: whenever the hub's status changes, and on a timer. Each has one poll at a time, however fast events arrive.

import { hub } from "./hub.js";

const SHORTEST_PAUSE_MS = 500;
/** The timer catches changes that do not show in the status, such as an edit to one of Claude's replies. */
const POLL_EVERY_MS = 3000;
/** The pause after a poll is this many times as long as the poll, so that a slow search cannot keep the hub busy. */
const PAUSE_FACTOR = 5;

/**
 * Calls the async function `poll` whenever something may have changed, provided that the page is visible and online and
 * `shouldPoll()` is true. Returns a function that asks for an extra poll.
 */
export function startPolling(shouldPoll, poll) {
  /** True during a poll and the pause after it. */
  let isBusy = false;
  /** True if a poll has been asked for since the last one began. */
  let isRequested = false;

  async function requestPoll() {
    isRequested = true;
    if (isBusy || document.hidden || !hub.online || !shouldPoll()) return;
    isBusy = true;
    isRequested = false;
    const startedAt = performance.now();
    // A failure is ignored. The banner already reports a lost connection, and the next poll tries again.
    await poll().catch(() => {});
    const pauseMs = Math.max(SHORTEST_PAUSE_MS, PAUSE_FACTOR * (performance.now() - startedAt));
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
    isBusy = false;
    if (isRequested) requestPoll();
  }

  hub.on("status", requestPoll);
  setInterval(requestPoll, POLL_EVERY_MS);
  return requestPoll;
}
