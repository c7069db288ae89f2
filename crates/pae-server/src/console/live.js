// Keeping a view up to date without flooding the server.

import { ApiError } from "./api.js";
import { pause, showError } from "./dom.js";

const LEAST_PAUSE_MS = 150;

/**
 * Gives a function that asks for `load` to run. Loads never overlap, calls that come meanwhile are merged into one
 * more, and a slow load is followed by as long a pause. The function resolves once a load that began after it is over.
 * @param {() => Promise<void>} load
 * @param {AbortSignal} signal
 */
export function refresher(load, signal) {
  /** @type {Promise<unknown>} */
  let rested = Promise.resolve();
  /** @type {Promise<void> | undefined} */
  let next;
  let hasFailed = false;
  const attempt = async () => {
    next = undefined;
    if (signal.aborted) return;
    try {
      await load();
      if (hasFailed) showError(undefined);
      hasFailed = false;
    } catch (error) {
      hasFailed = true;
      if (error instanceof ApiError && error.status === 401) dispatchEvent(new Event("signed-out"));
      else showError(error);
    }
  };
  return () => {
    if (next) return next;
    const began = rested.then(() => performance.now());
    next = began.then(attempt);
    rested = next.then(async () => pause(Math.max(LEAST_PAUSE_MS, performance.now() - (await began))));
    return next;
  };
}

/**
 * Calls `refresh` now, and every `ms` while the page can be seen.
 * @param {() => Promise<void>} refresh
 * @param {number} ms
 * @param {AbortSignal} signal
 */
export async function poll(refresh, ms, signal) {
  while (!signal.aborted) {
    await refresh();
    await pause(ms);
    await visible();
  }
}

export async function visible() {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}
