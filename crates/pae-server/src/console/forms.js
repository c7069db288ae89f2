// Fields, forms and the one dialog.

import { element, find, showError } from "./dom.js";

/**
 * A labelled box for text, or for JSON.
 * @param {string} label
 * @param {{hint?: string, value?: string, rows?: number, required?: boolean, isJson?: boolean}} [options]
 */
export function field(label, { hint = "", value = "", rows = 1, required = false, isJson = false } = {}) {
  const input = element("textarea", { defaultValue: value, rows, required, spellcheck: !isJson });
  input.toggleAttribute("data-json", isJson);
  return { input, label: element("label", {}, label, " ", element("span", { className: "aside" }, hint), input) };
}

/**
 * What a field holds, as JSON.
 * @param {HTMLTextAreaElement} input
 */
export function jsonOf(input) {
  if (!input.hasAttribute("data-json")) return JSON.stringify(input.value);
  try {
    JSON.parse(input.value);
    return input.value;
  } catch (error) {
    input.focus();
    const name = input.closest("label")?.firstChild?.textContent?.trim();
    if (input.inputMode === "decimal") throw new Error(`${name} must be a number, such as 12 or 3.5.`);
    throw new Error(`${name} is not valid JSON: ${error instanceof Error ? error.message : error}`);
  }
}

/**
 * Has `form` do `action`, one time at once. An error is shown in the form, which keeps what was typed.
 * @param {HTMLFormElement} form
 * @param {() => Promise<void>} action
 */
export function onSubmit(form, action) {
  const [button, notice] = [find(form, "[type=submit]", HTMLButtonElement), find(form, ".notice", HTMLElement)];
  showError(undefined, notice);
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (button.disabled) return;
    button.disabled = true;
    await action().catch((error) => showError(error, notice));
    button.disabled = false;
  };
  form.oninput = () => showError(undefined, notice);
  form.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  };
}

/**
 * Opens the dialog. It closes once `action` has succeeded.
 * @param {{title: string, confirm: string, content: Node[], action: () => Promise<unknown>}} question
 */
export function ask({ title, confirm, content, action }) {
  const dialog = find(document, "dialog", HTMLDialogElement);
  find(dialog, "h2", HTMLElement).textContent = title;
  find(dialog, "[type=submit]", HTMLElement).textContent = confirm;
  find(dialog, ".fields", HTMLElement).replaceChildren(...content);
  find(dialog, "[data-close]", HTMLElement).onclick = () => dialog.close();
  onSubmit(find(dialog, "form", HTMLFormElement), async () => {
    await action();
    dialog.close();
  });
  dialog.showModal();
}
