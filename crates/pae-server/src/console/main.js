// Signing in, and choosing the view that the address names.

import { ApiError, get, token } from "./api.js";
import { find, mount, showError } from "./dom.js";
import { poll, refresher } from "./live.js";
import { showInbox } from "./requests.js";
import { showRun } from "./run.js";
import { showRuns } from "./runs.js";
import { showStart } from "./start.js";

const COUNT_POLL_MS = 5000;
const COUNTED = 99;

/** @typedef {{name: string, scope: string, can: string[], has_model: boolean}} User */

/** @type {User | undefined} */
let user;
/** Stops the work of the view that is shown. */
let leaving = new AbortController();

async function route() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  showError(undefined);
  find(document, "dialog", HTMLDialogElement).close();
  // The part after `#` reaches no server or log, and is taken out of the history at once.
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given) {
    signOut();
    token.set(given);
    history.replaceState(null, "", "#/runs");
  }
  try {
    if (!token.get()) return showSignIn();
    await show(user ?? (await signIn(signal)), signal);
  } catch (error) {
    const isRefused = error instanceof ApiError && error.status === 401;
    if (isRefused) signOut();
    if (!user && !signal.aborted) showSignIn();
    showError(isRefused ? "The server does not know this token. It may be from before a restart." : error);
  }
}

/**
 * @param {User} user
 * @param {AbortSignal} signal
 */
async function show(user, signal) {
  const [, page, run] = location.hash.split("/");
  const current = ["inbox", "new"].includes(page) ? page : "runs";
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href") === `#/${current}` ? "page" : null;
  }
  scrollTo(0, 0);
  if (user.can.includes("view")) countRequests(signal);
  if (current === "inbox") showInbox(signal);
  else if (current === "new") await showStart(user, signal);
  else if (run) showRun(decodeURIComponent(run), user, signal);
  else showRuns(signal);
}

/** @param {AbortSignal} signal */
async function signIn(signal) {
  /** @type {User} */
  const known = await get("v1/me", signal);
  user = known;
  document.body.className = ["signed-in", ...known.can.map((right) => `can-${right}`)].join(" ");
  find(document, "#user", HTMLElement).textContent = [known.name, known.scope].filter(Boolean).join(" · ");
  return known;
}

function signOut() {
  user = undefined;
  token.forget();
  document.body.className = "";
}

function showSignIn() {
  const form = find(mount("sign-in", "Sign in"), "form", HTMLFormElement);
  const input = find(form, "input", HTMLInputElement);
  input.focus();
  form.onsubmit = (event) => {
    event.preventDefault();
    token.set(input.value.trim());
    route();
  };
}

/** @param {AbortSignal} signal */
function countRequests(signal) {
  const badge = find(document, "#open-count", HTMLElement);
  const refresh = refresher(async () => {
    const { requests, next } = await get(`v1/requests?limit=${COUNTED}`, signal);
    badge.hidden = requests.length === 0;
    badge.textContent = `${requests.length}${next ? "+" : ""}`;
  }, signal);
  addEventListener("requests-changed", refresh, { signal });
  poll(refresh, COUNT_POLL_MS, signal);
}

find(document, "#sign-out", HTMLElement).onclick = () => {
  signOut();
  route();
};
addEventListener("signed-out", () => {
  user = undefined;
  route();
});
addEventListener("hashchange", route);
route();
