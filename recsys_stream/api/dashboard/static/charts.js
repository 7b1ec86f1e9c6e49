// The live charts. Each heading shows the newest sample, or the one under the pointer.

import { byId, html, show, svg } from "./dom.js";
import { clock, compact, count, span } from "./format.js";

const CHARTS = {
  throughput: { format: compact, least: 10, lines: [["events a second", (sample) => sample.events_per_second]] },
  lag: { format: count, axis: compact, least: 10, lines: [["records waiting", (sample) => sample.lag]] },
  delay: {
    format: span,
    least: 0.01,
    lines: [
      ["median", (sample) => sample.delay.median],
      ["99th percentile", (sample) => sample.delay.p99],
    ],
  },
};
const SHORTEST_SPAN = 60;

let activity = { every: 0, span: 0, samples: [] };
const pointers = {};

export function showActivity(newest) {
  activity = newest;
  for (const id in CHARTS) draw(id);
}

export function startCharts() {
  for (const id in CHARTS) {
    const plot = html("div.plot");
    const point = (share) => {
      pointers[id] = share;
      draw(id);
    };
    plot.onpointermove = (event) => point((event.clientX - plot.getBoundingClientRect().left) / plot.clientWidth);
    plot.onpointerleave = () => point(undefined);
    byId(id).append(html("div.readings"), html("div.frame", html("div.y-axis"), plot, html("div.x-axis")));
    draw(id);
  }
}

function draw(id) {
  const { format, axis = format, least, lines } = CHARTS[id];
  const { samples } = activity;
  const end = samples.at(-1)?.at ?? 0;
  const width = Math.max(Math.min(Math.ceil((end - (samples[0]?.at ?? 0)) / 60) * 60, activity.span), SHORTEST_SPAN);
  const top = roundUp(Math.max(least, ...samples.flatMap((sample) => lines.map(([, value]) => value(sample) ?? 0))));
  const x = (sample) => 100 - (100 * (end - sample.at)) / width;
  const visible = samples.filter((sample) => x(sample) >= 0);
  const pointed = pointers[id] === undefined ? undefined : visible.find((sample) => x(sample) >= 100 * pointers[id]);
  const part = (name) => byId(id).querySelector(name);

  // A quiet moment has no delay, so the last one that was measured stands.
  const shown = pointed ?? samples.findLast((sample) => id !== "delay" || sample.delay.median !== null);
  show(
    part(".readings"),
    lines.map(([name, value], n) => reading(name, shown ? value(shown) : null, format, n)),
  );
  show(
    part(".y-axis"),
    [axis(top), axis(top / 2), "0"].map((text) => html("span", text)),
  );
  show(part(".x-axis"), html("span", `${width / 60} min ago`), html("span", pointed ? clock(pointed.at) : "now"));
  const drawing = svg(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true },
    svg("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }),
    lines
      .map(([, value], n) => line(stretches(visible, value), x, (sample) => 100 - (100 * value(sample)) / top, n))
      .reverse(),
    pointed && svg("path", { class: "pointer", d: `M${x(pointed)} 0V100` }),
  );
  show(part(".plot"), drawing);
}

const reading = (name, value, format, n) =>
  html(`p.series-${n}`, html("strong", value === null ? "–" : format(value)), html("span", name));

/** Runs of samples with no gap in time or in value. */
function stretches(samples, value) {
  const runs = [];
  for (const sample of samples.filter((sample) => value(sample) !== null)) {
    if (sample.at - runs.at(-1)?.at(-1).at < 1.75 * activity.every) runs.at(-1).push(sample);
    else runs.push([sample]);
  }
  return runs;
}

function line(runs, x, y, n) {
  const through = (run) => run.map((sample) => `${x(sample).toFixed(2)} ${y(sample).toFixed(2)}`).join("L");
  const area = (run) => `M${x(run[0])} 100L${through(run)}V100Z`;
  const paths = (kind, some, path) => svg("path", { class: kind, d: some.map(path).join("") });
  return svg(
    "g",
    { class: `series-${n}` },
    n === 0 && paths("area", runs, area),
    paths(
      "line",
      runs.filter((run) => run.length > 1),
      (run) => `M${through(run)}`,
    ),
    paths(
      "dots",
      runs.filter((run) => run.length === 1),
      (run) => `M${through(run)}h0`,
    ),
  );
}

/** A round number whose half is round too. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 3, 4, 6, 8, 10].find((step) => step * power >= value) * power;
}
