// Answering requests, in the inbox and on a run's page.

import { getHtml, object, path, post } from "./api.js";
import { element, find, mount, parse, showError, update } from "./dom.js";
import { ask, field, jsonOf } from "./forms.js";
import { poll, refresher } from "./live.js";

const POLL_MS = 3000;
const MOST_ANSWERS = 1000;
const CHECKED_ROWS = "tbody input:checked";

/** @typedef {{run: string, request: string}} Target */
/** @typedef {[name: string, json: string][]} Fields */

/** @param {AbortSignal} signal */
export function showInbox(signal) {
  const view = mount("inbox", "Inbox");
  const holder = find(view, ".fragment", HTMLElement);
  const refresh = refresher(async () => {
    await update(holder, await getHtml("console/inbox", signal));
    showSelection(holder);
    find(view, ".empty", HTMLElement).hidden = holder.childElementCount > 0;
  }, signal);
  handleAnswers(holder, refresh);
  poll(refresh, POLL_MS, signal);
}

/**
 * Makes the checkboxes and buttons of the requests in `holder` work.
 * @param {HTMLElement} holder
 * @param {() => Promise<void>} refresh
 */
export function handleAnswers(holder, refresh) {
  holder.addEventListener("change", ({ target }) => {
    if (target instanceof HTMLInputElement && target.hasAttribute("data-all")) {
      const boxes = target.closest("table")?.querySelectorAll("input") ?? [];
      for (const box of boxes) box.checked = target.checked;
    }
    showSelection(holder);
  });
  holder.addEventListener("click", ({ target }) => {
    const button = target instanceof Element && target.closest("button[data-answer]");
    if (button instanceof HTMLButtonElement) answer(button, refresh).catch(showError);
  });
}

/**
 * Brings each table's buttons and count into line with its checked rows. A row that is new is never checked.
 * @param {HTMLElement} holder
 */
export function showSelection(holder) {
  for (const article of holder.querySelectorAll("article:has([data-all])")) {
    const [checked, rows] = [CHECKED_ROWS, "tbody input"].map((boxes) => article.querySelectorAll(boxes).length);
    const all = find(article, "[data-all]", HTMLInputElement);
    all.checked = checked === rows;
    all.indeterminate = checked > 0 && checked < rows;
    find(article, "output", HTMLElement).textContent = `${checked} of ${rows} selected`;
    for (const button of article.querySelectorAll("[data-selected]")) button.toggleAttribute("disabled", checked === 0);
  }
}

/**
 * The requests that a button is about.
 * @param {HTMLButtonElement} button
 * @returns {Target[]}
 */
function targetsOf(button) {
  const checked = button.closest("article")?.querySelectorAll(CHECKED_ROWS) ?? [];
  return (button.hasAttribute("data-selected") ? [...checked] : [button]).map((control) => {
    const holder = control.closest("[data-request]");
    return { run: holder?.getAttribute("data-run") ?? "", request: holder?.getAttribute("data-request") ?? "" };
  });
}

/**
 * @param {HTMLButtonElement} button
 * @param {() => Promise<void>} refresh
 */
async function answer(button, refresh) {
  const [targets, kind] = [targetsOf(button), button.dataset.answer ?? ""];
  const [first] = targets;
  const subject = targets.length === 1 ? first.request : `${targets.length} requests`;
  const reason = field("Reason", { hint: "optional; it is recorded, and the planner sees it", rows: 2 });
  /** @type {(choice: string, fields?: Fields) => Promise<void>} */
  const send = async (choice, fields = []) => {
    const why = reason.input.value.trim();
    const all = [...fields];
    if (why) all.push(["reason", JSON.stringify(why)]);
    try {
      await sendAll(targets, [["answer", JSON.stringify(choice)], ...all]);
    } finally {
      refresh();
      dispatchEvent(new Event("requests-changed"));
    }
  };
  showError(undefined);

  if (kind === "deny") {
    ask({ title: `Deny ${subject}`, confirm: "Deny", content: [reason.label], action: () => send("deny") });
  } else if (kind === "text") {
    const question = button.closest("article")?.querySelector(".said")?.textContent ?? "";
    const text = field("Your answer", { rows: 3, required: true });
    const content = [element("p", { className: "said" }, question), text.label];
    const action = () => send("text", [["text", jsonOf(text.input)]]);
    ask({ title: `Answer ${subject}`, confirm: "Answer", content, action });
  } else if (kind === "done") {
    const result = field("Result", { hint: "JSON; later steps are given it", value: "{}", rows: 4, isJson: true });
    const action = () => send("done", [["result", jsonOf(result.input)]]);
    ask({ title: `The call of ${subject} happened`, confirm: "Record it", content: [result.label], action });
  } else if (kind === "edit") {
    const form = parse(await getHtml(path`console/runs/${first.run}/requests/${first.request}`));
    const inputs = [...form.querySelectorAll("textarea")];
    const action = async () => send("approve", editedParams(inputs));
    ask({
      title: `Edit and approve ${subject}`,
      confirm: "Approve",
      content: [...form.children, reason.label],
      action,
    });
  } else {
    await send(kind);
  }
}

/**
 * The `params` of an answer, unless nothing was changed.
 * @param {HTMLTextAreaElement[]} inputs
 * @returns {Fields}
 */
function editedParams(inputs) {
  if (inputs.every((input) => input.value === input.defaultValue)) return [];
  if (!inputs[0].dataset.param) return [["params", jsonOf(inputs[0])]];
  return [["params", object(inputs.map((input) => [JSON.parse(input.dataset.param ?? ""), jsonOf(input)]))]];
}

/**
 * Gives every target the same answer. One that fails, as it does if somebody else was first, stops no other.
 * @param {Target[]} targets
 * @param {Fields} fields
 */
async function sendAll(targets, fields) {
  /** @type {string[]} */
  const failures = [];
  // No second click may answer them again, nor may the page look idle meanwhile.
  document.body.classList.add("busy");
  for (const run of new Set(targets.map(({ run }) => run))) {
    const unsent = targets.filter((target) => target.run === run);
    while (unsent.length > 0) {
      const batch = unsent.splice(0, MOST_ANSWERS);
      const answers = batch.map(({ request }) => object([["request", JSON.stringify(request)], ...fields]));
      try {
        const reply = await post(path`v1/runs/${run}/requests`, object([["answers", `[${answers}]`]]));
        for (const { detail } of (await reply.json()).refused) failures.push(detail);
      } catch (error) {
        failures.push(...batch.map(() => (error instanceof Error ? error.message : String(error))));
      }
    }
  }
  document.body.classList.remove("busy");
  if (failures.length > 0) {
    const count = targets.length > 1 ? `${failures.length} of ${targets.length} answers were not recorded. ` : "";
    throw new Error(count + failures[0]);
  }
}
