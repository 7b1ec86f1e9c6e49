// Building elements. A string only ever becomes a text node, so users' text stays text.

export const byId = (id) => document.getElementById(id);

/** `html("td.number", { title }, "text", child)`. The attributes are optional, and empty children are left out. */
export function html(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  if (classes.length) element.classList.add(...classes);
  element.append(...present(rest));
  return Object.assign(element, attributes);
}

export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...present(children));
  return element;
}

/** Replace the content only if it differs, so that a selection or a scroll position outlasts a refresh. */
export function show(target, ...children) {
  const [fresh, old] = [present(children), target.childNodes];
  if (fresh.length !== old.length || fresh.some((node, n) => !node.isEqualNode(old[n]))) {
    target.replaceChildren(...fresh);
  }
}

/** Each column is its heading, a function from a row to a cell's content, and optionally the cells' class. */
export function table(columns, rows) {
  const cell = (tag, kind, content) => html(kind ? `${tag}.${kind}` : tag, content);
  const head = html(
    "tr",
    columns.map(([heading, , kind]) => cell("th", kind, heading)),
  );
  const body = rows.map((row) =>
    html(
      "tr",
      columns.map(([, content, kind]) => cell("td", kind, content(row))),
    ),
  );
  return html("div.scrolls", html("table", html("thead", head), html("tbody", body)));
}

export const badge = (text, tone = "plain") => html(`span.badge.${tone}`, text);
export const note = (...parts) => html("p.muted", ...parts);

const present = (children) => children.flat(Infinity).filter(Boolean);
