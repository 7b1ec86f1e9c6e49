// The dashboard's three live charts, drawn by uPlot from the samples of GET /v1/activity.
// Above each chart stand the figures of the newest sample, or of the one under the pointer.

import { byId, html, show } from "./dom.js";
import { clock, compact, count, duration } from "./format.js";
import uPlot from "./vendor/uPlot.esm.js";

// `id` is the chart's card in index.html. The vertical axis reaches at least `lowestTop`, so that noise looks small.
const CHARTS = [
  {
    id: "throughput",
    lines: [{ label: "events a second", value: (sample) => sample.events_per_second }],
    formatReading: compact,
    formatAxis: compact,
    lowestTop: 10,
  },
  {
    id: "lag",
    lines: [{ label: "records waiting", value: (sample) => sample.lag }],
    formatReading: count,
    formatAxis: compact,
    lowestTop: 10,
  },
  {
    id: "delay",
    lines: [
      { label: "median", value: (sample) => sample.delay.median },
      { label: "99th percentile", value: (sample) => sample.delay.p99 },
    ],
    formatReading: duration,
    formatAxis: duration,
    lowestTop: 0.01,
    // A moment with no events has no delay, so the heading keeps the last one that was measured.
    keepsLastReading: true,
  },
];

const MINUTE = 60;
// Two samples that are this many sampling intervals apart have a missed one between them, and the line breaks there.
const GAP_INTERVALS = 1.75;
// In pixels. The margin of `.time-axis` in charts.css equals the width of the vertical axis.
const AXIS_WIDTH = 50;
const PADDING = [8, 3, 8, 0];

/** Build the charts, empty. Returns the function that shows a reply of GET /v1/activity in them. */
export function startCharts() {
  const charts = CHARTS.map((definition) => new Chart(definition));
  return (activity) => {
    const timeline = timelineOf(activity);
    for (const chart of charts) chart.update(timeline);
  };
}

/** The time range to show, in whole minutes, and its points in order. A point with no sample breaks the lines. */
function timelineOf({ samples, every, span }) {
  const end = samples.at(-1)?.at ?? 0;
  const covered = end - (samples[0]?.at ?? 0);
  const seconds = Math.max(MINUTE, Math.min(Math.ceil(covered / MINUTE) * MINUTE, span));
  const start = end - seconds;
  const points = [];
  for (const sample of samples.filter(({ at }) => at >= start)) {
    const previous = points.at(-1);
    if (previous && sample.at - previous.at >= GAP_INTERVALS * every) {
      points.push({ at: (previous.at + sample.at) / 2, sample: null });
    }
    points.push({ at: sample.at, sample });
  }
  return { start, end, minutes: seconds / MINUTE, points };
}

/** One card: its heading's figures, its plot, and the two times under the plot. */
class Chart {
  #definition;
  #timeline = timelineOf({ samples: [], every: 0, span: 0 });
  #readings;
  #timeAxis = html("div.time-axis");
  #plot;

  constructor(definition) {
    this.#definition = definition;
    this.#readings = definition.lines.map(({ label }, n) => html(`p.series-${n}`, html("strong"), html("span", label)));
    const holder = html("div.plot", { ariaHidden: true });
    byId(definition.id).append(html("div.readings", this.#readings), holder, this.#timeAxis);

    const size = () => ({ width: holder.clientWidth, height: holder.clientHeight });
    this.#plot = new uPlot({ ...size(), ...this.#plotOptions() }, this.#columns(), holder);
    new ResizeObserver(() => this.#plot.setSize(size())).observe(holder);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#plot.redraw());
    this.#showFigures();
  }

  update(timeline) {
    this.#timeline = timeline;
    this.#plot.setData(this.#columns());
    this.#showFigures();
  }

  /** uPlot's data: the times, then each line's values. The lines are reversed, so that the first is drawn on top. */
  #columns() {
    const { points } = this.#timeline;
    const values = this.#definition.lines.map((line) => points.map(({ sample }) => sample && line.value(sample)));
    return [points.map(({ at }) => at), ...values.toReversed()];
  }

  /** A canvas cannot use CSS colours, so each colour is a function that reads it from an element at every drawing. */
  #plotOptions() {
    const { formatAxis, lowestTop } = this.#definition;
    const lines = this.#readings.map((reading, n) => lineOptions(reading, { filled: n === 0 }));
    const verticalAxis = {
      size: AXIS_WIDTH,
      font: `11px ${getComputedStyle(this.#timeAxis).fontFamily}`,
      stroke: () => getComputedStyle(this.#timeAxis).color,
      grid: { width: 1, stroke: () => getComputedStyle(this.#timeAxis).borderTopColor },
      ticks: { show: false },
      splits: (plot, axis, bottom, top) => [0, top / 2, top],
      values: (plot, splits) => splits.map((value) => (value === 0 ? "0" : formatAxis(value))),
    };
    return {
      padding: PADDING,
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { x: false, y: false } },
      scales: {
        x: { time: false, range: () => [this.#timeline.start, this.#timeline.end] },
        y: { range: (plot, lowest, highest) => [0, roundUp(Math.max(lowestTop, highest ?? 0))] },
      },
      axes: [{ show: false }, verticalAxis],
      series: [{}, ...lines.toReversed()],
      hooks: { setCursor: [() => this.#showFigures()] },
    };
  }

  #showFigures() {
    const { lines, formatReading } = this.#definition;
    const { points, minutes } = this.#timeline;
    const pointedAt = points[this.#plot.cursor.idx];
    const sample = pointedAt ? pointedAt.sample : this.#newestSample();
    lines.forEach((line, n) => {
      const value = sample ? line.value(sample) : null;
      this.#readings[n].querySelector("strong").textContent = value === null ? "–" : formatReading(value);
    });
    show(this.#timeAxis, html("span", `${minutes} min ago`), html("span", pointedAt ? clock(pointedAt.at) : "now"));
  }

  #newestSample() {
    const { lines, keepsLastReading } = this.#definition;
    const samples = this.#timeline.points.map(({ sample }) => sample);
    if (!keepsLastReading) return samples.at(-1);
    return samples.findLast((sample) => sample && lines[0].value(sample) !== null);
  }
}

/** uPlot's options for a line that has the colour of the element `reading`. */
function lineOptions(reading, { filled }) {
  const colour = () => getComputedStyle(reading).color;
  return {
    width: 1.75,
    stroke: colour,
    fill: filled ? () => `color-mix(in srgb, ${colour()} 12%, transparent)` : undefined,
    points: { show: false, filter: isolatedPoints, size: 5, width: 0, fill: colour },
  };
}

/** The positions of the values that have no neighbour. No line passes through them, so they are drawn as dots. */
function isolatedPoints(plot, series) {
  const values = plot.data[series];
  const isPresent = (n) => typeof values[n] === "number";
  return [...values.keys()].filter((n) => isPresent(n) && !isPresent(n - 1) && !isPresent(n + 1));
}

/** The next round number whose half is round too, for the top of an axis that is labelled at its middle. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 3, 4, 6, 8, 10].find((step) => step * power >= value) * power;
}
