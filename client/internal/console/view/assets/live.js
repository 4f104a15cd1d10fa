// Keeps a page up to date by fetching it again and changing only what differs, so that focus and scrolling stay.
import { drawCharts } from "./charts.js";
import { all, fetchPage, one, pause, reason, toast } from "./page.js";

/**
 * @param {Node} node
 * @param {Node} wanted
 */
function morph(node, wanted) {
  if (node instanceof Text && wanted instanceof Text) {
    if (node.data !== wanted.data) node.data = wanted.data;
    return;
  }
  if (!(node instanceof Element && wanted instanceof Element) || node.tagName !== wanted.tagName) {
    node.parentNode?.replaceChild(wanted, node);
    return;
  }
  if (node instanceof HTMLFormElement || node.tagName === "NOSCRIPT") return; // A form holds what the user typed.
  if (node.matches(".chart") !== wanted.matches(".chart")) {
    node.replaceWith(wanted);
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  if (node.matches(".chart")) return;
  const children = [...node.childNodes];
  const wantedChildren = [...wanted.childNodes];
  wantedChildren.forEach((child, i) => (children[i] ? morph(children[i], child) : node.append(child)));
  for (const child of children.slice(wantedChildren.length)) child.remove();
}

let latest = 0;

async function refresh() {
  const turn = ++latest;
  try {
    const page = await fetchPage(location.pathname + location.search);
    if (turn !== latest) return;
    if (document.querySelector(".failure") && !page.querySelector(".failure")) {
      location.reload(); // The page that is back has dialogs and scripts to start.
      return;
    }
    morph(one(document, "#frame", HTMLElement), one(page, "#frame", HTMLElement));
    drawCharts();
  } catch (error) {
    toast(`${reason(error)} This page may be out of date.`);
  }
}

/** @param {HTMLFormElement} form */
function search(form) {
  const address = new URL(location.href);
  const fields = new FormData(form);
  address.searchParams.delete("page");
  for (const { name } of all(form, "input", HTMLInputElement)) {
    const value = fields.get(name);
    if (value) address.searchParams.set(name, String(value));
    else address.searchParams.delete(name);
  }
  history.replaceState(null, "", address.pathname + address.search);
  void refresh();
}

async function keepRefreshing() {
  for (let ms; (ms = Number(one(document, "#frame", HTMLElement).dataset.refreshMs)); ) {
    await pause(ms);
    if (!document.hidden && !getSelection()?.toString()) await refresh();
  }
}

export function startLive() {
  let timer = 0;
  document.addEventListener("input", ({ target }) => {
    const form = target instanceof HTMLInputElement ? target.form : null;
    if (!form?.matches("[data-search]")) return;
    clearTimeout(timer);
    timer = setTimeout(() => search(form), 120);
  });
  void keepRefreshing();
}
