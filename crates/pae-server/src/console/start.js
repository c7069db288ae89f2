// Starting a run: from a goal, a saved plan with its inputs, or a plan that is pasted in.

import { get, object, path, post } from "./api.js";
import { element, find, mount } from "./dom.js";
import { field, jsonOf, onSubmit } from "./forms.js";

/** @typedef {[name: string, json: string][]} Fields */
/** @typedef {{name: string, about: string, labels: Node[], job: () => Fields}} Source */
/** @typedef {{type?: string | string[], default?: unknown}} InputSchema */
/** @typedef {{properties?: Record<string, InputSchema>, required?: string[]}} InputsSchema */
/** @typedef {{name: string, goal?: string, input_schema: InputsSchema}} SavedPlan */

/**
 * @param {import("./main.js").User} user
 * @param {AbortSignal} signal
 */
export async function showStart(user, signal) {
  /** @type {{plans: SavedPlan[]}} */
  const { plans } = await get("v1/plans", signal);
  const form = find(mount("new", "New run"), "form", HTMLFormElement);
  const sources = [...(user.has_model ? [goal()] : []), ...plans.map(savedPlan), pastedPlan()];
  const choice = find(form, "select", HTMLSelectElement);
  choice.append(...sources.map((source) => element("option", {}, source.name)));
  if (!user.has_model) choice.append(element("option", { disabled: true }, "A goal (this server has no model)"));
  const show = () => {
    find(form, "[data-about]", HTMLElement).textContent = sources[choice.selectedIndex].about;
    find(form, "[data-inputs]", HTMLElement).replaceChildren(...sources[choice.selectedIndex].labels);
  };
  choice.onchange = show;
  show();
  form.querySelector("textarea")?.focus();
  const review = find(form, "[name=review]", HTMLInputElement);
  onSubmit(form, async () => start([...sources[choice.selectedIndex].job(), ["review", String(review.checked)]]));
}

/**
 * Starts a run, and goes to its page.
 * @param {Fields} job
 */
export async function start(job) {
  const report = await (await post("v1/runs", object(job))).json();
  location.hash = path`#/runs/${report.run_id}`;
}

/** @returns {Source} */
function goal() {
  const { label, input } = field("Goal", { rows: 4, required: true });
  return { name: "A goal", about: "", labels: [label], job: () => [["goal", jsonOf(input)]] };
}

/** @returns {Source} */
function pastedPlan() {
  const { label, input } = field("Plan", { hint: "JSON", rows: 14, required: true, isJson: true });
  return { name: "A plan as JSON", about: "", labels: [label], job: () => [["plan", jsonOf(input)]] };
}

/**
 * @param {SavedPlan} plan
 * @returns {Source}
 */
function savedPlan({ name, goal, input_schema: schema }) {
  const inputs = Object.entries(schema.properties ?? {}).map(([name, { type, default: usual }]) => {
    const isJson = type !== "string";
    const value = usual === undefined ? "" : isJson ? JSON.stringify(usual) : String(usual);
    const hint = !isJson ? "" : typeof type === "string" ? type : 'JSON, such as 5 or "text"';
    const { label, input } = field(name, { hint, value, isJson, required: schema.required?.includes(name) });
    if (type === "number") input.inputMode = "decimal";
    return { name, label, input };
  });
  /** @returns {Fields} */
  const job = () => {
    const changed = inputs.filter(({ input }) => input.value !== input.defaultValue);
    return [
      ["plan", JSON.stringify(name)],
      ["inputs", object(changed.map(({ name, input }) => [name, jsonOf(input)]))],
    ];
  };
  return { name: `Saved plan: ${name}`, about: goal ?? "", labels: inputs.map(({ label }) => label), job };
}
