// The browser's side of signing in, which page_auth.py describes. A credential is `{name, secret}`.
// No secret is ever sent, and nothing that the server says is kept until it has shown that it knows the secret too.

import { hex, sign } from "./hmac.js";
import { fetchOk, UNREACHABLE } from "./http.js";

// Unlike a cookie, localStorage belongs to one port.
export const STORED_KEY = "browser-key";
const PATIENCE_MS = 30000;
/** The key, while storage is too full to take it. */
let unsavedKey = null;

function parse(written) {
  const [, name, secret] = written.match(/^([\w-]*)\.?(\w*)/);
  return { name, secret };
}

/** The credential in a one-time link or in a link with `?token=`, or else null. */
export function credentialIn(link) {
  const code = link.match(/#code=(.*)/);
  if (code) return parse(code[1]);
  const query = link.match(/[?&](token=[^&#\s]*)/);
  return query && tokenCredential(new URLSearchParams(query[1]).get("token"));
}

export const tokenCredential = (token) => ({ name: "token", secret: token.trim() });

/** Stores a fresh key, and returns `{pass, ticket, about}`. An error with `status` 401 means that the hub refused. */
export async function signIn({ name, secret }) {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const { challenge } = await (await fetchOk("/sign-in", { signal })).json();
  const nonce = hex(crypto.getRandomValues(new Uint8Array(16)));
  const headers = { Authorization: `Proof ${name}.${nonce}.${sign(secret, `browser ${challenge} ${nonce}`)}` };
  const answer = await (await fetchOk("/sign-in", { method: "POST", headers, signal })).json();
  if (answer.signature !== sign(secret, `hub ${challenge} ${nonce}`)) throw new Error(UNREACHABLE);
  try {
    localStorage.setItem(STORED_KEY, answer.key);
    unsavedKey = null;
  } catch {
    unsavedKey = answer.key;
  }
  return answer;
}

/** A refused key is kept, since the refusal may come from a demo or another program that has the port for a while. */
export async function signInWithKey() {
  const key = unsavedKey ?? localStorage.getItem(STORED_KEY);
  if (!key) throw Object.assign(new Error(""), { status: 401 });
  return signIn(parse(key));
}
