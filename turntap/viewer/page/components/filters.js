// The search box, menus and chips that filter a run's turns. Each count is what a click on it would find.

import { el, setChildren } from "../dom.js";
import { formatNumber } from "../format.js";
import { href } from "../routes.js";
import { changeTag } from "./change_marks.js";
import { sortOutcomes, swatch } from "./outcomes.js";
import { pickScope } from "./scope.js";

const MENUS = ["finding", "model", "tool", "arm"];
const COUNTED = ["outcome", "change", ...MENUS];

export const isFiltered = (params) => ["q", ...COUNTED].some((name) => params[name]);

/** `searchAgain` is called when the reader asks for the search that is already shown. */
export function filters(params, searchAgain) {
  const linkWith = (changed) => href("run", { ...params, before: null, ...changed });
  function go(changed) {
    const link = linkWith({ q: search.value, ...changed });
    if (link === href("run", params)) searchAgain();
    else location.assign(link);
  }
  const search = searchBox(params.q, () => go({}));
  const menus = MENUS.map((name) =>
    el(params[name] ? "select.chosen" : "select", {
      name,
      "aria-label": `Filter by ${name}`,
      change: (event) => go({ [name]: event.target.value }),
    }),
  );
  const legend = el("div.legend");
  let offered = {}; // the summary's counts, which know nothing of the phrase
  let matches = null; // the turns that have the phrase, once all are known
  let shownJson;

  /** Lists a filter's `[value, count]`. The count is null where only another search could tell. */
  function options(name) {
    const listed = new Map(offered[name]);
    if (params[name] && !listed.has(params[name])) listed.set(params[name], offered[name] ? 0 : null);
    if (!params.q) return [...listed];
    if (!matches) return [...listed.keys()].map((value) => [value, null]);
    if (params[name]) return [...listed.keys()].map((value) => [value, value === params[name] ? matches.length : null]);
    const count = (value) => matches.filter((turn) => turn.values[name].includes(value)).length;
    return [...listed.keys()].map((value) => [value, count(value)]).filter(([, found]) => found);
  }

  function chip(name, value, count, label) {
    const chosen = value === params[name];
    const changed = { [name]: !chosen && value };
    // Text that was typed and not yet entered goes along.
    const click = (event) => event.currentTarget.setAttribute("href", linkWith({ q: search.value, ...changed }));
    const link = { href: linkWith(changed), "aria-current": chosen && "true", click };
    return el("a.chip", link, label, count !== null && el("span.muted", formatNumber(count)));
  }

  function draw() {
    const all = Object.fromEntries(COUNTED.map((name) => [name, options(name)]));
    for (const menu of menus.filter((each) => each !== document.activeElement)) {
      fillMenu(menu, all[menu.name], params[menu.name]);
      menu.hidden = menu.name === "arm" && !params.arm && !(offered.arm?.length > 1);
    }
    const json = JSON.stringify([all.outcome, all.change]);
    if (json === shownJson) return;
    shownJson = json;
    setChildren(
      legend,
      sortOutcomes(all.outcome).map(([outcome, count]) => chip("outcome", outcome, count, [swatch(outcome), outcome])),
      all.change.map(([change, count]) => chip("change", change, count, changeLabel(change))),
    );
  }

  draw();
  for (const menu of menus) menu.addEventListener("blur", draw);
  const clear = isFiltered(params) && el("a.button", { href: href("run", { run: params.run, ...pickScope(params) }) }, "Clear");
  return {
    node: el("div.filters", el("div.controls", search, menus, clear), legend),
    setCounts(counts) {
      offered = counts;
      draw();
    },
    setMatches(turns) {
      matches = turns;
      draw();
    },
  };
}

function changeLabel(value) {
  const [change, rate] = value.split(":");
  return [changeTag(change), rate && `by ${rate}`];
}

function searchBox(phrase, submit) {
  const box = el("input", {
    type: "search",
    name: "q",
    value: phrase,
    placeholder: "Search requests and replies",
    "aria-label": "Search requests and replies",
    "data-key": "/",
    keydown: (event) => event.key === "Enter" && !event.isComposing && submit(),
    input() {
      if (box.value || !phrase || box.dataset.emptied) return;
      box.dataset.emptied = "true";
      submit();
    },
  });
  // The last view's box stays on screen while this view loads, and the reader may go on typing in it.
  const last = document.querySelector(".filters input[name=q]");
  if (last?.dataset.emptied) box.value = last.value;
  last?.addEventListener("input", () => (box.value = last.value));
  return box;
}

function fillMenu(menu, counts, chosen) {
  const labels = new Map([["", `Any ${menu.name}`]]);
  for (const [value, count] of counts) if (value) labels.set(value, count === null ? value : `${value} (${formatNumber(count)})`);
  setChildren(menu, [...labels].map(([value, label]) => el("option", { value, selected: value === chosen }, label)));
}
