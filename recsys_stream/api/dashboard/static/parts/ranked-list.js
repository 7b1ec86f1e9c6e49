// A list of recommendations, in which each item shows how it has moved against another list.

import { badge, html, note } from "../dom.js";
import { explanation } from "./explanation.js";

const FALLBACK_SOURCES = {
  trending: "Trending items, as for any new user or hold-out",
  popularity: "By popularity, until there is a model",
};

/** Where a reply's list comes from, in a few words. */
export function originOf({ source, model, variant }) {
  const origin = FALLBACK_SOURCES[source] ?? `Model ${model}`;
  return variant === "default" ? origin : `${origin} · variant ${variant}`;
}

/**
 * Build the list of a reply. All options may be left out:
 *   before      the item ids of the list to compare with
 *   badges      a function from an entry to more badges
 *   beside      a function from an entry and its place to what stands at its right
 *   attributes  the names of the attributes to show
 */
export function rankedList(listing, catalogue, { before, badges, beside, attributes } = {}) {
  const rows = listing.items.map((entry, place) => {
    const allBadges = [badges?.(entry), before && movementBadge(before.indexOf(entry.item), place)];
    return html(
      "li",
      html("span.place", String(place + 1)),
      catalogue.label(entry.item, allBadges, attributes),
      beside?.(entry, place),
      entry.parts && explanation(entry, catalogue),
    );
  });
  const reason =
    listing.reason && note(`${rows.length ? "The list is short" : "The list is empty"} (${listing.reason}).`);
  return [html("ol.rows", rows), reason];
}

/** How an item has moved from a place in the other list, which is -1 if it was not there. */
function movementBadge(placeBefore, place) {
  if (placeBefore < 0) return badge("new", "accent");
  if (placeBefore > place) return badge(`↑ ${placeBefore - place}`, "good");
  if (placeBefore < place) return badge(`↓ ${place - placeBefore}`);
  return null;
}
