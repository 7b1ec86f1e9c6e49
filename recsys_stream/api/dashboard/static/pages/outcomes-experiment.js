// The report on an A/B test: one row for each variant, from GET /v1/experiments.

import { call } from "../api.js";
import { badge, card, code, html, note, show, svg } from "../dom.js";
import { count, money, percent, percentagePoints, signed } from "../format.js";
import { failure, poll } from "../loading.js";
import { table, withInterval } from "../parts/table.js";

// The report reads every user's counts.
const POLL_SECONDS = 10;
const VERDICT_TONES = { better: "good", worse: "critical" };
const RATE = { format: percent, difference: "Difference, points", formatDifference: percentagePoints };
const AMOUNT = { format: money, difference: "Difference", formatDifference: signed };
const MEASURES = {
  take_up: {
    ...RATE,
    label: "Take-up",
    counted: "Positive events",
    meaning: "the share of positive events whose item had been offered to the user",
  },
  click_rate: { ...RATE, label: "Click rate", counted: "Shown", meaning: "clicks for each item shown" },
  conversion: {
    ...RATE,
    label: "Conversion",
    counted: "Purchases",
    meaning: "the share of active users who bought, whatever led to it",
  },
  revenue_per_user: {
    ...AMOUNT,
    label: "Revenue per user",
    counted: "Purchases",
    meaning: "all that an active user spent, whatever led to it",
  },
};

/** `measureList` builds the control that chooses the measure, from its choices. */
export function experimentCard(signal, measure, measureList) {
  const body = html("div", note("Loading…"));
  const showReport = (report) => show(body, report.variants.length ? reportTable(report) : howToStart());
  const read = () => call("v1/experiments", { measure });
  poll(signal, POLL_SECONDS, read, showReport, (error) => show(body, failure(error)));
  const choices = Object.entries(MEASURES).map(([name, { label }]) => [name, label]);
  return card("experiment", ["Experiment", html("label.inline", html("span", "Judge by"), measureList(choices))], body);
}

function howToStart() {
  const tables = ["two or more ", code("[variants.NAME]"), " tables."];
  return note("None runs. To start one, give ", code("--settings"), " a file with ", tables);
}

function reportTable({ confidence, variants, measure }) {
  const { label, counted, meaning, format, difference, formatDifference } = MEASURES[measure];
  // All the intervals are drawn to one scale, which the bound furthest from zero sets.
  const furthest = Math.max(...variants.flatMap((row) => [row.difference?.high ?? 0, -(row.difference?.low ?? 0)]));
  const columns = [
    { heading: "Variant", cell: (row) => html("strong", row.variant) },
    { heading: "Verdict", cell: (row) => badge(row.verdict, VERDICT_TONES[row.verdict]) },
    { heading: label, cell: (row) => withInterval(row[measure], format), style: "number" },
    { heading: difference, cell: (row) => withInterval(row.difference, formatDifference), style: "number" },
    { heading: "", cell: (row) => whisker(row, furthest) },
    { heading: "Traffic", cell: (row) => percent(row.share), style: "number" },
    { heading: "Users", cell: (row) => count(row.users), style: "number" },
    { heading: counted, cell: (row) => count(row.events), style: "number" },
  ];
  const caption = `${label} is ${meaning}, since the experiment began. Intervals are ${100 * confidence}%, over users.`;
  return [table(columns, variants), note(caption)];
}

/** A small drawing of the difference from the baseline and its confidence interval, against a line at zero. */
function whisker({ difference, verdict }, furthest) {
  if (!difference || difference.low === null || !furthest) return null;
  // The drawing is 120 wide, with zero in the middle and a margin of 6 at each side.
  const x = (value) => 60 + (54 * value) / furthest;
  return svg(
    "svg",
    { class: `whisker ${VERDICT_TONES[verdict] ?? "plain"}`, viewBox: "0 0 120 20", "aria-hidden": true },
    svg("path", { class: "zero", d: "M60 0V20" }),
    svg("path", { d: `M${x(difference.low)} 10H${x(difference.high)}` }),
    svg("circle", { cx: x(difference.value), cy: 10, r: 4 }),
  );
}
