// The page's connection to the hub, which is the channelkit process that serves it.
// The other modules make their HTTP requests through this one, and listen to `hub` for frames, which are the JSON
// messages on a WebSocket. When the socket closes, this module signs in again, reconnects and resumes where it stopped.

import { fetchOk, HUB_UNREACHABLE } from "./http.js";
import { BROWSER_KEY_STORAGE_KEY, signInWithStoredKey } from "./sign-in.js";

const FIRST_RETRY_MS = 300;
const LONGEST_RETRY_MS = 5000;
const PING_EVERY_MS = 15000;
/** How long the socket may take to open, or stay silent after a ping, before the page gives up on it. */
const SOCKET_TIMEOUT_MS = 10000;
const REQUEST_TIMEOUT_MS = 30000;
const SIGNED_OUT = "This browser is signed out.";

/**
 * The bearer token for this tab's HTTP requests, which the hub hands out at each sign-in. It is dropped when the socket
 * closes. Another program may then have taken the port, and must be sent nothing until it has proved to be the hub.
 */
let pass = null;

/** Makes a request as the signed-in browser, and returns a successful response. It throws as `requestJson` does. */
export async function fetchFromHub(path, options) {
  if (!pass) throw new Error(hub.offlineReason);
  return fetchOk(path, { ...options, headers: { Authorization: `Bearer ${pass}` } });
}

/**
 * Makes a request, and returns its JSON body or null if it has none. It has a time limit, unless given a `signal`.
 * On failure it throws an error that can be shown, which has the HTTP `status` if the server answered at all.
 */
export async function requestJson(path, options) {
  const response = await fetchFromHub(path, { signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS), ...options });
  return response.status === 204 ? null : response.json();
}

/**
 * Keeps the WebSocket open, and emits these events to the listeners that are added with `on`:
 *
 * - `history`, once, with the newest page of the conversation, after the first sign-in.
 * - `online`, each time that the socket opens.
 * - `offline`, each time that it closes or an attempt to connect fails. It carries the error, if there was one.
 * - `signed-out`, when the user has signed out while the hub could not be reached.
 * - Each frame from the hub under its `type`, unless it is the answer to a `sendFrame`.
 */
class HubConnection extends EventTarget {
  /** What the hub says about itself, `{bridge, identity, limits, verdict, commands, zones}`, or null before sign-in. */
  about = null;
  online = false;
  /** Whether the last attempt to connect failed because this browser has no valid key. */
  signedOut = false;
  /** The latest `status` frame, which is what `channelkit status --json` prints, or null before the first. */
  status = null;
  /** The latest `chat` frame: where this chat's messages go, where else they can, and whether the user approves. */
  chat = { session: "", approves: false, conversation: null, conversations: [] };
  /** The list in the latest `needs` frame, or null before the first. */
  needs = null;

  #socket = null;
  /** The `seq` of the conversation's newest frame so far. A new socket asks for the frames after it. */
  #lastSeq = null;
  /** Maps the `ref` of each frame that the hub has not answered yet to the `{resolve, reject}` of its promise. */
  #awaitingAnswer = new Map();
  #lastRef = 0;
  #lastFrameAt = 0;
  /** Gives up on the current socket without waiting for the browser to report that it has closed. */
  #abandonSocket = () => {};
  #endRetryDelay = () => {};

  get offlineReason() {
    return this.signedOut ? SIGNED_OUT : HUB_UNREACHABLE;
  }

  on(type, listener) {
    this.addEventListener(type, (event) => listener(event.detail));
  }

