// A list that the server sends in pages and a button makes longer. A refresh, or Back, keeps all that was loaded.

import { el, setChildren } from "./dom.js";
import { redraw, throttled } from "./region.js";

const MAX_CALLS = 25; // for one click, while a search finds too few rows
const MAX_GROWTH = 200; // after so many live rows, the oldest ones give way

/**
 * `load({before, oldest})` gives `{rows, looked, next}`, and each row has an `id` and a `started`.
 * `describe({rows, looked, next, loading})` is called with each change, and gives the text under the list.
 * `place` keeps how far the list was loaded.
 */
export function growingList({ load, drawRow, describe, pageSize, moreLabel, place }) {
  const [card, status, problem] = [el("div.card"), el("div.muted.list-status"), el("div")];
  const more = el("button.button", { click: () => inTurn(extend) }, moreLabel);
  const footer = el("div.pager", status);
  const drawn = new Map(); // each row's node and data, by its id
  let list = null; // what is loaded
  let queue = Promise.resolve();

  /** Runs one load after another, so that a refresh never undoes a click. */
  function inTurn(task) {
    const showProblem = (error) => {
      if (error.name === "AbortError") return;
      if (list) show(false);
      else setChildren(status);
      setChildren(problem, el("p.problem", { role: "alert" }, error.message));
    };
    return (queue = queue.then(task).then(() => setChildren(problem), showProblem));
  }

  async function withNextPage(loaded, oldest = null) {
    const page = await load({ before: loaded?.next, oldest });
    return { rows: [...(loaded?.rows ?? []), ...page.rows], looked: (loaded?.looked ?? 0) + page.looked, next: page.next };
  }

  async function extend() {
    if (list && !list.next) return;
    const wanted = (list?.rows.length ?? 0) + pageSize;
    for (let calls = 0; calls < MAX_CALLS && (!list || (list.next && list.rows.length < wanted)); calls++) {
      show(true);
      list = await withNextPage(list);
      place.list = { oldest: list.next, length: Math.max(list.rows.length, pageSize) };
    }
    show(false);
  }

  async function reload() {
    if (!place.list) return extend();
    const { oldest, length } = place.list;
    let fresh = null;
    do fresh = await withNextPage(fresh, oldest);
    while (fresh.next > oldest && fresh.rows.length < length + MAX_GROWTH);
    list = fresh;
    show(false);
  }

  function show(loading) {
    const { rows = [], looked = 0, next = null } = list ?? {};
    showRows(rows.toSorted((a, b) => b.started - a.started)); // pages come in the order in which requests ended
    setChildren(status, describe({ rows, looked, next, loading }));
    more.ariaDisabled = loading;
    if (!next) more.remove();
    else if (!more.parentNode) footer.append(more);
  }

  /** Leaves a row's node where it is, so that the browser keeps it still on screen when rows come above it. */
  function showRows(rows) {
    const ids = new Set(rows.map((row) => row.id));
    for (const [id, { node }] of drawn) if (!ids.has(id) && drawn.delete(id)) node.remove();
    let following = card.firstChild;
    for (const row of rows) {
      const json = JSON.stringify(row);
      const { node = el("div"), json: shownJson } = drawn.get(row.id) ?? {};
      if (json !== shownJson) redraw(node, drawRow(row));
      drawn.set(row.id, { node, json });
      if (node === following) following = node.nextSibling;
      else card.insertBefore(node, following);
    }
  }

  return { node: [card, footer, problem], refresh: throttled(() => inTurn(reload)) };
}
