// The HTTP API. Paths are relative to the page, so the console works wherever the server is mounted.

const TOKEN = "pae.token";

/** A reply that is no success, or none at all. */
export class ApiError extends Error {
  /**
   * @param {number} status 0 if the server could not be reached.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const token = {
  get: () => localStorage.getItem(TOKEN),
  /** @param {string} value */
  set: (value) => localStorage.setItem(TOKEN, value),
  forget: () => localStorage.removeItem(TOKEN),
};

/**
 * Joins a path, and encodes the parts that are put into it.
 * @param {TemplateStringsArray} fixed
 * @param {string[]} parts
 */
export function path(fixed, ...parts) {
  return String.raw(fixed, ...parts.map(encodeURIComponent));
}

/**
 * @param {string} url
 * @param {RequestInit & {headers?: Record<string, string>}} options
 */
async function send(url, options) {
  const headers = { ...options.headers, authorization: `Bearer ${token.get()}` };
  const response = await fetch(url, { ...options, headers }).catch(() => {
    options.signal?.throwIfAborted();
    throw new ApiError(0, "The server cannot be reached.");
  });
  if (response.ok) return response;
  // A proxy's error is no JSON.
  const problem = await response.json().catch(() => ({}));
  throw new ApiError(response.status, problem.detail ?? `The server answered ${response.status}.`);
}

/**
 * @param {string} url
 * @param {AbortSignal} [signal]
 */
export async function get(url, signal) {
  return (await send(url, { signal })).json();
}

/**
 * @param {string} url
 * @param {AbortSignal} [signal]
 */
export async function getHtml(url, signal) {
  return (await send(url, { signal })).text();
}

/**
 * @param {string} url
 * @param {string} body JSON.
 */
export function post(url, body) {
  return send(url, { method: "POST", body, headers: { "content-type": "application/json" } });
}

/**
 * Writes an object whose values are JSON already. What a person typed is never parsed and written again, since
 * that would round numbers past 2^53.
 * @param {[name: string, json: string][]} fields
 */
export function object(fields) {
  return `{${fields.map(([name, json]) => `${JSON.stringify(name)}:${json}`).join(",")}}`;
}

/**
 * The events of a run after number `after`, until it ends. `EventSource` cannot send a token.
 * @param {string} run
 * @param {number} after
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<{event: string, seq?: number, text?: string}>}
 */
export async function* events(run, after, signal) {
  const headers = { "last-event-id": String(after) };
  const { body } = await send(path`v1/runs/${run}/events`, { signal, headers });
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  while (reader) {
    const { done, value } = await reader.read();
    if (done) return;
    const lines = value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      if (line.startsWith("data:")) yield JSON.parse(line.slice("data:".length));
    }
  }
}
