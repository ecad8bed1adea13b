// The top of Activity: why events wait, and what was refused. It opens only with the view, so that it pushes no row away.

import { here, onAddress } from "./address.js";
import { byId, fill, h, setText, withCommands } from "./dom.js";
import { hub } from "./hub.js";

const box = byId("attention");
let entered = false;

function show() {
  if (!hub.status) return;
  const { waiting, refused, hub: { problem } } = hub.status;
  const total = (causes) => causes.reduce((sum, { count }) => sum + count, 0).toLocaleString();
  const told = [waiting.length && `${total(waiting)} waiting`, refused.length && `${total(refused)} refused`].filter(Boolean);
  const summary = box.firstChild;
  const stale = `${hub.signedOut ? "Signed out" : "No hub"}: this is as it last was`;
  setText(summary, hub.online ? told.join(", ") || "Nothing is held up or refused" : stale);
  summary.dataset.tone = !hub.online ? "bad" : told.length ? "warn" : "plain";
  fill(byId("causes"), [...waiting, ...refused].map(({ text, remedy }) => h("p.warning", {}, `${text}; `, withCommands(remedy))));
  setText(byId("hub-problem"), problem);
  const shown = here().view === "activity";
  if (shown && !entered) box.open = told.length > 0;
  entered = shown;
}

for (const type of ["status", "online", "offline"]) hub.on(type, show);
onAddress(show);
