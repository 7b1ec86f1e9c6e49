// The outcomes page: what the lists earned, day by day and in all, and the running experiment.

import { call } from "../api.js";
import { card, code, field, html, note, replace, select, show, tile } from "../dom.js";
import { count, money, percent } from "../format.js";
import { goTo } from "../links.js";
import { failure, poll } from "../loading.js";
import { table, withInterval } from "../parts/table.js";
import { onStatus } from "../system.js";
import { outcomeCharts } from "./outcomes-charts.js";
import { dailySeries, RATES } from "./outcomes-days.js";
import { experimentCard } from "./outcomes-experiment.js";

// The report reads every user's sums.
const POLL_SECONDS = 30;
const DEFAULTS = { by: "slot", days: "30", measure: "take_up" };
const GROUPINGS = [
  ["slot", "Slot"],
  ["variant", "Variant"],
  ["both", "Slot and variant"],
];
const PERIODS = ["7", "30", "90"].map((days) => [days, `Last ${days} days`]);

export function outcomesPage(parameters, signal) {
  const asked = { outcomes: "" };
  for (const name of ["slot", "variant", "by", "days", "measure"]) asked[name] = parameters.get(name) ?? "";
  const setting = (name) => asked[name] || DEFAULTS[name] || "";
  const choice = (name, choices) => {
    const onchange = (event) => goTo({ ...asked, [name]: event.target.value });
    return select({ id: name, value: setting(name), onchange }, choices);
  };

  const controls = html("div.card.controls");
  const showControls = (rows) => {
    const choicesOf = (name) => {
      const values = new Set([...rows.map((row) => row[name]), asked[name]].filter(Boolean));
      return [["", `All ${name}s`], ...[...values].map((value) => [value, value])];
    };
    const filters = [
      field("Slot", choice("slot", choicesOf("slot"))),
      field("Variant", choice("variant", choicesOf("variant"))),
    ];
    show(
      controls,
      filters,
      field("A line for each", choice("by", GROUPINGS)),
      field("Period", choice("days", PERIODS)),
    );
  };
  showControls([]);

  const problem = html("div");
  const report = html("div.stack", note("Loading…"));
  let today = Date.now() / 1000;
  let drawing = new AbortController();
  const showReport = (outcomes) => {
    drawing.abort();
    drawing = new AbortController();
    const wanted = {
      slot: asked.slot,
      variant: asked.variant,
      by: setting("by"),
      days: Number(setting("days")),
      today,
    };
    showControls(outcomes.rows);
    show(problem);
    replace(report, drawReport(AbortSignal.any([signal, drawing.signal]), outcomes, wanted));
  };
  onStatus(signal, ({ at }) => {
    today = at;
  });
  poll(
    signal,
    POLL_SECONDS,
    () => call("v1/outcomes"),
    showReport,
    (error) => show(problem, failure(error)),
  );
  return [
    controls,
    problem,
    report,
    experimentCard(signal, setting("measure"), (choices) => choice("measure", choices)),
  ];
}

function drawReport(signal, outcomes, wanted) {
  if (!outcomes.rows.length) return emptyCard();
  const isWanted = (row) => ["slot", "variant"].every((name) => !wanted[name] || row[name] === wanted[name]);
  const series = dailySeries(outcomes.days.filter(isWanted), wanted);
  const caption = note(
    `Intervals are ${100 * outcomes.confidence}%, over users. `,
    `A purchase counts within ${outcomes.window_days} days of a click. `,
    "Some would have happened without the list: only an experiment with a hold-out tells how many.",
  );
  const totals = card("totals-by-slot", "Since the start", totalsTable(outcomes.rows.filter(isWanted)), caption);
  return [periodTiles(series.total), outcomeCharts(signal, series), totals];
}

function periodTiles(total) {
  const rate = (name) => (RATES[name](total) === null ? "–" : percent(RATES[name](total)));
  return html(
    "section.card.tiles",
    { id: "period" },
    tile("Shown", count(total.shown)),
    tile("Clicks", count(total.clicks)),
    tile("Click rate", rate("clickRate")),
    tile("Purchases", count(total.purchases)),
    tile("Conversion of clicks", rate("conversion")),
    tile("Revenue", money(total.revenue)),
  );
}

function totalsTable(rows) {
  const number = (heading, cell) => ({ heading, cell, style: "number" });
  const columns = [
    { heading: "Slot", cell: (row) => html("strong", row.slot) },
    { heading: "Variant", cell: (row) => row.variant },
    number("Users", (row) => count(row.users)),
    number("Shown", (row) => count(row.shown)),
    number("Clicks", (row) => count(row.clicks)),
    number("Click rate", (row) => withInterval(row.click_rate, percent)),
    number("Purchases", (row) => count(row.purchases)),
    number("Users who bought", (row) => withInterval(row.conversion, percent)),
    number("Revenue", (row) => money(row.revenue)),
    number("Revenue per user", (row) => withInterval(row.revenue_per_user, money)),
  ];
  return table(columns, rows);
}

function emptyCard() {
  const example = '{"user": "u1", "type": "impression", "items": ["i4", "i7"], "recommendation": "ID"}';
  const advice = [
    "Send each list's ",
    code("id"),
    " back as ",
    code("recommendation"),
    ", with its impressions and clicks:",
  ];
  return card("no-outcomes", "No outcomes yet", note(advice), note(code(example)));
}
