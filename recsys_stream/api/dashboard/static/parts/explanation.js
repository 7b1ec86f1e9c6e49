// Why an item is listed: a line that names the history items that count most, and opens to show the whole score.

import { html } from "../dom.js";
import { signed } from "../format.js";
import { SCORE_PARTS } from "./score-parts.js";

// How many history items an explanation names when it is closed, and when it is open.
const CAUSES_IN_BRIEF = 2;
export const CAUSES_IN_FULL = 6;
// A smaller part of a score would be printed as 0.00.
const SMALLEST_TERM = 0.005;

/** `entry` is one item of a reply with explanations, and `catalogue` has the items that it names. */
export function explanation(entry, catalogue) {
  // An item that the user may come back to is among its own causes, and is then called `own`.
  const nameOf = (cause, own) => (cause.item === entry.item ? own : catalogue.name(cause.item));
  const strongest = entry.because.filter((cause) => cause.contribution > 0).slice(0, CAUSES_IN_BRIEF);
  const inSentence = (cause) => html("bdi", nameOf(cause, "their past interest in it"));
  const names = strongest.flatMap((cause, n) => [n > 0 && " and ", inSentence(cause)]);
  const terms = scoreTerms(entry, (cause) => nameOf(cause, "Their past interest in it"));
  const largest = Math.max(...terms.map(({ value }) => Math.abs(value)));
  const rows = terms.map((term) => termRow(term, largest));
  const total = [termLabel("Score", "The sum of the above. It only orders this list."), html("span")];
  return html(
    "details",
    html("summary", names.length ? ["Because of ", names] : "How it scores"),
    html("div.terms", rows, total, html("strong", signed(entry.score))),
  );
}

/** The labelled values that add up to a score: single history items, and then the named parts. */
function scoreTerms({ because, parts }, nameOf) {
  const causes = because.map((cause) => ({ label: nameOf(cause), value: cause.contribution }));
  const others = Object.entries(parts).map(([part, value]) => {
    const [label, meaning] = SCORE_PARTS[part] ?? [part];
    return { label, meaning, value };
  });
  return [...causes, ...others].filter(({ value }) => Math.abs(value) >= SMALLEST_TERM);
}

/** A term's label, bar and value. The bar starts in the middle, and the largest term's fills its half. */
function termRow({ label, meaning, value }, largest) {
  const bar = html(value < 0 ? "span.against" : "span.for");
  bar.style.width = `${(50 * Math.abs(value)) / largest}%`;
  return [termLabel(label, meaning), html("span.bar", bar), html("span", signed(value))];
}

const termLabel = (label, meaning) => html("div", html("bdi", label), meaning && html("small", meaning));
