// Calling the API. The browser adds the key from its login.

// Not location.href: that may hold a login, which fetch refuses.
const BASE = location.origin + location.pathname;
const PATIENCE_MS = 40_000;

/** `query` is an object, or pairs where a name repeats. */
export async function call(path, query = {}, body = undefined) {
  const url = new URL(`${path}?${new URLSearchParams(query)}`, BASE);
  const sending = body && {
    method: "POST",
    body: JSON.stringify(body),
    headers: { "Content-Type": "application/json" },
  };
  const response = await fetch(url, { ...sending, signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => {
    throw new Error("the API does not answer");
  });
  const reply = await response.json().catch(() => ({}));
  if (response.ok) return reply;
  throw Object.assign(new Error(reply.error ?? `the API answered ${response.status}`), { status: response.status });
}

/** An empty batch stores nothing, and is refused exactly when a real one would be. */
export const mayWrite = () =>
  call("v1/events", {}, []).then(
    () => true,
    (error) => error.status !== 403,
  );
