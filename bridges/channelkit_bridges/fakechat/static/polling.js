// Keeps what is on screen up to date, with one request at a time however fast events arrive.

import { hub } from "./hub.js";

const BETWEEN_LOOKS_MS = 500;
// An edited reply changes an event, and nothing in the status.
const LOOK_AGAIN_MS = 3000;
// A search through everything is slow, and must leave the hub most of its time.
const REST_PER_WORK = 5;

/** Runs `look` when something may have changed, while `wanted()`. Returns a way to ask for a look. */
export function keepLooking(wanted, look) {
  let [busy, stale] = [false, false];
  async function again() {
    stale = true;
    if (busy || document.hidden || !hub.online || !wanted()) return;
    [busy, stale] = [true, false];
    const began = performance.now();
    // The banner tells of a lost connection, and the next look tries again.
    await look().catch(() => {});
    await new Promise((resolve) => setTimeout(resolve, Math.max(BETWEEN_LOOKS_MS, REST_PER_WORK * (performance.now() - began))));
    busy = false;
    if (stale) again();
  }
  hub.on("status", again);
  setInterval(again, LOOK_AGAIN_MS);
  return again;
}
