// The first page: the system's size, its live charts, its models and its workers.
// Ages are counted from the status's own time, `at`, so the browser's clock does not matter.

import { badge, card, code, html, note, show, tile } from "../dom.js";
import { ago, count, counted, duration, figure } from "../format.js";
import { table } from "../parts/table.js";
import { onStatus } from "../system.js";
import { activityCharts } from "./overview-charts.js";

const WORKER_STATE_TONES = { working: "good", stalled: "critical", silent: "critical", replaced: "plain" };
const UNPUBLISHED_RETRAINS_SHOWN = 3;
const METRIC_MEANINGS = {
  ndcg: "how high the lists placed what users chose next, from 0 to 1, and higher is better",
  rmse: "the typical error of a predicted rating, and lower is better",
};

export function overviewPage(parameters, signal) {
  const totals = html("section.card.tiles", { id: "totals" }, note("Loading…"));
  const models = html("div");
  const workers = html("div");
  onStatus(signal, (status) => {
    show(totals, totalTiles(status));
    show(models, modelTable(status), retrainNotes(status));
    show(workers, workerTable(status), listAgeNote(status.lists));
  });
  return [totals, activityCharts(signal), card("models", "Models", models), card("workers", "Workers", workers)];
}

function totalTiles(status) {
  const deadLetters = html("a", { href: "#sources" }, count(status.dead_letters.total));
  return [
    tile("Events", count(status.events)),
    tile("Users", count(status.users)),
    tile("Items", count(status.items)),
    tile("Impressions", count(status.impressions)),
    tile("Dead letters", deadLetters),
    tile("Event log", status.log),
  ];
}

function modelTable({ at, models }) {
  if (!models.length) return note("No model yet. Until the first one, lists come from popularity.");
  const version = (model) => [code(model.name), model.live && badge("live", "good")];
  const columns = [{ heading: "Version", cell: version }];
  if (models.some((model) => model.variant !== "default")) {
    columns.push({ heading: "Variant", cell: (model) => model.variant });
  }
  columns.push({ heading: "Trained", cell: (model) => ago(at - model.created) });
  columns.push({ heading: "Interactions", cell: (model) => count(model.interactions), style: "number" });
  const metrics = [...new Set(models.flatMap((model) => Object.keys(model.metrics)))];
  for (const metric of metrics) {
    const cell = (model) => (typeof model.metrics[metric] === "number" ? figure(model.metrics[metric]) : "–");
    columns.push({ heading: metric, cell, style: "number" });
  }
  return [table(columns, models), metricsNote(metrics)];
}

/** What the quality gate's figures mean. */
function metricsNote(metrics) {
  const meaning = (metric) => METRIC_MEANINGS[metric.split("@")[0]];
  const explained = metrics.filter(meaning).map((metric) => `${metric} is ${meaning(metric)}. `);
  return explained.length > 0 && note(explained);
}

/** The retraining schedule, and why recent retrains gave no new model. */
function retrainNotes({ at, retrains }) {
  const schedule = retrains.every ? `Retrains every ${duration(retrains.every)}.` : "No retrain is scheduled.";
  const waiting = `${counted(retrains.waiting_events, "event")} since the last model.`;
  const notes = [note(`${schedule} ${waiting}`, retrains.running && " A retrain is running.")];
  const unpublished = retrains.recent.filter((retrain) => retrain.result !== "published");
  for (const retrain of unpublished.slice(0, UNPUBLISHED_RETRAINS_SHOWN)) {
    notes.push(note(badge(retrain.result, "warning"), ` ${ago(at - retrain.at)}: ${retrain.reason}`));
  }
  return notes;
}

function workerTable({ workers }) {
  if (!workers.length) return note("No worker is running. Start one with ", code("recsys-stream worker"), ".");
  const lag = (worker) => (worker.lag === null ? "not reported" : count(worker.lag));
  const columns = [
    { heading: "Worker", cell: (worker) => code(worker.name) },
    { heading: "State", cell: (worker) => badge(worker.state, WORKER_STATE_TONES[worker.state]) },
    { heading: "Partitions", cell: (worker) => count(worker.partitions), style: "number" },
    { heading: "Lag", cell: lag, style: "number" },
  ];
  return table(columns, workers);
}

/** How far the workers are with rewriting idle users' stored lists. */
function listAgeNote({ refreshing, oldest_age, max_age }) {
  if (refreshing) return note(`Refreshing ${counted(refreshing, "list")}.`);
  if (!oldest_age) return note("All lists are current.");
  const limit = max_age ? `; the limit is ${duration(max_age)}` : "";
  return note(`The oldest list is ${duration(Math.ceil(oldest_age))} old${limit}.`);
}
