// The dashboard's calls to the HTTP API. Where API keys are set, the browser adds the key from its login.

// Not location.href: that may hold a login, and fetch refuses an address with one.
const PAGE_URL = location.origin + location.pathname;
const TIMEOUT_MS = 40_000;

/**
 * GET `path`, or POST `body` to it as JSON, and return the decoded reply.
 * `query` is an object, or a list of pairs where a name repeats. The error for a refusal has the HTTP `status`.
 */
export async function call(path, query = {}, body = undefined) {
  const url = new URL(`${path}?${new URLSearchParams(query)}`, PAGE_URL);
  const request = { signal: AbortSignal.timeout(TIMEOUT_MS) };
  if (body !== undefined) {
    request.method = "POST";
    request.body = JSON.stringify(body);
    request.headers = { "Content-Type": "application/json" };
  }
  let response;
  try {
    response = await fetch(url, request);
  } catch {
    throw new Error("the API does not answer");
  }
  // A proxy's error page is not JSON.
  const reply = await response.json().catch(() => ({}));
  if (response.ok) return reply;
  const error = new Error(reply.error ?? `the API answered ${response.status}`);
  error.status = response.status;
  throw error;
}

/** Whether the key may send events. An empty batch stores nothing, and is refused exactly when a real one would be. */
export async function mayWrite() {
  try {
    await call("v1/events", {}, []);
    return true;
  } catch (error) {
    return error.status !== 403;
  }
}
