// Draws the charts that pages describe in data-chart, with uPlot.
import { all } from "./page.js";

/**
 * @typedef {object} Chart
 * @property {string} title
 * @property {"bytes" | "messages" | "rate"} unit
 * @property {number[]} timesMs
 * @property {{name: string, values: (number | null)[]}[]} lines
 */

const height = 150;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 2 });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

/** @type {Map<HTMLElement, {plot: uPlot, shape: string}>} */
const drawn = new Map();

const resizing = new ResizeObserver(() => {
  for (const [element, { plot }] of drawn) plot.setSize({ width: element.clientWidth, height });
});

/** @param {number} bytes */
function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 5);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

/**
 * Resolves a colour of the style sheet for a canvas, which knows no variables.
 * @param {HTMLElement} element
 * @param {string} variable
 */
function colour(element, variable) {
  element.style.color = `var(--${variable})`;
  const resolved = getComputedStyle(element).color;
  element.style.color = "";
  return resolved;
}

/**
 * @param {HTMLElement} element
 * @param {Chart} chart
 * @returns {uPlot.Options}
 */
function options(element, { unit, lines }) {
  const font = `11px ${getComputedStyle(element).fontFamily}`;
  const axis = { stroke: colour(element, "muted"), font, ticks: { show: false } };
  /** @param {number} n */
  const exact = (n) => (unit === "bytes" ? size(n) : (n < 10 ? compact : whole).format(n));
  /** @type {(ms: number, stepMs: number) => string} */
  const clock = (ms, stepMs) => new Date(ms).toTimeString().slice(0, stepMs < 60_000 ? 8 : 5);
  const powers = Array.from({ length: 60 }, (_, i) => 2 ** i);
  return {
    width: element.clientWidth,
    height,
    ms: 1,
    padding: [12, 24, 0, 0],
    cursor: { y: false, drag: { x: false }, sync: { key: "page" } },
    legend: { markers: { width: 0, fill: (_, i) => colour(element, `line-${(i - 1) % 6}`) } },
    scales: { y: { range: (_, _least, most) => [0, Math.max((most ?? 0) * 1.1, 4)] } },
    axes: [
      {
        ...axis, size: 24, space: 76, grid: { show: false },
        incrs: [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 86_400].map((s) => s * 1000),
        values: (_, ticks, _axis, _space, stepMs) => ticks.map((ms) => clock(ms, stepMs)),
      },
      {
        ...axis, size: unit === "bytes" ? 58 : 44, space: 28, grid: { stroke: colour(element, "line"), width: 1 },
        ...(unit === "bytes" && { incrs: powers }),
        values: (_, ticks) => ticks.map((n) => (unit === "bytes" ? size(n) : compact.format(n))),
      },
    ],
    series: [
      {},
      ...lines.map(({ name }, i) => {
        const stroke = colour(element, `line-${i % 6}`);
        /** @type {uPlot.Series.Value} Without a cursor, the legend has the latest value. */
        const value = (plot, at, series, index) => {
          const shown = index === null ? plot.data[series]?.at(-1) : at;
          return typeof shown === "number" ? exact(shown) : "–";
        };
        const fill = lines.length === 1 ? stroke.replace(")", ", 0.1)") : undefined;
        return { label: name, stroke, fill, value, width: 1.5, points: { show: false } };
      }),
    ],
  };
}

/** @param {boolean} [afresh] after a change of colours */
export function drawCharts(afresh = false) {
  /** @param {HTMLElement} element */
  const erase = (element) => {
    drawn.get(element)?.plot.destroy();
    drawn.delete(element);
    resizing.unobserve(element);
  };
  for (const element of drawn.keys()) {
    if (afresh || !element.isConnected) erase(element);
  }
  for (const element of all(document, ".chart", HTMLElement)) {
    /** @type {Chart} */
    const chart = JSON.parse(element.dataset.chart ?? "");
    const shape = JSON.stringify([chart.unit, chart.lines.map(({ name }) => name)]);
    /** @type {uPlot.AlignedData} */
    const data = [chart.timesMs, ...chart.lines.map(({ values }) => values)];
    if (drawn.get(element)?.shape !== shape) erase(element);
    if (!drawn.has(element) && chart.timesMs.length > 1) {
      drawn.set(element, { plot: new uPlot(options(element, chart), data, element), shape });
      resizing.observe(element);
    }
    const plot = drawn.get(element)?.plot;
    plot?.setData(data);
    plot?.setLegend({ idx: plot.cursor.idx ?? undefined });
  }
}
