// The dashboard's entry point. It polls the API, and hands each reply to the part of the page that shows it.

import { call } from "./api.js";
import { startCharts } from "./charts.js";
import { byId, note, show } from "./dom.js";
import { showExperiment } from "./experiment.js";
import { setScale, startExplorer } from "./explorer.js";
import { showAlerts, showStatus } from "./status.js";

// A report on millions of users takes seconds. So the pause after a call is at least this many times the call's time.
const PAUSE_PER_CALL_TIME = 10;

const sleep = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

/** GET `path` again and again, except while the tab is hidden. */
async function poll(path, { everySeconds, onReply, onError }) {
  while (true) {
    let pause = 1000 * everySeconds;
    if (!document.hidden) {
      const began = performance.now();
      try {
        onReply(await call(path));
        pause = Math.max(pause, PAUSE_PER_CALL_TIME * (performance.now() - began));
      } catch (error) {
        onError(error);
      }
    }
    await sleep(pause);
  }
}

function showCurrentStatus(status) {
  document.body.classList.remove("outdated");
  showStatus(status);
  setScale(status.scale);
}

function markOutdated(error) {
  document.body.classList.add("outdated");
  showAlerts([{ severity: "critical", message: `The figures below are out of date: ${error.message}.` }]);
}

function showMissingExperiment(error) {
  show(byId("experiment"), note(`No report: ${error.message}.`));
}

const showActivity = startCharts();
poll("v1/status", { everySeconds: 2, onReply: showCurrentStatus, onError: markOutdated });
poll("v1/activity", { everySeconds: 1, onReply: showActivity, onError: markOutdated });
poll("v1/experiments", { everySeconds: 5, onReply: showExperiment, onError: showMissingExperiment });
startExplorer();
