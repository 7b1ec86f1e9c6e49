// Builds the three panes of the user explorer: a user's list, their history, and other items to rate.
//
// Each function takes the `view` that explorer.js makes:
//   list           the reply of GET /v1/recommendations, with explanations
//   events         the user's history, oldest first
//   others         trending items that are in neither
//   catalogue      a map from item id to title and categories
//   previousItems  the ids in the list that was shown before for this user, or null
//   scale          the rating scale, or null for a system with no ratings
//   send           the function that sends an event, or null where the key may only read

import { badge, html, note } from "./dom.js";
import { counted, signed } from "./format.js";

export const HISTORY_SHOWN = 100;
const CATEGORIES_SHOWN = 3;
// How many history items an explanation names when it is closed, and when it is open.
const CAUSES_IN_BRIEF = 2;
const CAUSES_IN_FULL = 6;
// A smaller part of a score would be printed as 0.00.
const SMALLEST_TERM = 0.005;
const FALLBACK_SOURCES = {
  trending: "trending, as this user has no history",
  popularity: "by popularity, until there is a model",
};

/** The user's recommendations, each with its movement, buttons to rate it, and its explanation. */
export function listPane(view) {
  const { items, source, model, variant, reason } = view.list;
  let origin = FALLBACK_SOURCES[source] ?? `model ${model}`;
  if (variant !== "default") origin += ` · variant ${variant}`;
  const rows = items.map((entry, place) =>
    html(
      "li",
      html("span.place", String(place + 1)),
      itemTitle(view, entry.item, movementBadge(view.previousItems, entry.item, place)),
      ratingButtons(view, entry.item),
      explanation(view, entry),
    ),
  );
  const pane = [heading("List", origin), html("ol.rows", rows)];
  if (reason) pane.push(note(`The list is short: ${reason}.`));
  return pane;
}

/** The user's newest items, each with its events and a button that retracts them. */
export function historyPane(view) {
  const { events } = view;
  if (!events.length) return [heading("History"), note("No events yet.")];
  const newestFirst = events.slice(-HISTORY_SHOWN).reverse();
  const rows = newestFirst.map(({ item, rating, types }) => {
    const badges = types.map((type) => badge(type === "rating" ? `★ ${rating}` : type));
    const name = itemName(view, item);
    const retract = eventButton(view, {
      text: "×",
      label: `Retract ${name}`,
      event: { item, type: "retract" },
      outcome: `Retracted “${name}”`,
    });
    return html("li", itemTitle(view, item), html("span.facts", badges, retract));
  });
  const order = events.length > HISTORY_SHOWN ? `the newest ${HISTORY_SHOWN} shown` : "newest first";
  return [heading("History", `${counted(events.length, "item")}, ${order}`), html("ul.rows.history", rows)];
}

/** Items from outside the list, so that a rating can pull the list somewhere new. */
export function othersPane(view) {
  if (!view.others.length || !view.send) return [];
  const rows = view.others.map(({ item }) => html("li", itemTitle(view, item), ratingButtons(view, item)));
  return [heading("Something different", "trending, and not in this list"), html("ul.rows", rows)];
}

const heading = (text, detail) => html("h3", text, html("span.muted", detail));
const itemName = (view, item) => view.catalogue.get(item)?.title || item;

/** An item's name and categories. `bdi` keeps right-to-left text from reordering what stands beside it. */
function itemTitle(view, item, ...badges) {
  const categories = view.catalogue.get(item)?.categories?.slice(0, CATEGORIES_SHOWN).join(", ");
  return html(
    "p.title",
    html("bdi", { title: item }, itemName(view, item)),
    categories && html("bdi.muted", categories),
    badges,
  );
}

