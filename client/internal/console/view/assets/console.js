// The script of every page.
import { drawCharts } from "./charts.js";
import { startForms } from "./forms.js";
import { startKeys } from "./keys.js";
import { startLive } from "./live.js";
import { startMessages } from "./messages.js";
import { localizeTimes, onClick } from "./page.js";

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

/** A choice that is the system's own is forgotten, so that the console follows the system again. */
function switchTheme() {
  const root = document.documentElement;
  const system = systemIsDark.matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = next === system ? "" : next;
  document.cookie = `klamm-theme=${root.dataset.theme}; path=/; max-age=31536000; samesite=lax`;
  drawCharts(true);
}

localizeTimes(document);
drawCharts();
systemIsDark.addEventListener("change", () => drawCharts(true));
onClick("[data-theme-switch]", switchTheme);
startForms();
startKeys();
startLive();
startMessages();
document.body.dataset.ready = "true";
