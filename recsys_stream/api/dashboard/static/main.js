// Keeps each part of the page current.

import { call } from "./api.js";
import { showActivity, startCharts } from "./charts.js";
import { byId, note, show } from "./dom.js";
import { showExperiment } from "./experiment.js";
import { setScale, startExplorer } from "./explorer.js";
import { showAlerts, showStatus } from "./status.js";

// A report on millions of users takes seconds, so a slow call is repeated rarely.
const REST_PER_WORK = 10;

async function poll(path, seconds, use, fail) {
  for (;;) {
    const began = performance.now();
    const worked = !document.hidden && (await call(path).then((reply) => (use(reply), true), fail));
    const rest = worked ? REST_PER_WORK * (performance.now() - began) : 0;
    await new Promise((resume) => setTimeout(resume, Math.max(1000 * seconds, rest)));
  }
}

function useStatus(status) {
  document.body.classList.remove("outdated");
  showStatus(status);
  setScale(status.scale);
}

function loseStatus(error) {
  document.body.classList.add("outdated");
  showAlerts([{ severity: "critical", message: `The figures below are out of date: ${error.message}.` }]);
}

startCharts();
poll("v1/status", 2, useStatus, loseStatus);
poll("v1/activity", 1, showActivity, loseStatus);
poll("v1/experiments", 5, showExperiment, (error) => show(byId("experiment"), note(`No report: ${error.message}.`)));
startExplorer();
