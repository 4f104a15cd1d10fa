// Dialogs, and the forms that make changes. A failure stays in its dialog, beside what the user typed.
import { all, localTime, one, onClick, reason, request, toast } from "./page.js";

/** @param {HTMLElement} button its data-fill has values for the fields, and its data-name what must be confirmed */
function openDialog(button) {
  const dialog = one(document, `dialog#${button.dataset.open}`, HTMLDialogElement);
  const form = one(dialog, "form", HTMLFormElement);
  /** @type {Record<string, string | number | null>} */
  const values = JSON.parse(button.dataset.fill ?? "{}");
  if (button.dataset.fill || form.dataset.filled || form.querySelector("[data-confirm]")) form.reset();
  for (const name of form.dataset.filled?.split(" ") ?? []) fill(form, name, null); // A reset spares hidden fields.
  for (const [name, value] of Object.entries(values)) fill(form, name, value);
  form.dataset.filled = Object.keys(values).join(" ");
  if (button.dataset.name) one(form, "[data-confirm]", HTMLElement).textContent = button.dataset.name;
  form.querySelector(".mistake")?.replaceChildren();
  dialog.showModal();
}

/**
 * @param {HTMLFormElement} form
 * @param {string} name
 * @param {string | number | null} value null for none
 */
function fill(form, name, value) {
  const field = form.elements.namedItem(name);
  if (field instanceof HTMLInputElement || (field instanceof HTMLSelectElement && value !== null)) {
    field.value = String(value ?? "");
  }
  for (const element of all(form, `[data-show="${name}"]`, HTMLElement)) element.textContent = String(value ?? "");
}

/** @param {HTMLFormElement} form */
async function post(form) {
  const button = one(form, "button:not([type])", HTMLButtonElement);
  const body = new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]));
  button.disabled = true;
  try {
    const response = await request(form.getAttribute("action") ?? "", { method: "POST", body });
    /** @type {{message: string, location: string, error?: string}} */
    const answer = await response.json().catch(() => ({ error: `The answer was ${response.status}.` }));
    if (answer.error) throw new Error(answer.error);
    sessionStorage.setItem("outcome", answer.message);
    location.assign(answer.location);
  } catch (error) {
    one(form, ".mistake", HTMLElement).textContent = reason(error);
    button.disabled = false;
  }
}

/**
 * Shows only the fields that the form's choice needs, and keeps its address short and in UTC.
 * @param {HTMLFormElement} form
 */
function startQuery(form) {
  const times = all(form, "[data-instant]", HTMLInputElement);
  for (const input of times) {
    const time = new Date(input.dataset.instant || Date.now() - 3_600_000);
    if (!Number.isNaN(time.getTime())) input.value = localTime(time).slice(0, -4);
  }
  const showNeeded = () => {
    for (const label of all(form, "[data-when]", HTMLElement)) {
      const [name, value] = (label.dataset.when ?? "").split("=");
      const unneeded = one(form, `[name="${name}"]`, HTMLSelectElement).value !== value;
      label.hidden = one(label, "input", HTMLInputElement).disabled = unneeded;
    }
  };
  showNeeded();
  form.addEventListener("change", showNeeded);
  form.addEventListener("formdata", ({ formData }) => {
    for (const [name, value] of [...formData]) {
      if (!value) formData.delete(name);
      else if (times.some((input) => input.name === name)) formData.set(name, new Date(String(value)).toISOString());
    }
  });
}

export function startForms() {
  onClick("[data-open]", openDialog);
  onClick("[data-close]", (button) => button.closest("dialog")?.close());
  document.addEventListener("submit", (event) => {
    if (event.target instanceof HTMLFormElement && event.target.method === "post") {
      event.preventDefault();
      void post(event.target);
    }
  });
  all(document, "#query", HTMLFormElement).forEach(startQuery);
  const outcome = sessionStorage.getItem("outcome");
  sessionStorage.removeItem("outcome");
  if (outcome) toast(outcome);
}