/** How an item has moved since the previous list, or null if it has not. */
function movementBadge(previousItems, item, place) {
  if (!previousItems) return null;
  const previousPlace = previousItems.indexOf(item);
  if (previousPlace < 0) return badge("new", "accent");
  if (previousPlace > place) return badge(`↑ ${previousPlace - place}`, "good");
  if (previousPlace < place) return badge(`↓ ${place - previousPlace}`);
  return null;
}

/** A line that names the history items that count most for an item, and opens to show all the parts of its score. */
function explanation(view, entry) {
  const strongest = entry.because.filter((cause) => cause.contribution > 0).slice(0, CAUSES_IN_BRIEF);
  const names = strongest.flatMap((cause, n) => [n > 0 && " and ", html("bdi", itemName(view, cause.item))]);
  const terms = scoreTerms(view, entry);
  const largest = Math.max(...terms.map(({ value }) => Math.abs(value)));
  const rows = terms.map((term) => termRow(term, largest));
  const total = [html("strong", "Score"), html("span"), html("strong", signed(entry.score))];
  return html(
    "details",
    html("summary", names.length ? ["Because of ", names] : "How it scores"),
    html("div.terms", rows, total),
  );
}

/** The labelled values that add up to a score: single history items, the rest of the history, and other signals. */
function scoreTerms(view, { because, parts }) {
  const { other_history: unnamedHistory = 0, ...signals } = parts;
  const bySize = because.toSorted((a, b) => Math.abs(b.contribution) - Math.abs(a.contribution));
  const named = bySize.slice(0, CAUSES_IN_FULL);
  const rest = bySize.slice(CAUSES_IN_FULL).reduce((sum, cause) => sum + cause.contribution, unnamedHistory);
  const terms = [
    ...named.map((cause) => ({ label: itemName(view, cause.item), value: cause.contribution })),
    { label: "the rest of the history", value: rest },
    ...Object.entries(signals).map(([part, value]) => ({ label: part.replaceAll("_", " "), value })),
  ];
  return terms.filter(({ value }) => Math.abs(value) >= SMALLEST_TERM);
}

/** A term's label, bar and value. The bar starts in the middle, and the largest term's fills its half. */
function termRow({ label, value }, largest) {
  const bar = html(value < 0 ? "span.against" : "span.for");
  bar.style.width = `${(50 * Math.abs(value)) / largest}%`;
  return [html("bdi", label), html("span.bar", bar), html("span", signed(value))];
}

/** Five stars or, for a system with no ratings, like and dislike. */
function ratingButtons(view, item) {
  const name = itemName(view, item);
  if (!view.scale) {
    const choice = (text, type) =>
      eventButton(view, { text, label: `${text} ${name}`, event: { item, type }, outcome: `${text}d “${name}”` });
    return html("span.choices", choice("Like", "like"), choice("Dislike", "dislike"));
  }
  const stars = starRatings(view.scale).map((rating) =>
    eventButton(view, {
      text: "★",
      label: `Give ${name} a ${rating}`,
      event: { item, rating },
      outcome: `Gave “${name}” a ${rating}`,
    }),
  );
  return html("span.stars", stars);
}

/** The ratings that the five stars stand for, in even steps up to the top of the scale. */
function starRatings({ low, high }) {
  // Scales such as 0 to 5, 0.5 to 5 and 1 to 10 have round steps if the first star is a fifth of the top.
  const startsAtAFifth = low === 0 || high / 5 === 2 * low;
  const first = startsAtAFifth ? high / 5 : low;
  const lower = [0, 1, 2, 3].map((n) => Number((first + (n * (high - first)) / 4).toPrecision(6)));
  return [...lower, high];
}

/** A button that sends `event`. `label` is its tooltip, and `outcome` is what the page says once it is sent. */
function eventButton({ send }, { text, label, event, outcome }) {
  const title = send ? label : "This key may only read";
  const onclick = (click) => {
    // By the second click of a double click, another item has moved under the pointer.
    if (click.detail < 2) send(event, outcome);
  };
  return html("button", { ariaLabel: label, title, disabled: !send, onclick }, text);
}
