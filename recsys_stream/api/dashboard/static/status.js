// Everything that comes from /v1/status.

import { badge, byId, html, note, show, table } from "./dom.js";
import { ago, count, counted, figure, span } from "./format.js";

const STATE_TONES = { working: "good", stalled: "critical", silent: "critical", replaced: "plain" };
const SETBACKS_SHOWN = 3;

export function showStatus(status) {
  const sizes = [counted(status.events, "event"), counted(status.users, "user"), counted(status.items, "item")];
  byId("totals").textContent = [...sizes, status.log].join(" · ");
  showAlerts(status.alerts);
  show(byId("models"), models(status), retrains(status));
  show(byId("workers"), workers(status), note(lists(status.lists)));
  show(byId("dead-letters"), deadLetters(status));
}

export function showAlerts(alerts) {
  const [gravest] = alerts;
  show(byId("health"), gravest ? badge(counted(alerts.length, "alert"), gravest.severity) : badge("Healthy", "good"));
  show(
    byId("alerts"),
    alerts.map((alert) => html(`p.notice.${alert.severity}`, alert.message)),
  );
}

function models({ at, models }) {
  if (!models.length) return note("No model yet. Until the first one, lists come from popularity.");
  const metrics = [...new Set(models.flatMap((model) => Object.keys(model.metrics)))];
  const quality = (name) => (model) => (typeof model.metrics[name] === "number" ? figure(model.metrics[name]) : "–");
  const columns = [
    ["Version", (model) => [html("code", model.name), model.live && badge("live", "good")]],
    models.some((model) => model.variant !== "default") && ["Variant", (model) => model.variant],
    ["Trained", (model) => ago(at - model.created)],
    ["Interactions", (model) => count(model.interactions), "number"],
    ...metrics.map((name) => [name, quality(name), "number"]),
  ];
  return table(columns.filter(Boolean), models);
}

function retrains({ at, retrains: { every, running, waiting_events, recent } }) {
  const schedule = every ? `Retrains every ${span(every)}.` : "No retrain is scheduled.";
  const setbacks = recent.filter((outcome) => outcome.result !== "published").slice(0, SETBACKS_SHOWN);
  return [
    note(`${schedule} ${counted(waiting_events, "event")} since the last model.`, running && " A retrain is running."),
    setbacks.map(({ result, at: then, reason }) => note(badge(result, "warning"), ` ${ago(at - then)}: ${reason}`)),
  ];
}

function workers({ workers }) {
  if (!workers.length) return note("No worker is running. Start one with ", html("code", "recsys-stream worker"), ".");
  const columns = [
    ["Worker", (worker) => html("code", worker.name)],
    ["State", (worker) => badge(worker.state, STATE_TONES[worker.state])],
    ["Partitions", (worker) => count(worker.partitions), "number"],
    ["Lag", (worker) => count(worker.lag), "number"],
  ];
  return table(columns, workers);
}

function lists({ refreshing, oldest_age, max_age }) {
  if (refreshing) return `Refreshing ${counted(refreshing, "list")}.`;
  return oldest_age
    ? `The oldest list is ${span(Math.ceil(oldest_age))} old; the limit is ${span(max_age)}.`
    : "All lists are current.";
}

function deadLetters({ at, dead_letters: { total, newest } }) {
  if (!newest.length) return note("None. A record in the log that cannot be applied appears here, with the reason.");
  const columns = [
    ["When", (letter) => ago(at - letter.at)],
    ["Topic", (letter) => letter.topic],
    ["Reason", (letter) => letter.reason, "wraps"],
    ["Record", (letter) => html("code", letter.preview), "wraps"],
  ];
  const command = html("code", "recsys-stream dead-letters");
  return [table(columns, newest), note(`${count(total)} since the start. `, command, " lists and replays them.")];
}
