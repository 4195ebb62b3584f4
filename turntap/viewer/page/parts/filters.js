// Choosing which of a run's turns to list. The choices arrive with the run's summary.

import { href } from "../address.js";
import { el, fill } from "../dom.js";
import { number } from "../words.js";
import { inOrder, swatch } from "./outcomes.js";

const MENUS = ["finding", "model", "tool"];

export const isFiltered = (params) => ["q", "outcome", "arm", ...MENUS].some((name) => params[name]);

export function filters(params) {
  const address = (changed) => href("run", { ...params, before: null, ...changed });
  const go = (changed) => location.assign(address({ q: search.value, ...changed }));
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

  function offer(counts) {
    for (const menu of menus.filter((each) => each !== document.activeElement)) {
      fillMenu(menu, counts[menu.name] ?? [], params[menu.name]);
    }
    const chips = inOrder(counts.outcome).map(([outcome, count]) => {
      const chosen = outcome === params.outcome;
      const link = { href: address({ outcome: !chosen && outcome }), "aria-current": chosen && "true" };
      return el("a.chip", link, swatch(outcome), outcome, el("span.soft", number(count)));
    });
    fill(legend, chips);
  }

  offer({});
  const clear = isFiltered(params) && el("a.button", { href: href("run", { run: params.run }) }, "Clear");
  const arm = params.arm && el("span.tag", params.arm);
  return { node: el("div.filters", el("div.controls", search, menus, arm, clear), legend), offer };
}

function fillMenu(menu, counts, chosen) {
  const labels = new Map([["", `Any ${menu.name}`], ...(chosen ? [[chosen, chosen]] : [])]);
  for (const [value, count] of counts) if (value) labels.set(value, `${value} (${number(count)})`);
  fill(menu, [...labels].map(([value, label]) => el("option", { value, selected: value === chosen }, label)));
}
