// Building and updating the page. Text goes in as text; the only HTML is what the server's templates made.

/** @type {{createHTML(html: string): string} | undefined} */
// @ts-expect-error: TypeScript's DOM types lack Trusted Types, and so do some browsers.
const policy = window.trustedTypes?.createPolicy("fragment", { createHTML: String });

/**
 * The element that `selector` finds in `root`, which must be a `type`.
 * @template {Element} T
 * @param {ParentNode} root
 * @param {string} selector
 * @param {new () => T} type
 */
export function find(root, selector, type) {
  const found = root.querySelector(selector);
  if (found instanceof type) return found;
  throw new Error(`The page has no ${selector}.`);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean>} properties
 * @param {(Node | string)[]} children
 */
export function element(tag, properties, ...children) {
  const made = document.createElement(tag);
  Object.assign(made, properties);
  made.append(...children);
  return made;
}

/**
 * Shows one of the page's templates in place of the view before.
 * @param {string} name
 * @param {string} title
 */
export function mount(name, title) {
  const view = element("div", {}, find(document, `template#${name}`, HTMLTemplateElement).content.cloneNode(true));
  const holder = find(document, "#view", HTMLElement);
  holder.replaceChildren(view);
  holder.focus({ preventScroll: true });
  document.title = `${title} · pae`;
  return view;
}

/**
 * An element that holds a fragment from the server.
 * @param {string} html
 */
export function parse(html) {
  const holder = document.createElement("div");
  holder.innerHTML = policy?.createHTML(html) ?? html;
  // The content security policy forbids style attributes, but lets a script set styles.
  for (const styled of holder.querySelectorAll("[data-style]")) {
    if (styled instanceof HTMLElement || styled instanceof SVGElement)
      styled.style.cssText = styled.dataset.style ?? "";
  }
  return holder;
}

/** @type {WeakMap<Element, string>} */
const shown = new WeakMap();

/**
 * Puts a newer fragment into `holder`, and keeps what is open, checked, scrolled and focused.
 * @param {HTMLElement} holder
 * @param {string} html
 */
export async function update(holder, html) {
  if (shown.get(holder) === html) return;
  // A click is lost if its element is replaced between the press and the release.
  while (holder.matches(":active")) await pause(100);
  shown.set(holder, html);
  const fresh = parse(html);
  const focused = holder.contains(document.activeElement) ? document.activeElement?.id : undefined;
  const kept = [...holder.querySelectorAll("[open] > summary[id], input:checked, .scroll")].map((old) => {
    const { id, scrollTop: top, scrollLeft: left } = old;
    return { id, top, left };
  });
  const graphs = [...holder.querySelectorAll(".diagram")].map(({ scrollTop: top, scrollLeft: left }) => ({
    top,
    left,
  }));
  holder.replaceChildren(...fresh.childNodes);
  for (const { id, top, left } of kept) {
    const same = document.getElementById(id);
    if (same instanceof HTMLInputElement) same.checked = true;
    else if (same?.parentElement instanceof HTMLDetailsElement) same.parentElement.open = true;
    else same?.scrollTo({ top, left });
  }
  for (const [index, graph] of holder.querySelectorAll(".diagram").entries()) graph.scrollTo(graphs[index]);
  if (focused)
    (document.getElementById(focused) ?? find(document, "#view", HTMLElement)).focus({ preventScroll: true });
}

/** @param {number} ms */
export function pause(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/**
 * Shows an error in `place`, or hides `place` if there is none.
 * @param {unknown} error
 * @param {HTMLElement} [place] The top of the page by default.
 */
export function showError(error, place = find(document, "#notice", HTMLElement)) {
  if (error instanceof DOMException && error.name === "AbortError") return;
  place.hidden = error === undefined;
  place.textContent = error instanceof Error ? error.message : String(error ?? "");
}
