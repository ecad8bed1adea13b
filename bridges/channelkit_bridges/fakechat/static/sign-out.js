// The button in the Sessions view that signs this browser out, which also ends its notifications.

import { askToConfirm } from "./confirm.js";
import { byId, showToast } from "./dom.js";
import { hub, requestJson } from "./hub.js";
import { turnNotificationsOff } from "./notifications.js";
import { forgetKey } from "./sign-in.js";

const TIMEOUT_MS = 10000;
const QUESTION = "This browser will get no more notifications, and will need a new link to sign in again.";
const ONLY_HERE =
  "This browser has deleted its key, but the hub could not be told. " +
  "If someone may have copied the key, run channelkit access fakechat rotate.";

byId("sign-out").onclick = async () => {
  if (!(await askToConfirm("Sign out?", QUESTION, ["Sign out"]))) return;
  // The key goes first, since the user may close the tab while a request hangs.
  forgetKey();
  await turnNotificationsOff();
  const request = { method: "POST", signal: AbortSignal.timeout(TIMEOUT_MS) };
  const hubWasTold = await requestJson("/sign-out", request).catch(() => false);
  // Loading the page again empties it. That is safe now, whatever has the port, since there is no key left to read.
  if (hubWasTold) return location.reload();
  hub.endSignIn();
  showToast(ONLY_HERE);
};
