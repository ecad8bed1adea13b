// Wraps `fetch` so that every failure is an error whose message can be shown to the user.
// It adds no credential. sign-in.js uses it as it is, and hub.js adds the credential for all other requests.

export const HUB_UNREACHABLE = "The hub cannot be reached.";

/** Returns a successful response, or throws. The error has the HTTP `status` if the server answered at all. */
export async function fetchOk(path, options) {
  let response;
  try {
    response = await fetch(path, { ...options, redirect: "error" });
  } catch {
    throw new Error(HUB_UNREACHABLE);
  }
  if (response.ok) return response;
  // The hub's errors are JSON, but a proxy's are not.
  const body = await response.json().catch(() => ({}));
  const message = body.error ?? `The server answered with HTTP status ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}
