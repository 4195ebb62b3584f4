// A part of the page that shows one answer, and is drawn again only when that answer changes.

import { el, fill } from "./dom.js";

const REST = 2; // after an answer, wait this many times as long as it took before asking again

export function region(load, draw, waiting = null) {
  const node = el("div.region", waiting && el("p.waiting", waiting));
  let shown, busy, stale;

  async function update() {
    try {
      const data = await load();
      const written = JSON.stringify(data);
      if (written !== shown) redraw(node, draw(data));
      shown = written;
    } catch (error) {
      if (error.name !== "AbortError") fill(node, el("p.problem", { role: "alert" }, error.message));
      shown = undefined;
    }
  }

  async function refresh() {
    stale = Boolean(busy);
    if (busy) return;
    busy = true;
    const start = performance.now();
    await update();
    const rested = () => {
      busy = false;
      if (stale) refresh();
    };
    setTimeout(rested, REST * (performance.now() - start));
  }

  return { node, refresh };
}

/** Keeps the keyboard's place, and whatever the reader opened or closed. */
function redraw(node, children) {
  const focused = node.contains(document.activeElement) && document.activeElement.getAttribute("href");
  const folds = () => [...node.querySelectorAll("details[data-name]")];
  const open = new Map(folds().map((fold) => [fold.dataset.name, fold.open]));
  fill(node, children);
  for (const fold of folds()) fold.open = open.get(fold.dataset.name) ?? fold.open;
  if (focused) node.querySelector(`[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}
