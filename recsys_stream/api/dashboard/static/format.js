// Numbers and times for people.

const UNITS = { d: 86400, h: 3600, min: 60 };

const format = (options) => new Intl.NumberFormat("en", options).format;

export const count = format({});
export const compact = format({ notation: "compact", maximumSignificantDigits: 3 });
export const figure = format({ minimumSignificantDigits: 3, maximumSignificantDigits: 3 });
export const signed = format({ signDisplay: "exceptZero", minimumFractionDigits: 2, maximumFractionDigits: 2 });
export const percent = format({ style: "percent", minimumFractionDigits: 1, maximumFractionDigits: 1 });

export const points = (share) => signed(100 * share);
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function span(seconds) {
  const [unit, size] = Object.entries(UNITS).find(([, size]) => seconds >= 2 * size || seconds === size) ?? [];
  if (unit) return `${Math.round(seconds / size)} ${unit}`;
  return seconds >= 1 ? `${compact(seconds)} s` : `${compact(seconds * 1000)} ms`;
}

export const ago = (seconds) => (seconds < 120 ? "just now" : `${span(seconds)} ago`);
export const clock = (epoch) => new Date(epoch * 1000).toLocaleTimeString();
