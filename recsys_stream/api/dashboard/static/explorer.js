// The dashboard's user explorer: it looks a user up, sends events for them, and shows how their list moves.
// This file holds the state and the calls to the API. user.js builds the elements.

import { call, mayWrite } from "./api.js";
import { byId } from "./dom.js";
import { duration } from "./format.js";
import { historyPane, listPane, othersPane, HISTORY_SHOWN } from "./user.js";

// "Others" are trending items that are in neither the user's list nor their history. Many are fetched to find a few.
const OTHERS_SHOWN = 3;
const TRENDING_FETCHED = 60;
// Item ids are sent in the query string, whose length proxies limit.
const MAX_QUERY_LENGTH = 2000;

const state = {
  mayWrite: false,
  // The rating scale, or null for a system with no ratings.
  scale: null,
  // What is shown of the current user. user.js describes its fields.
  view: null,
  // Counts the look-ups, so that the replies to one that has been overtaken can be dropped.
  latestLookup: 0,
};

/** Connect the form, and show the user that the address names, or else a suggested one. */
export async function startExplorer() {
  byId("lookup").onsubmit = (event) => {
    event.preventDefault();
    runAction(() => showUser(byId("user").value));
  };
  byId("suggest").onclick = () => runAction(suggestUser);
  window.onhashchange = () => {
    if (linkedUser()) runAction(() => showUser(linkedUser()));
  };
  state.mayWrite = await mayWrite();
  byId("read-only").hidden = state.mayWrite;
  const hasTyped = byId("user").value !== "";
  if (!hasTyped) await runAction(() => (linkedUser() ? showUser(linkedUser()) : suggestUser()));
}

/** Set the rating scale. The first training settles it, which may be after the page has opened. */
export function setScale(scale) {
  const hasChanged = JSON.stringify(scale) !== JSON.stringify(state.scale);
  state.scale = scale;
  if (hasChanged && state.view) drawPanes();
}

/** The user in the address's `#user=...`, or null. */
function linkedUser() {
  return new URLSearchParams(location.hash.slice(1)).get("user");
}

function showOutcome(message, { failed = false } = {}) {
  byId("outcome").textContent = message;
  byId("outcome").className = failed ? "notice critical" : "muted";
}

/** Run an async function with the explorer marked as busy, and show its error if it fails. */
async function runAction(action) {
  byId("explorer").ariaBusy = true;
  try {
    await action();
  } catch (error) {
    showOutcome(`That did not work: ${error.message}.`, { failed: true });
  }
  byId("explorer").ariaBusy = false;
}

async function suggestUser() {
  const typedBefore = byId("user").value;
  const { user } = await call("dashboard/some-user");
  // An id that was typed meanwhile must not be overwritten.
  if (byId("user").value !== typedBefore) return;
  if (user === null) {
    showOutcome("There are no users yet. Send events to POST /v1/events, or run recsys-stream import FILE.");
  } else {
    await showUser(user);
  }
}

async function showUser(user) {
  byId("user").value = user;
  history.replaceState(null, "", `#${new URLSearchParams({ user })}`);
  const isShown = await loadUser(user);
  if (!isShown) return;
  showOutcome(state.mayWrite ? "Rate an item and watch the list change. It is sent as a real event." : "");
}

/** Fetch and draw a user's list and history. Returns false, and draws nothing, if a later look-up has begun. */
async function loadUser(user) {
  state.latestLookup += 1;
  const lookup = state.latestLookup;
  const [{ events }, list, trending] = await Promise.all([
    call("v1/history", { user }),
    call("v1/recommendations", { user, explain: true }),
    call("v1/trending", { k: TRENDING_FETCHED }),
  ]);
  const seenOrListed = new Set([...events, ...list.items].map((entry) => entry.item));
  const others = trending.items.filter(({ item }) => !seenOrListed.has(item)).slice(0, OTHERS_SHOWN);
  const causes = list.items.flatMap((entry) => entry.because);
  const catalogue = await fetchCatalogue([...events.slice(-HISTORY_SHOWN), ...list.items, ...others, ...causes]);
  if (lookup !== state.latestLookup) return false;
  const isSameUser = state.view?.user === user;
  const previousItems = isSameUser ? state.view.list.items.map((entry) => entry.item) : null;
  state.view = { user, events, list, others, catalogue, previousItems };
  drawPanes();
  return true;
}

/** A map from item id to title and categories, for every `item` of these entries that is in the catalogue. */
async function fetchCatalogue(entries) {
  const queries = [];
  for (const item of new Set(entries.map((entry) => entry.item))) {
    const hasRoom = queries.length > 0 && queries.at(-1).toString().length < MAX_QUERY_LENGTH;
    if (!hasRoom) queries.push(new URLSearchParams());
    queries.at(-1).append("item", item);
  }
  const replies = await Promise.all(queries.map((query) => call("v1/items", query)));
  const described = replies.flatMap((reply) => reply.items);
  return new Map(described.map((entry) => [entry.item, entry]));
}

function drawPanes() {
  const view = { ...state.view, scale: state.scale, send: state.mayWrite ? sendEvent : null };
  byId("list").replaceChildren(...listPane(view));
  byId("history").replaceChildren(...historyPane(view));
  byId("others").replaceChildren(...othersPane(view));
}

/** Send an event for the current user, wait until their list reflects it, and show the new list. */
function sendEvent(event, description) {
  const { user } = state.view;
  const lookup = state.latestLookup;
  return runAction(async () => {
    const began = performance.now();
    // `reason` says why the list does not reflect the event yet, if it does not.
    const { reason } = await call("v1/events", { wait: true }, { user, ...event });
    const delay = duration(Math.round(performance.now() - began) / 1000);
    if (lookup !== state.latestLookup) return;
    const isShown = await loadUser(user);
    if (!isShown) return;
    showOutcome(reason ? `${description}: ${reason}.` : `${description}. The new list was stored ${delay} later.`);
  });
}
