// The user explorer: look a user up, send an event, and show how their list moves.

import { call, mayWrite } from "./api.js";
import { byId } from "./dom.js";
import { span } from "./format.js";
import { historyPane, listPane, othersPane, HISTORY_SHOWN } from "./user.js";

const OTHERS_SHOWN = 3;
const TRENDING_ASKED = 60;
// Ids travel in the query, whose length proxies limit.
const QUERY_CHARACTERS = 2000;

const state = { writable: false, scale: null, view: null, turn: 0 };

export async function startExplorer() {
  byId("lookup").onsubmit = (event) => {
    event.preventDefault();
    attempt(() => open(byId("user").value));
  };
  byId("suggest").onclick = () => attempt(suggest);
  onhashchange = () => linkedUser() && attempt(() => open(linkedUser()));
  state.writable = await mayWrite();
  byId("read-only").hidden = state.writable;
  if (!byId("user").value) await attempt(() => (linkedUser() ? open(linkedUser()) : suggest()));
}

/** The first training settles the scale, which may be after the page has opened. */
export function setScale(scale) {
  const changed = JSON.stringify(scale) !== JSON.stringify(state.scale);
  state.scale = scale;
  if (changed && state.view) draw();
}

const linkedUser = () => new URLSearchParams(location.hash.slice(1)).get("user");

function say(message, failed = false) {
  Object.assign(byId("outcome"), { textContent: message, className: failed ? "notice critical" : "muted" });
}

async function attempt(action) {
  byId("explorer").ariaBusy = true;
  try {
    await action();
  } catch (error) {
    say(`That did not work: ${error.message}.`, true);
  }
  byId("explorer").ariaBusy = false;
}

async function suggest() {
  const typed = byId("user").value;
  const { user } = await call("dashboard/some-user");
  if (typed !== byId("user").value) return;
  if (user === null) say("There are no users yet. Send events to POST /v1/events, or run recsys-stream import FILE.");
  else await open(user);
}

async function open(user) {
  byId("user").value = user;
  history.replaceState(null, "", `#${new URLSearchParams({ user })}`);
  if (await load(user))
    say(state.writable ? "Rate an item and watch the list change. It is sent as a real event." : "");
}

/** False if a later look-up has overtaken this one. */
async function load(user) {
  const turn = ++state.turn;
  const [{ events }, list, trending] = await Promise.all([
    call("v1/history", { user }),
    call("v1/recommendations", { user, explain: true }),
    call("v1/trending", { k: TRENDING_ASKED }),
  ]);
  const near = new Set([...events, ...list.items].map((entry) => entry.item));
  const others = trending.items.filter(({ item }) => !near.has(item)).slice(0, OTHERS_SHOWN);
  const causes = list.items.flatMap((entry) => entry.because);
  const catalogue = await describe([...events.slice(-HISTORY_SHOWN), ...list.items, ...others, ...causes]);
  if (turn !== state.turn) return false;
  const before = state.view?.user === user ? state.view.list.items.map((entry) => entry.item) : null;
  state.view = { user, events, list, others, catalogue, before };
  draw();
  return true;
}

async function describe(entries) {
  const groups = [];
  for (const item of new Set(entries.map((entry) => entry.item))) {
    const fits = groups.length && `${groups.at(-1)}`.length < QUERY_CHARACTERS;
    if (!fits) groups.push(new URLSearchParams());
    groups.at(-1).append("item", item);
  }
  const replies = await Promise.all(groups.map((query) => call("v1/items", query)));
  return new Map(replies.flatMap((reply) => reply.items).map((entry) => [entry.item, entry]));
}

function draw() {
  const view = { ...state.view, scale: state.scale, send: state.writable ? send : null };
  byId("list").replaceChildren(...listPane(view));
  byId("history").replaceChildren(...historyPane(view));
  byId("others").replaceChildren(...othersPane(view));
}

function send(event, description) {
  const [user, turn] = [state.view.user, state.turn];
  return attempt(async () => {
    const began = performance.now();
    const { reason } = await call("v1/events", { wait: true }, { user, ...event });
    const delay = span(Math.round(performance.now() - began) / 1000);
    if (turn === state.turn && (await load(user))) {
      say(reason ? `${description}: ${reason}.` : `${description}. The new list was stored ${delay} later.`);
    }
  });
}
