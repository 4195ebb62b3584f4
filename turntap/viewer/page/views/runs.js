// Every run, the newest first.

import { href } from "../address.js";
import { ask } from "../api.js";
import { el, fill, table } from "../dom.js";
import { liveTag, pager } from "../parts/controls.js";
import { bar } from "../parts/outcomes.js";
import { region } from "../region.js";
import { moment, number } from "../words.js";

const HEADINGS = [["Run"], ["Main diagnosis", "wide"], ["Outcomes"], ["Turns", "figure"], ["Started", "figure.wide"]];

const pendingCells = () => ["td.verdict.wide", "td.spread", "td.figure"].map((cell) => el(cell, el("span.soft", "…")));

export function runsView({ params, signal, setTrail }) {
  let cells = new Map();

  function draw({ database, runs, next }) {
    cells = new Map(runs.map(({ name }) => [name, cells.get(name) ?? pendingCells()]));
    const rows = runs.map((run) =>
      el(
        "tr",
        { "data-row": "" },
        el(
          "td.name",
          el("a", { href: href("run", { run: run.name }) }, run.name),
          run.live ? liveTag() : run.kind !== "recording" && el("span.tag", run.kind),
        ),
        cells.get(run.name),
        el("td.figure.soft.wide", moment(run.created)),
      ),
    );
    const empty = el("p.nothing", "No runs yet. Record one with ", el("code", "turntap run"), ", and it will appear here.");
    return [
      el("h1", "Runs", el("span.soft", database)),
      rows.length ? el("div.card.paged", table("runs", HEADINGS, rows)) : empty,
      pager("", params, "start", next),
    ];
  }

  /** One run at a time, so that a view opened meanwhile does not wait behind them all. */
  async function summarise() {
    for (const [run, [verdict, outcomes, turns]] of cells) {
      const summary = await ask("summary", { run }, signal);
      const [first, ...others] = summary.diagnoses;
      const clear = el("span.soft", summary.turns ? "Nothing wrong" : "No turns");
      fill(verdict, first ? [first.headline, others.length > 0 && el("span.soft", ` and ${others.length} more`)] : clear);
      fill(outcomes, bar(summary.counts.outcome));
      fill(turns, number(summary.turns));
    }
    return null;
  }

  setTrail();
  const list = region(() => ask("runs", params, signal), draw);
  const summaries = region(summarise, () => null);
  async function refresh() {
    await list.refresh();
    summaries.refresh();
  }
  return { node: [list.node, summaries.node], open: refresh, refresh };
}
