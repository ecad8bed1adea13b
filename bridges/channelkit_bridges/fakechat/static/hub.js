// The line to the hub: requests, and a WebSocket that comes back by itself and resumes where it stopped.

import { fetchOk, UNREACHABLE } from "./http.js";
import { signInWithKey, STORED_KEY } from "./sign-in.js";

const FIRST_RETRY_MS = 300;
const LONGEST_RETRY_MS = 5000;
const PING_EVERY_MS = 15000;
const PATIENCE_MS = 10000;
const SIGNED_OUT = "This browser is signed out.";

/** Admits this tab's requests. It is dropped with the socket, so nothing is sent to a server that has not proved itself. */
let pass = null;

/** Like `fetchOk`, as the signed-in browser. */
export async function fetchFromHub(path, options) {
  if (!pass) throw new Error(hub.whyOffline);
  return fetchOk(path, { ...options, headers: { Authorization: `Bearer ${pass}` } });
}

/** Returns the JSON answer, if any. An error has the HTTP `status`, unless there was no answer. */
export async function request(path, options = { signal: AbortSignal.timeout(3 * PATIENCE_MS) }) {
  const response = await fetchFromHub(path, options);
  return response.status === 204 ? null : response.json();
}

/** Emits each frame under its type, and `history`, `online` and `offline`. */
class Hub extends EventTarget {
  about = null;
  online = false;
  /** Whether the last attempt to connect failed for want of a valid key. */
  signedOut = false;
  /** The last frames of these types. */
  status = null;
  chat = { session: "", approves: false };
  #socket = null;
  #position = null;
  #asked = new Map();
  #lastRef = 0;
  #lastHeard = 0;
  #drop = () => {};
  #hurry = () => {};

  get whyOffline() {
    return this.signedOut ? SIGNED_OUT : UNREACHABLE;
  }

  on(type, listener) {
    this.addEventListener(type, (event) => listener(event.detail));
  }

  /** Send a frame and wait for its acknowledgement. Nothing is queued: a verdict must not arrive late. */
  ask(frame) {
    if (!this.online) return Promise.reject(new Error(this.whyOffline));
    const ref = ++this.#lastRef;
    this.#socket.send(JSON.stringify({ ...frame, ref }));
    return new Promise((resolve, reject) => this.#asked.set(ref, { resolve, reject }));
  }

  /** Ends the wait between two attempts to connect. */
  retryNow() {
    this.#hurry();
  }

  async run() {
    // Another tab has signed in.
    addEventListener("storage", ({ key }) => key === STORED_KEY && this.signedOut && this.retryNow());
    setInterval(() => this.#probe(), PING_EVERY_MS);
    for (const type of ["online", "offline", "visibilitychange"]) addEventListener(type, () => this.#probe());
    for (let wait = FIRST_RETRY_MS; ; wait = Math.min(2 * wait, LONGEST_RETRY_MS)) {
      const problem = await this.#connectOnce().catch((error) => error);
      if (this.online) wait = FIRST_RETRY_MS;
      pass = null;
      this.online = false;
      this.signedOut = problem?.status === 401;
      for (const { reject } of this.#asked.values()) reject(new Error("The connection broke before the hub answered."));
      this.#asked.clear();
      this.#emit("offline", problem);
      await new Promise((resolve) => setTimeout((this.#hurry = resolve), wait));
    }
  }

  async #connectOnce() {
    const session = await signInWithKey();
    // Reload only for a hub that has proved itself: any page that is loaded from this address can read the key.
    if (this.about && session.about.identity !== this.about.identity) return location.reload();
    this.about = session.about;
    this.signedOut = false;
    pass = session.pass;
    if (this.#position === null) {
      const page = await request("/history");
      this.#position = page.after;
      this.#emit("history", page);
    }
    const address = `${location.origin.replace("http", "ws")}/ws?after=${this.#position}`;
    const socket = (this.#socket = new WebSocket(address, ["fakechat", `ticket.${session.ticket}`]));
    await new Promise((resolve) => {
      socket.onclose = this.#drop = resolve;
      const deadline = setTimeout(resolve, PATIENCE_MS);
      socket.onmessage = ({ data }) => this.#take(JSON.parse(data));
      socket.onopen = () => {
        clearTimeout(deadline);
        this.online = true;
        this.#emit("online");
      };
    });
    socket.onopen = socket.onmessage = null;
    socket.close();
    return null;
  }

  #take(frame) {
    this.#lastHeard = performance.now();
    this.#position = frame.seq ?? this.#position;
    if (frame.type === "status" || frame.type === "chat") this[frame.type] = frame;
    const asked = this.#asked.get(frame.ref);
    this.#asked.delete(frame.ref);
    if (!asked) this.#emit(frame.type, frame);
    else if (frame.type === "error") asked.reject(new Error(frame.error));
    else asked.resolve(frame);
  }

  // After a phone sleeps or changes network, a dead socket can look open for minutes.
  #probe() {
    if (!this.online) return this.#hurry();
    const [sent, drop] = [performance.now(), this.#drop];
    this.#socket.send('{"type": "ping"}');
    setTimeout(() => this.#lastHeard < sent && drop(), PATIENCE_MS);
  }

  #emit(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }
}

export const hub = new Hub();
