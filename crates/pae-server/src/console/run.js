// One run: its report, kept up to date by its events, and the commands that apply to it.

import { ApiError, events, get, getHtml, object, path, post } from "./api.js";
import { element, find, mount, pause, showError, update } from "./dom.js";
import { ask, field, jsonOf } from "./forms.js";
import { refresher, visible } from "./live.js";
import { handleAnswers, showSelection } from "./requests.js";
import { start } from "./start.js";

const RECONNECT_MS = 2000;
const AT_WORK = ["created", "executing", "replanning", "waiting"];
const ENDED = ["completed", "partial", "failed"];

/**
 * @param {string} run
 * @param {import("./main.js").User} user
 * @param {AbortSignal} signal
 */
export function showRun(run, user, signal) {
  const view = mount("run", run);
  const [holder, draft] = [find(view, ".fragment", HTMLElement), find(view, ".draft", HTMLElement)];
  const [calls, showCalls] = [find(view, "[data-calls]", HTMLElement), find(view, "[data-show-calls]", HTMLElement)];
  /** @type {Record<string, string[]>} The statuses in which each command is offered. */
  const offered = { cancel: AT_WORK, resume: ["cancelled"], retry: ENDED, "follow-up": user.has_model ? ENDED : [] };
  let [status, seen, isFollowing] = ["created", 0, false];

  const refresh = refresher(async () => {
    const html = await getHtml(path`console/runs/${run}`, signal).catch((error) => {
      if (error instanceof ApiError && [403, 404].includes(error.status)) status = "";
      holder.querySelector(":scope > .empty")?.remove();
      throw error;
    });
    await update(holder, html);
    showSelection(holder);
    const header = find(holder, "header", HTMLElement);
    status = header.dataset.status ?? "";
    document.title = `${find(header, "h1", HTMLElement).textContent} · pae`;
    for (const button of view.querySelectorAll("[data-command]")) {
      button.toggleAttribute("hidden", !offered[button.getAttribute("data-command") ?? ""].includes(status));
    }
    if (!AT_WORK.includes(status)) draft.hidden = true;
    showCalls.hidden = header.dataset.modelCalls === "0" || !calls.hidden;
    if (!calls.hidden) await update(calls, await getHtml(path`console/runs/${run}/calls`, signal));
  }, signal);

  const readEvents = async () => {
    // A browser has only six connections to a server, so a tab that is out of sight gives its own up.
    const hidden = new AbortController();
    document.addEventListener("visibilitychange", () => hidden.abort(), { once: true, signal: hidden.signal });
    const text = find(draft, ".said", HTMLElement);
    try {
      for await (const event of events(run, seen, AbortSignal.any([signal, hidden.signal]))) {
        seen = Math.max(seen, event.seq ?? 0);
        if (event.event === "answer_text") {
          if (draft.hidden) text.replaceChildren();
          draft.hidden = false;
          text.append(event.text ?? "");
        } else {
          if (["asked", "closed"].includes(event.event)) dispatchEvent(new Event("requests-changed"));
          refresh();
        }
      }
    } catch {
      // The refresh that follows says what is wrong, and stands in for the stream until it is back.
    }
    hidden.abort();
  };

  const follow = async () => {
    await refresh();
    if (isFollowing) return;
    isFollowing = true;
    while (!signal.aborted && AT_WORK.includes(status)) {
      const rested = pause(RECONNECT_MS);
      await visible();
      await readEvents();
      await refresh();
      await rested;
    }
    isFollowing = false;
  };

  /** @type {(command: string, body?: string) => Promise<void>} */
  const send = async (command, body = "{}") => {
    await post(path`v1/runs/${run}/${command}`, body);
    follow();
  };
  find(view, ".toolbar", HTMLElement).onclick = ({ target }) => {
    const command = target instanceof HTMLElement && target.dataset.command;
    if (!command) return;
    showError(undefined);
    if (command === "retry") askRetry(run, (body) => send("retry", body)).catch(showError);
    else if (command === "follow-up") askFollowUp(run);
    else send(command).catch(showError);
  };
  showCalls.onclick = async () => {
    calls.hidden = false;
    await refresh();
    calls.querySelector("summary")?.focus();
  };
  holder.addEventListener("click", openLinkedStep);
  handleAnswers(holder, refresh);
  document.addEventListener("visibilitychange", () => document.hidden || follow(), { signal });
  follow();
}

/**
 * @param {string} run
 * @param {(body: string) => Promise<void>} send
 */
async function askRetry(run, send) {
  /** @type {{status: string, steps: {id: string, parent?: string, replaced?: boolean}[]}} */
  const { status, steps } = await get(path`v1/runs/${run}`);
  const ids = new Set(steps.filter((step) => !step.parent && !step.replaced).map((step) => step.id));
  const choice = element("select", {});
  if (status !== "completed") choice.append(new Option("The steps that did not finish", ""));
  for (const id of ids) choice.append(new Option(`From step ${id}, with the steps that depend on it`, id));
  const about = "Other finished steps keep their results. A write that may have happened asks before it is repeated.";
  const content = [element("label", {}, "Run again", choice), element("p", { className: "aside" }, about)];
  const action = () => send(object(choice.value ? [["from", JSON.stringify(choice.value)]] : []));
  ask({ title: "Retry this run", confirm: "Retry", content, action });
}

/** @param {string} run */
function askFollowUp(run) {
  const { label, input } = field("Goal", { hint: "the planner knows this run's results", rows: 3, required: true });
  const action = () =>
    start([
      ["goal", jsonOf(input)],
      ["after", JSON.stringify(run)],
    ]);
  ask({ title: "Ask a follow-up", confirm: "Start", content: [label], action });
}

/**
 * The report links to its steps by fragment, which in the console is the route.
 * @param {MouseEvent} event
 */
function openLinkedStep(event) {
  const link = event.target instanceof Element && event.target.closest("a[href^='#s']");
  const detail = link && document.getElementById(link.getAttribute("href")?.slice(1) ?? "");
  if (!detail) return;
  event.preventDefault();
  for (let row = detail.closest("details"); row; row = row.parentElement?.closest("details") ?? null) row.open = true;
  detail.parentElement?.querySelector("summary")?.focus();
  detail.scrollIntoView({ block: "nearest" });
}
