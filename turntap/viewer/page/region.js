// A region is a part of the page that loads one endpoint's data, and is drawn again only when that data changes.

import { el, setChildren } from "./dom.js";

const PAUSE_FACTOR = 2; // after a load, wait this many times as long as it took before loading again

/** `waiting` is shown until the first load ends. `failed` is called with the error of a load that fails. */
export function region(load, draw, waiting = null, failed = null) {
  const node = el("div.region", waiting && el("p.waiting", waiting));
  let shownJson;

  async function update() {
    try {
      const data = await load();
      const json = JSON.stringify(data);
      if (json !== shownJson) redraw(node, draw(data));
      shownJson = json;
    } catch (error) {
      if (error.name === "AbortError") return;
      setChildren(node, el("p.problem", { role: "alert" }, error.message));
      failed?.(error);
      shownJson = undefined;
    }
  }

  return { node, refresh: throttled(update) };
}

/** Wraps `update` so that it never runs twice at once. Calls that come meanwhile lead to one more run, after a pause. */
export function throttled(update) {
  let busy, stale;
  return async function refresh() {
    stale = Boolean(busy);
    if (busy) return;
    busy = true;
    const start = performance.now();
    await update();
    const afterPause = () => {
      busy = false;
      if (stale) refresh();
    };
    setTimeout(afterPause, PAUSE_FACTOR * (performance.now() - start));
  };
}

/** Replaces the children, but keeps the keyboard's focus and whatever the reader opened or closed. */
export function redraw(node, children) {
  const focused = node.contains(document.activeElement) && document.activeElement.getAttribute("href");
  const allDetails = () => [...node.querySelectorAll("details[data-name]")];
  const open = new Map(allDetails().map((details) => [details.dataset.name, details.open]));
  setChildren(node, children);
  for (const details of allDetails()) details.open = open.get(details.dataset.name) ?? details.open;
  if (focused) node.querySelector(`[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}
