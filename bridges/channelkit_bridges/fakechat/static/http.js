// Requests with errors that can be shown. This module adds no credential; hub.js does.

export const UNREACHABLE = "The hub cannot be reached.";

/** Returns a successful response. An error has the HTTP `status`, unless there was no answer. */
export async function fetchOk(path, options) {
  const response = await fetch(path, { ...options, redirect: "error" }).catch(() => Promise.reject(new Error(UNREACHABLE)));
  if (response.ok) return response;
  // A proxy's errors are not JSON.
  const body = await response.json().catch(() => ({}));
  throw Object.assign(new Error(body.error ?? `The server answered ${response.status}.`), { status: response.status });
}
