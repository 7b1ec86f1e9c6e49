// Functions that build the dashboard's elements. A string only ever becomes a text node, never markup, so ids and
// titles that come from users are safe to show.
//
// Wherever children are taken, nested arrays are flattened and false, null and "" are left out.

export const byId = (id) => document.getElementById(id);

/** Build an element, as in `html("td.number", { title }, "text", child)`. The object of properties is optional. */
export function html(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  const hasProperties = children[0]?.constructor === Object;
  const properties = hasProperties ? children.shift() : {};
  if (classes.length) element.classList.add(...classes);
  element.append(...flattened(children));
  return Object.assign(element, properties);
}

/** Build an SVG element. */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...flattened(children));
  return element;
}

/** Replace the target's children, but only if they differ, so that a selection or a scroll position is kept. */
export function show(target, ...children) {
  const wanted = flattened(children);
  const current = target.childNodes;
  const isSame = wanted.length === current.length && wanted.every((node, n) => node.isEqualNode(current[n]));
  if (!isSame) target.replaceChildren(...wanted);
}

/** Build a table. A column has a `heading`, a function `cell` from a row to its content, and maybe a CSS `style` class. */
export function table(columns, rows) {
  const cellOf = (tag, column, content) => html(column.style ? `${tag}.${column.style}` : tag, content);
  const headings = columns.map((column) => cellOf("th", column, column.heading));
  const body = rows.map((row) => {
    const cells = columns.map((column) => cellOf("td", column, column.cell(row)));
    return html("tr", cells);
  });
  return html("div.scrolls", html("table", html("thead", html("tr", headings)), html("tbody", body)));
}

/** A small label. `tone` is a colour class of page.css: plain, accent, good, warning or critical. */
export const badge = (text, tone = "plain") => html(`span.badge.${tone}`, text);

/** A paragraph of secondary text. */
export const note = (...children) => html("p.muted", ...children);

const flattened = (children) => children.flat(Infinity).filter(Boolean);
