// Building elements. A string only ever becomes a text node.

/** `el("a.big", {href}, "text", child)`. The attributes are optional, and blank children are skipped. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(node.style, value);
    else if (typeof value === "function") node.addEventListener(name, value);
    else if (value != null && value !== false) node.setAttribute(name, value);
  }
  return fill(node, children);
}

export function fill(node, ...children) {
  const all = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) if (child) all.append(child);
  node.replaceChildren(all);
  return node;
}

/** Names and values, less the pairs that have no value. */
export function pairs(rows) {
  return el("dl.pairs", rows.map(([name, value]) => value && [el("dt", name), el("dd", value)]));
}

export function table(selector, headings, rows) {
  const head = el("thead", el("tr", headings.map(([text, kind]) => el(kind ? `th.${kind}` : "th", text))));
  return el(`table.${selector}`, head, el("tbody", rows));
}

/** A button that gives way to what `build` returns. */
export function unfold(label, build) {
  const click = () => button.replaceWith(fill(document.createDocumentFragment(), build()));
  const button = el("button.unfold", { click }, label);
  return button;
}
