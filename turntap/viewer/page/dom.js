// Builds elements. A string only ever becomes a text node, so recorded text cannot inject markup.

/** Builds an element: `el("a.big", {href}, "text", child)`. The attributes are optional, and blank children are skipped. */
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
  return setChildren(node, children);
}

export function setChildren(node, ...children) {
  const all = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) if (child) all.append(child);
  node.replaceChildren(all);
  return node;
}

/** Lists `[name, value]` rows, less those that have no value. */
export function definitionList(rows) {
  return el("dl.pairs", rows.map(([name, value]) => value && [el("dt", name), el("dd", value)]));
}

export function table(selector, headings, rows) {
  const head = el("thead", el("tr", headings.map(([text, kind]) => el(kind ? `th.${kind}` : "th", text))));
  return el(`table.${selector}`, head, el("tbody", rows));
}

/** Builds a button that a click replaces with what `build` returns. */
export function showMoreButton(label, build) {
  const click = () => button.replaceWith(setChildren(document.createDocumentFragment(), build()));
  const button = el("button.show-more", { click }, label);
  return button;
}
