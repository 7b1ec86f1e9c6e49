// The report on an A/B test.

import { badge, byId, html, note, show, svg, table } from "./dom.js";
import { count, percent, points } from "./format.js";

const TONES = { better: "good", worse: "critical" };

export function showExperiment({ confidence, variants }) {
  if (!variants.length) {
    const [option, name] = [html("code", "--settings"), html("code", "[variants.NAME]")];
    return show(
      byId("experiment"),
      note("None runs. To start one, give ", option, " a file with two or more ", name, " tables."),
    );
  }
  const reach = Math.max(...variants.flatMap(({ difference }) => [difference?.high ?? 0, -(difference?.low ?? 0)]));
  const columns = [
    ["Variant", (result) => html("strong", result.variant)],
    ["Verdict", (result) => badge(result.verdict, TONES[result.verdict])],
    ["Take-up", (result) => interval(result.take_up, percent), "number"],
    ["Difference, points", (result) => interval(result.difference, points), "number"],
    ["", (result) => whisker(result, reach)],
    ["Traffic", (result) => percent(result.share), "number"],
    ["Users", (result) => count(result.users), "number"],
    ["Events", (result) => count(result.events), "number"],
  ];
  const meaning = "Take-up is the share of events whose item was in the top 10 of the user's list.";
  show(
    byId("experiment"),
    table(columns, variants),
    note(`${meaning} Intervals are ${100 * confidence}%, over users.`),
  );
}

function interval(estimate, format) {
  if (!estimate) return "–";
  const { value, low, high } = estimate;
  return [format(value), low !== null && html("span.muted", ` (${format(low)} to ${format(high)})`)];
}

/** The difference's interval, against a line at zero. */
function whisker({ difference, verdict }, reach) {
  if (!difference || difference.low === null) return null;
  const x = (value) => 60 + (54 * value) / reach;
  return svg(
    "svg",
    { class: `whisker ${TONES[verdict] ?? "plain"}`, viewBox: "0 0 120 20", "aria-hidden": true },
    svg("path", { class: "zero", d: "M60 0V20" }),
    svg("path", { d: `M${x(difference.low)} 10H${x(difference.high)}` }),
    svg("circle", { cx: x(difference.value), cy: 10, r: 4 }),
  );
}
