// What the other scripts share: finding elements, fetching pages, and telling the user.

/**
 * @template {Element} T
 * @param {ParentNode} root
 * @param {string} selector
 * @param {new () => T} type
 * @returns {T[]}
 */
export function all(root, selector, type) {
  return [...root.querySelectorAll(selector)].flatMap((element) => (element instanceof type ? [element] : []));
}

/**
 * Returns an element that the templates promise.
 * @template {Element} T
 * @param {ParentNode} root
 * @param {string} selector
 * @param {new () => T} type
 * @returns {T}
 */
export function one(root, selector, type) {
  const element = root.querySelector(selector);
  if (!(element instanceof type)) throw new Error(`The page lacks ${selector}.`);
  return element;
}

/**
 * Handles clicks on elements that may not exist yet. It leaves those that ask for a new tab to the browser.
 * @param {string} selector
 * @param {(element: HTMLElement, event: MouseEvent) => void} handle
 */
export function onClick(selector, handle) {
  document.addEventListener("click", (event) => {
    const element = event.target instanceof Element ? event.target.closest(selector) : null;
    if (element instanceof HTMLElement && !event.ctrlKey && !event.metaKey && !event.shiftKey) handle(element, event);
  });
}

/**
 * Fetches from the console. The error is a sentence for the user.
 * @param {string | URL} address
 * @param {RequestInit} [options]
 */
export async function request(address, options) {
  try {
    // The origin leaves out a name and password in the page's address, which fetch refuses.
    return await fetch(new URL(address, location.origin), options);
  } catch {
    throw new Error("The console does not answer.");
  }
}

/**
 * Fetches one of the console's pages, which may be its error page.
 * @param {string | URL} address
 * @param {AbortSignal} [signal]
 */
export async function fetchPage(address, signal) {
  const response = await request(address, { signal });
  const text = await response.text();
  if (!response.headers.get("Content-Type")?.startsWith("text/html")) throw new Error(text);
  const page = new DOMParser().parseFromString(text, "text/html");
  if (!page.getElementById("frame")) throw new Error("The console does not answer.");
  localizeTimes(page);
  return page;
}

/**
 * Returns a part of a page, or throws what the error page says.
 * @param {string | URL} address
 * @param {string} id
 * @param {AbortSignal} [signal]
 */
export async function fetchPart(address, id, signal) {
  const page = await fetchPage(address, signal);
  const part = page.getElementById(id);
  if (!part) throw new Error(page.querySelector(".failure p")?.textContent ?? "The page has changed; reload it.");
  return part;
}

/** @param {unknown} error */
export const reason = (error) => (error instanceof Error ? error.message : String(error));

/**
 * Writes a time in the browser's zone, as in 2026-01-31T09:30:00.000.
 * @param {Date} time
 */
export function localTime(time) {
  return new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().slice(0, -1);
}

/** @param {ParentNode} root */
export function localizeTimes(root) {
  for (const element of all(root, "time", HTMLTimeElement)) {
    const time = new Date(element.dateTime);
    if (Number.isNaN(time.getTime())) continue;
    element.textContent = localTime(time).replace("T", " ").slice(0, "exact" in element.dataset ? undefined : -4);
    element.title = element.dateTime;
  }
}

/** @param {number} ms */
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

let toastTimer = 0;

/** @param {string} text */
export function toast(text) {
  const element = one(document, "#toast", HTMLElement);
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), 6000);
}
