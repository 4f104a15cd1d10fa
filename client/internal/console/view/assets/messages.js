// The list of messages. The server does a bounded piece of work for each request, so a search is a series of
// requests that Stop ends, and the tail asks again and again for what is new.
import { fetchPart, one, onClick, pause, reason, toast } from "./page.js";

const maxRows = 1000;
const tailPauseMs = 500;

/** @type {(n: number, noun: string, plural?: string) => string} */
const count = (n, noun, plural = `${noun}s`) => `${n.toLocaleString("en")} ${n === 1 ? noun : plural}`;

class MessageList {
  /** @param {HTMLElement} root its data attributes hold the cursors */
  constructor(root) {
    this.root = root;
    this.rows = one(root, "tbody", HTMLTableSectionElement);
    this.status = one(root, "#progress", HTMLElement);
    this.bar = one(root, "progress", HTMLProgressElement);
    this.stop = one(root, "#stop", HTMLButtonElement);
    this.scanned = Number(root.dataset.scanned);
    this.remaining = Number(root.dataset.remaining);
    this.found = this.rows.childElementCount;
    this.limit = Number(root.dataset.limit);
    this.searching = new AbortController();
    /** @type {AbortController | null} */
    this.tailing = null;
  }

  /**
   * @param {"cursor" | "since"} field
   * @param {string} cursor
   * @param {AbortSignal} signal
   */
  async fetch(field, cursor, signal) {
    const query = new URLSearchParams(location.search);
    query.set(field, cursor);
    if (field === "since") query.set("limit", "200");
    const part = await fetchPart(`${location.pathname}?${query}`, "messages", signal);
    one(this.root, "#unreadable", HTMLElement).replaceWith(one(part, "#unreadable", HTMLElement));
    return { data: part.dataset, rows: [...one(part, "tbody", HTMLElement).children] };
  }

  /** @param {string} [note] */
  report(note = "") {
    const total = this.scanned + this.remaining;
    const filtered = this.root.dataset.filtered === "true";
    const searched = this.remaining ? `${this.scanned.toLocaleString("en")} of ` : "";
    const progress = filtered
      ? `${count(this.found, "match", "matches")} in ${searched}${count(total, "message")}.`
      : `${this.remaining ? `${this.found.toLocaleString("en")} of about ` : ""}${
          count(this.found + this.remaining, "message")}.`;
    this.status.textContent = `${progress} ${note}`;
    this.bar.value = total ? this.scanned / total : 0;
  }

  /** @param {boolean} busy */
  showBusy(busy) {
    this.root.ariaBusy = String(busy);
    this.stop.hidden = this.bar.hidden = !busy;
    one(this.root, ".pager", HTMLElement).hidden = !this.root.dataset.next;
  }

  /** @param {number} wanted how many messages should have been found */
  async search(wanted) {
    if (this.root.ariaBusy === "true") return;
    const { signal } = (this.searching = new AbortController());
    const state = this.root.dataset;
    let note = "";
    try {
      while (state.next && this.found < wanted) {
        this.showBusy(true);
        this.report("Searching…");
        const { data, rows } = await this.fetch("cursor", state.next, signal);
        this.rows.append(...rows);
        this.found += rows.length;
        this.scanned += Number(data.scanned);
        this.remaining = Number(data.remaining);
        state.next = data.next;
        while (this.rows.childElementCount > maxRows) this.rows.firstElementChild?.remove();
      }
    } catch (error) {
      note = signal.aborted ? "Stopped." : reason(error);
    }
    this.showBusy(false);
    this.report(note);
  }

  /** @param {HTMLElement} button */
  async toggleTail(button) {
    const state = this.root.dataset;
    this.tailing?.abort();
    this.tailing = this.tailing ? null : new AbortController();
    button.ariaPressed = String(Boolean(this.tailing));
    const signal = this.tailing?.signal;
    if (!signal) return this.report();
    let skipped = 0;
    for (; !signal.aborted; await pause(tailPauseMs)) {
      try {
        const { data, rows } = await this.fetch("since", state.tail ?? "", signal);
        this.rows.prepend(...rows);
        this.found += rows.length;
        this.scanned += Number(data.scanned);
        skipped += Number(data.remaining);
        state.tail = data.tail;
        while (this.rows.childElementCount > maxRows) {
          this.rows.lastElementChild?.remove();
          state.next = ""; // The older messages would no longer follow on from these.
          this.showBusy(false);
        }
        this.report(skipped ? `Live; ${count(skipped, "message")} came too fast and were skipped.` : "Live.");
      } catch (error) {
        if (!signal.aborted) this.report(`${reason(error)} Trying again.`);
      }
    }
  }
}

/**
 * Opens or closes a message below its row.
 * @param {HTMLElement} row
 * @param {MouseEvent} event
 */
async function toggleDetail(row, event) {
  const link = one(row, "[data-expand]", HTMLAnchorElement);
  const clicked = event.target instanceof Element ? event.target.closest("a") : null;
  if (clicked ? clicked !== link : getSelection()?.toString()) return;
  event.preventDefault();
  const open = link.ariaExpanded !== "true";
  link.ariaExpanded = String(open);
  if (!open) return row.nextElementSibling?.remove();
  const detail = document.createElement("tr");
  const cell = detail.insertCell();
  detail.className = "detail";
  cell.colSpan = row.childElementCount;
  row.after(detail);
  try {
    cell.append(await fetchPart(link.pathname, "message"));
    cell.firstElementChild?.removeAttribute("id");
  } catch (error) {
    cell.append(Object.assign(document.createElement("p"), { className: "quiet", textContent: reason(error) }));
  }
}

/**
 * @param {HTMLElement} link
 * @param {MouseEvent} event
 */
async function switchFormat(link, event) {
  event.preventDefault();
  try {
    const message = await fetchPart(link.getAttribute("href") ?? "", "message");
    message.removeAttribute("id");
    link.closest(".message")?.replaceWith(message);
    one(message, "[aria-current]", HTMLElement).focus();
  } catch (error) {
    toast(reason(error));
  }
}

export function startMessages() {
  const root = document.getElementById("messages");
  if (!root) return;
  const list = new MessageList(root);
  onClick("#stop", () => list.searching.abort());
  onClick("#tail", (button) => void list.toggleTail(button));
  onClick("#more", (_, event) => {
    event.preventDefault();
    void list.search(list.found + list.limit);
  });
  onClick(".messages > tbody > tr:not(.detail)", toggleDetail);
  onClick("[data-format]", switchFormat);
  void list.search(list.limit);
}
