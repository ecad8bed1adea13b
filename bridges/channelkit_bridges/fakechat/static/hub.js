// The line to the hub: requests, and a WebSocket that comes back by itself and resumes where it stopped.

const FIRST_RETRY_MS = 300;
const LONGEST_RETRY_MS = 5000;
const PING_EVERY_MS = 15000;
const PATIENCE_MS = 10000;
const UNREACHABLE = "The hub cannot be reached.";

/** Returns the JSON answer, if any. An error has the HTTP `status`, unless there was no answer. */
export async function request(path, options = { signal: AbortSignal.timeout(3 * PATIENCE_MS) }) {
  const response = await fetch(path, options).catch(() => Promise.reject(new Error(UNREACHABLE)));
  if (response.ok) return response.status === 204 ? null : response.json();
  // A proxy's errors are not JSON.
  const body = await response.json().catch(() => ({}));
  throw Object.assign(new Error(body.error ?? `The server answered ${response.status}.`), { status: response.status });
}

/** Emits each frame under its type, and `history`, `online` and `offline`. */
class Hub extends EventTarget {
  about = null;
  online = false;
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

  on(type, listener) {
    this.addEventListener(type, (event) => listener(event.detail));
  }

  /** Send a frame and wait for its acknowledgement. Nothing is queued: a verdict must not arrive late. */
  ask(frame) {
    if (!this.online) return Promise.reject(new Error(UNREACHABLE));
    const ref = ++this.#lastRef;
    this.#socket.send(JSON.stringify({ ...frame, ref }));
    return new Promise((resolve, reject) => this.#asked.set(ref, { resolve, reject }));
  }

  async run() {
    setInterval(() => this.#probe(), PING_EVERY_MS);
    for (const type of ["online", "offline", "visibilitychange"]) addEventListener(type, () => this.#probe());
    for (let wait = FIRST_RETRY_MS; ; wait = Math.min(2 * wait, LONGEST_RETRY_MS)) {
      const problem = await this.#connectOnce().catch((error) => error);
      if (this.online) wait = FIRST_RETRY_MS;
      this.online = false;
      for (const { reject } of this.#asked.values()) reject(new Error("The connection broke before the hub answered."));
      this.#asked.clear();
      this.#emit("offline", problem);
      await new Promise((resolve) => setTimeout((this.#hurry = resolve), wait));
    }
  }

  async #connectOnce() {
    // A WebSocket does not say why it was refused, and a request does.
    const about = await request("/about");
    if (this.about && about.identity !== this.about.identity) return location.reload();
    this.about = about;
    if (this.#position === null) {
      const page = await request("/history");
      this.#position = page.after;
      this.#emit("history", page);
    }
    const socket = (this.#socket = new WebSocket(`${location.origin.replace("http", "ws")}/ws?after=${this.#position}`));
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
