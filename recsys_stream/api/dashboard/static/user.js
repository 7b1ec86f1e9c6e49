// One user's list and history. `view.send` is null where the key may only read.

import { badge, html, note } from "./dom.js";
import { counted, signed } from "./format.js";

export const HISTORY_SHOWN = 100;
const CAUSES_IN_BRIEF = 2;
const CAUSES_IN_FULL = 6;
const SOURCES = {
  trending: "trending, as this user has no history",
  popularity: "by popularity, until there is a model",
};

export function listPane(view) {
  const { items, source, model, variant, reason } = view.list;
  const origin = [SOURCES[source] ?? `model ${model}`, variant !== "default" && `variant ${variant}`];
  const rows = items.map((entry, place) =>
    html(
      "li",
      html("span.place", String(place + 1)),
      title(view, entry.item, movement(view.before, entry.item, place)),
      rater(view, entry.item),
      explanation(view, entry),
    ),
  );
  const why = reason ? [note(`The list is short: ${reason}.`)] : [];
  return [heading("List", origin.filter(Boolean).join(" · ")), html("ol.rows", rows), ...why];
}

export function historyPane(view) {
  const { events } = view;
  const rows = events
    .slice(-HISTORY_SHOWN)
    .reverse()
    .map(({ item, rating, types }) => {
      const facts = types.map((type) => badge(type === "rating" ? `★ ${rating}` : type));
      const label = name(view, item);
      const withdraw = sender(view, "×", `Retract ${label}`, { item, type: "retract" }, `Retracted “${label}”`);
      return html("li", title(view, item), html("span.facts", facts, withdraw));
    });
  if (!events.length) return [heading("History"), note("No events yet.")];
  const order = events.length > HISTORY_SHOWN ? `the newest ${HISTORY_SHOWN} shown` : "newest first";
  return [heading("History", `${counted(events.length, "item")}, ${order}`), html("ul.rows.history", rows)];
}

export function othersPane(view) {
  if (!view.others.length || !view.send) return [];
  const rows = view.others.map(({ item }) => html("li", title(view, item), rater(view, item)));
  return [heading("Something different", "trending, and not in this list"), html("ul.rows", rows)];
}

const heading = (text, detail) => html("h3", text, html("span.muted", detail));
const name = (view, item) => view.catalogue.get(item)?.title || item;

function title(view, item, ...badges) {
  const categories = view.catalogue.get(item)?.categories?.slice(0, 3).join(", ");
  return html(
    "p.title",
    html("bdi", { title: item }, name(view, item)),
    categories && html("bdi.muted", categories),
    badges,
  );
}

function movement(before, item, place) {
  const was = before?.indexOf(item) ?? place;
  if (was === place) return null;
  return was < 0 ? badge("new", "accent") : was > place ? badge(`↑ ${was - place}`, "good") : badge(`↓ ${place - was}`);
}

/** A line that names the strongest reasons, and opens to show all the parts of the score. */
function explanation(view, { score, because, parts }) {
  const strongest = because.filter((cause) => cause.contribution > 0).slice(0, CAUSES_IN_BRIEF);
  const names = strongest.flatMap((cause, n) => [n > 0 && " and ", html("bdi", name(view, cause.item))]);
  const bySize = because.toSorted((a, b) => Math.abs(b.contribution) - Math.abs(a.contribution));
  const { other_history: unnamed = 0, ...signals } = parts;
  const terms = [
    ...bySize.slice(0, CAUSES_IN_FULL).map((cause) => [name(view, cause.item), cause.contribution]),
    ["the rest of the history", bySize.slice(CAUSES_IN_FULL).reduce((sum, cause) => sum + cause.contribution, unnamed)],
    ...Object.entries(signals).map(([part, value]) => [part.replaceAll("_", " "), value]),
  ].filter(([, value]) => Math.abs(value) >= 0.005);
  const reach = Math.max(...terms.map(([, value]) => Math.abs(value)));
  return html(
    "details",
    html("summary", names.length ? ["Because of ", names] : "How it scores"),
    html(
      "div.terms",
      terms.map(([label, value]) => term(label, value, reach)),
      html("strong", "Score"),
      html("span"),
      html("strong", signed(score)),
    ),
  );
}

function term(label, value, reach) {
  const bar = html(value < 0 ? "span.against" : "span.for");
  bar.style.width = `${(50 * Math.abs(value)) / reach}%`;
  return [html("bdi", label), html("span.bar", bar), html("span", signed(value))];
}

/** Five steps of the rating scale or, for a system with no ratings, like and dislike. */
function rater(view, item) {
  const label = name(view, item);
  if (!view.scale) {
    const choice = (text, type) => sender(view, text, `${text} ${label}`, { item, type }, `${text}d “${label}”`);
    return html("span.choices", choice("Like", "like"), choice("Dislike", "dislike"));
  }
  const { low, high } = view.scale;
  const first = low === 0 || high / 5 === 2 * low ? high / 5 : low;
  const ratings = [0, 1, 2, 3].map((n) => Number((first + (n * (high - first)) / 4).toPrecision(6)));
  const star = (rating) =>
    sender(view, "★", `Give ${label} a ${rating}`, { item, rating }, `Gave “${label}” a ${rating}`);
  return html("span.stars", [...ratings, high].map(star));
}

function sender({ send }, text, label, event, description) {
  const title = send ? label : "This key may only read";
  // By the second click of a double click, another item has moved under the pointer.
  const onclick = (click) => click.detail < 2 && send(event, description);
  return html("button", { ariaLabel: label, title, disabled: !send, onclick }, text);
}
