// The list of runs.

import { get, path } from "./api.js";
import { element, find, mount } from "./dom.js";
import { poll, refresher } from "./live.js";

const PAGE = "50";
const POLL_MS = 3000;
const GOAL_LENGTH = 200;

/** @typedef {{model_calls: number, input_tokens: number, output_tokens: number, cost_usd?: number | null}} Usage */
/** @typedef {{run_id: string, goal?: string, status: string, created_at_ms: number, usage?: Usage}} Summary */

/** @param {AbortSignal} signal */
export function showRuns(signal) {
  const view = mount("runs", "Runs");
  const [form, table] = [find(view, "form", HTMLFormElement), find(view, "table", HTMLTableElement)];
  const [search, status] = [find(form, "input", HTMLInputElement), find(form, "select", HTMLSelectElement)];
  const [newer, older] = [find(view, "[data-newer]", HTMLElement), find(view, "[data-older]", HTMLElement)];
  /** @type {string[]} The cursors of the pages up to this one. */
  let cursors = [];
  /** @type {{runs: Summary[], next?: string} | undefined} */
  let page;

  const refresh = refresher(async () => {
    const wanted = { search: search.value.trim(), status: status.value, cursor: cursors.at(-1) ?? "", limit: PAGE };
    const query = new URLSearchParams(Object.entries(wanted).filter(([, value]) => value));
    const fresh = await get(`v1/runs?${query}`, signal);
    const isFiltered = Boolean(wanted.search || wanted.status);
    find(view, "[data-empty=all]", HTMLElement).hidden = fresh.runs.length > 0 || isFiltered;
    find(view, "[data-empty=filtered]", HTMLElement).hidden = fresh.runs.length > 0 || !isFiltered;
    [table.hidden, newer.hidden, older.hidden] = [fresh.runs.length === 0, cursors.length === 0, !fresh.next];
    if (JSON.stringify(fresh) === JSON.stringify(page)) return;
    page = fresh;
    const focused = table.contains(document.activeElement) ? document.activeElement?.id : undefined;
    table.tBodies[0].replaceChildren(...fresh.runs.map(row));
    if (focused) document.getElementById(focused)?.focus();
  }, signal);

  /** @param {string[]} pages */
  const turnTo = (pages) => {
    cursors = pages;
    refresh();
  };
  form.onsubmit = (event) => event.preventDefault();
  form.oninput = () => turnTo([]);
  newer.onclick = () => turnTo(cursors.slice(0, -1));
  older.onclick = () => turnTo(page?.next && page.next !== cursors.at(-1) ? [...cursors, page.next] : cursors);
  poll(refresh, POLL_MS, signal);
}

/** @param {Summary} run */
function row({ run_id: id, goal, status, created_at_ms: created, usage }) {
  const title = goal && goal.length > GOAL_LENGTH ? `${goal.slice(0, GOAL_LENGTH)}…` : goal;
  const link = element("a", { href: path`#/runs/${id}`, id: `run-${id}`, dir: "auto" }, title || id);
  const started = new Date(created).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const spent = usage?.model_calls
    ? [
        usage.model_calls.toLocaleString(),
        (usage.input_tokens + usage.output_tokens).toLocaleString(),
        cost(usage.cost_usd),
      ]
    : ["–", "–", "–"];
  return element(
    "tr",
    {},
    element("td", {}, link, " ", element("bdi", { className: "aside" }, title ? id : "")),
    element("td", { className: "name" }, element("span", { className: `tag ${status}` }, status)),
    element("td", { className: "name" }, started),
    ...spent.map((figure) => element("td", { className: "number" }, figure)),
  );
}

/** @param {number | null} [dollars] */
function cost(dollars) {
  return typeof dollars === "number" ? `$${dollars.toFixed(dollars < 1 ? 4 : 2)}` : "unknown";
}
