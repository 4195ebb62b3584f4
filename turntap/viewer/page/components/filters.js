// The search box and menus that filter a run's turns. The menus' items arrive with the run's summary.

import { el, setChildren } from "../dom.js";
import { formatNumber } from "../format.js";
import { href } from "../routes.js";
import { sortOutcomes, swatch } from "./outcomes.js";

const MENUS = ["finding", "model", "tool"];

export const isFiltered = (params) => ["q", "outcome", "arm", "episode", ...MENUS].some((name) => params[name]);

export function filters(params) {
  const linkWith = (changed) => href("run", { ...params, before: null, ...changed });
  const go = (changed) => location.assign(linkWith({ q: search.value, ...changed }));
  const search = el("input", {
    type: "search",
    name: "q",
    value: params.q,
    placeholder: "Search requests and replies",
    "aria-label": "Search requests and replies",
    "data-key": "/",
    keydown: (event) => event.key === "Enter" && go({}),
  });
  const menus = MENUS.map((name) =>
    el("select", { name, "aria-label": `Filter by ${name}`, change: (event) => go({ [name]: event.target.value }) }),
  );
  const legend = el("div.legend");

  function setCounts(counts) {
    for (const menu of menus.filter((each) => each !== document.activeElement)) {
      fillMenu(menu, counts[menu.name] ?? [], params[menu.name]);
    }
    const chips = sortOutcomes(counts.outcome).map(([outcome, count]) => {
      const chosen = outcome === params.outcome;
      const link = { href: linkWith({ outcome: !chosen && outcome }), "aria-current": chosen && "true" };
      return el("a.chip", link, swatch(outcome), outcome, el("span.muted", formatNumber(count)));
    });
    setChildren(legend, chips);
  }

  setCounts({});
  const clear = isFiltered(params) && el("a.button", { href: href("run", { run: params.run }) }, "Clear");
  const tags = [params.arm, params.episode].map((value) => value && el("span.tag", value));
  return { node: el("div.filters", el("div.controls", search, menus, tags, clear), legend), setCounts };
}

function fillMenu(menu, counts, chosen) {
  const labels = new Map([["", `Any ${menu.name}`], ...(chosen ? [[chosen, chosen]] : [])]);
  for (const [value, count] of counts) if (value) labels.set(value, `${value} (${formatNumber(count)})`);
  setChildren(menu, [...labels].map(([value, label]) => el("option", { value, selected: value === chosen }, label)));
}
