// The browser's side of signing in, which happens before every connection to the hub. page_auth.py is the hub's side.
//
// A credential is `{name, secret}`. It comes from a one-time link, from the token, or from the key that the hub gave
// this browser at its last sign-in. Another program may have taken the hub's port, so the secret is never sent. Each
// side signs a challenge with it instead, and the page keeps nothing from a server whose signature is wrong.

import { sign, toHex } from "./hmac.js";
import { fetchOk, HUB_UNREACHABLE } from "./http.js";

/** The browser's key is kept in localStorage, which belongs to one port. A cookie would go to every port. */
export const BROWSER_KEY_STORAGE_KEY = "browser-key";
const SIGN_IN_TIMEOUT_MS = 30000;

/** Holds the browser's key while localStorage is too full to take it. */
let unsavedKey = null;
/** How often the user has signed out in this tab. A sign-in that was under way at the time must not store its key. */
let signOuts = 0;

const storedKey = () => unsavedKey ?? localStorage.getItem(BROWSER_KEY_STORAGE_KEY);

/** Returns the credential for a link's code or a browser's key, both of which are written NAME.SECRET. */
function parseCredential(text) {
  const [, name, secret] = text.match(/^([\w-]*)\.?(\w*)/);
  return { name, secret };
}

export const tokenCredential = (token) => ({ name: "token", secret: token.trim() });

/** Returns the credential in a one-time link or in a link with `?token=`, or null if there is none. */
export function credentialInLink(link) {
  const code = link.match(/#code=(.*)/);
  if (code) return parseCredential(code[1]);
  const query = link.match(/[?&](token=[^&#\s]*)/);
  return query ? tokenCredential(new URLSearchParams(query[1]).get("token")) : null;
}

/**
 * Signs in, stores the new key that the hub gives this browser, and returns the hub's answer. That has a `pass` for
 * HTTP requests, a `ticket` for one WebSocket, and `about`, which describes the hub. Throws an error whose `status` is
 * 401 if the hub refuses the credential.
 */
export async function signIn({ name, secret }) {
  const signOutsBefore = signOuts;
  const signal = AbortSignal.timeout(SIGN_IN_TIMEOUT_MS);
  const { challenge } = await (await fetchOk("/sign-in", { signal })).json();
  const nonce = toHex(crypto.getRandomValues(new Uint8Array(16)));
  const signature = sign(secret, `browser ${challenge} ${nonce}`);
  const headers = { Authorization: `Proof ${name}.${nonce}.${signature}` };
  // A browser that opens a further link keeps its ID, which ends the name of its key.
  const browser = name.startsWith("key-")
    ? ""
    : parseCredential(storedKey() ?? "")
        .name.split("-")
        .at(-1);
  const path = browser ? `/sign-in?browser=${browser}` : "/sign-in";
  const answer = await (await fetchOk(path, { method: "POST", headers, signal })).json();
  // A server that cannot sign with the same secret is not the hub.
  if (answer.signature !== sign(secret, `hub ${challenge} ${nonce}`)) throw new Error(HUB_UNREACHABLE);
  if (signOuts !== signOutsBefore) throw Object.assign(new Error(""), { status: 401 });
  try {
    localStorage.setItem(BROWSER_KEY_STORAGE_KEY, answer.key);
    unsavedKey = null;
  } catch {
    unsavedKey = answer.key;
  }
  return answer;
}

export function forgetKey() {
  signOuts++;
  unsavedKey = null;
  localStorage.removeItem(BROWSER_KEY_STORAGE_KEY);
}

/**
 * Signs in with the browser's key. If it has none, this throws a 401 error with an empty message.
 * A refused key is kept, since the refusal may come from a demo or another program that has the port for a while.
 */
export async function signInWithStoredKey() {
  const key = storedKey();
  if (!key) throw Object.assign(new Error(""), { status: 401 });
  return signIn(parseCredential(key));
}