  /**
   * Sends a frame, and returns a promise of the hub's acknowledgement. It is rejected if the hub answers with an error
   * or the page is offline. Nothing is queued, because an answer to a prompt must not arrive late.
   */
  sendFrame(frame) {
    if (!this.online) return Promise.reject(new Error(this.offlineReason));
    const ref = ++this.#lastRef;
    this.#socket.send(JSON.stringify({ ...frame, ref }));
    return new Promise((resolve, reject) => this.#awaitingAnswer.set(ref, { resolve, reject }));
  }

  /** Ends the wait between two attempts to connect. */
  retryNow() {
    this.#endRetryDelay();
  }

  /** Drops the connection after the browser has signed out, and emits `signed-out`. */
  endSignIn() {
    pass = null;
    this.#abandonSocket();
    this.retryNow();
    this.#emit("signed-out");
  }

  /** Connects, and reconnects with a growing delay whenever the connection is lost. It never returns. */
  async run() {
    addEventListener("storage", ({ key, newValue }) => {
      // Another tab has signed out, or has signed in.
      if (key === BROWSER_KEY_STORAGE_KEY && !newValue) location.reload();
      else if (key === BROWSER_KEY_STORAGE_KEY && this.signedOut) this.retryNow();
    });
    setInterval(() => this.#checkConnection(), PING_EVERY_MS);
    for (const type of ["online", "offline", "visibilitychange"]) addEventListener(type, () => this.#checkConnection());

    let delayMs = FIRST_RETRY_MS;
    while (true) {
      const error = await this.#connectUntilClosed().catch((thrown) => thrown);
      // `online` is still true here if this attempt got as far as an open socket.
      if (this.online) delayMs = FIRST_RETRY_MS;
      this.#goOffline(error);
      await new Promise((resolve) => {
        this.#endRetryDelay = resolve;
        setTimeout(resolve, delayMs);
      });
      delayMs = Math.min(2 * delayMs, LONGEST_RETRY_MS);
    }
  }

  /** Signs in, opens a socket, and returns when that has closed. Throws if signing in or loading the history fails. */
  async #connectUntilClosed() {
    const signedIn = await signInWithStoredKey();
    // Another hub, such as a demo's, now has this address. The page reloads only here, after that hub has proved
    // itself, because any page that is loaded from this address can read the browser's key.
    if (this.about && signedIn.about.identity !== this.about.identity) return location.reload();
    this.about = signedIn.about;
    this.signedOut = false;
    pass = signedIn.pass;
    if (this.#lastSeq === null) {
      const page = await requestJson("/history");
      this.#lastSeq = page.after;
      this.#emit("history", page);
    }
    if (!pass) return null; // The user has signed out meanwhile.
    const url = `${location.origin.replace("http", "ws")}/ws?after=${this.#lastSeq}`;
    // A browser cannot set headers on a WebSocket, so a single-use ticket is sent as a subprotocol instead.
    const socket = new WebSocket(url, ["fakechat", `ticket.${signedIn.ticket}`]);
    this.#socket = socket;
    await new Promise((resolve) => {
      this.#abandonSocket = resolve;
      socket.onclose = resolve;
      const openTimeout = setTimeout(resolve, SOCKET_TIMEOUT_MS);
      socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
      socket.onopen = () => {
        clearTimeout(openTimeout);
        this.online = true;
        this.#emit("online");
      };
    });
    socket.onopen = null;
    socket.onmessage = null;
    socket.close();
    return null;
  }

  #goOffline(error) {
    pass = null;
    this.online = false;
    this.signedOut = error?.status === 401;
    for (const { reject } of this.#awaitingAnswer.values()) {
      reject(new Error("The connection broke before the hub answered."));
    }
    this.#awaitingAnswer.clear();
    this.#emit("offline", error);
  }

  #receive(frame) {
    this.#lastFrameAt = performance.now();
    this.#lastSeq = frame.seq ?? this.#lastSeq;
    if (frame.type === "status") this.status = frame;
    if (frame.type === "chat") this.chat = frame;
    if (frame.type === "needs") this.needs = frame.needs;
    const waiter = this.#awaitingAnswer.get(frame.ref);
    this.#awaitingAnswer.delete(frame.ref);
    if (!waiter) this.#emit(frame.type, frame);
    else if (frame.type === "error") waiter.reject(new Error(frame.error));
    else waiter.resolve(frame);
  }

  /**
   * Pings the hub, and abandons the socket if no frame follows in time. After a phone has slept or changed network, a
   * dead socket can look open for minutes. If the page is already offline, this tries to connect at once.
   */
  #checkConnection() {
    if (!this.online) return this.retryNow();
    const pingedAt = performance.now();
    // By the time that the timer fires there may be a newer socket, which it must leave alone.
    const abandonThisSocket = this.#abandonSocket;
    this.#socket.send('{"type": "ping"}');
    setTimeout(() => {
      if (this.#lastFrameAt < pingedAt) abandonThisSocket();
    }, SOCKET_TIMEOUT_MS);
  }

  #emit(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }
}

export const hub = new HubConnection();
