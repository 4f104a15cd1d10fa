// Keyboard shortcuts. Everything also works with Tab and Enter alone.
import { all, one } from "./page.js";

/** @param {number} step */
function moveFocus(step) {
  const rows = all(document, "main .scroll > table > tbody > tr:not(.detail):has(a[href], button)", HTMLElement);
  const current = rows.findIndex((row) => row.contains(document.activeElement));
  const row = rows[current < 0 ? 0 : current + step];
  if (row) one(row, "a[href], button", HTMLElement).focus();
}

export function startKeys() {
  let previous = "";
  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    const going = previous === "g";
    previous = "";
    if (event.ctrlKey || event.metaKey || event.altKey || !(target instanceof HTMLElement)) return;
    if (target.closest("dialog[open]")) return;
    if (target.matches("input, textarea, select")) {
      if (target.closest("[data-search]") && key === "ArrowDown") {
        event.preventDefault();
        moveFocus(1);
      }
      return;
    }
    previous = key;
    const section = going && all(document, "[data-key]", HTMLElement).find((link) => link.dataset.key === key);
    if (section) section.click();
    else if (key === "/") all(document, "[type=search]", HTMLElement)[0]?.focus();
    else if (key === "j" || key === "k") moveFocus(key === "j" ? 1 : -1);
    else if (key === "?") one(document, "#keys", HTMLDialogElement).showModal();
    else return;
    event.preventDefault();
  });
}
