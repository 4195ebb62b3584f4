// The view that lists every run, the newest first.

import { getJson } from "../api.js";
import { liveTag, pager } from "../components/controls.js";
import { inFlightTag } from "../components/in_flight.js";
import { outcomeBar } from "../components/outcomes.js";
import { hasScope, pickScope, scopeControls, scopeNote } from "../components/scope.js";
import { el, setChildren, table } from "../dom.js";
import { counted, formatNumber, formatTime } from "../format.js";
import { region } from "../region.js";
import { href } from "../routes.js";

const HEADINGS = [["Run"], ["Main diagnosis", "wide-only"], ["Outcomes"], ["Turns", "number"], ["Started", "number.wide-only"]];

const pendingCells = () => ["td.verdict.wide-only", "td.bar-cell", "td.number"].map((cell) => el(cell, el("span.muted", "…")));

export function runsView({ params, signal, setBreadcrumbs }) {
  let cells = new Map();
  const file = el("span.muted");
  const scope = pickScope(params);

  function draw({ database, runs, total, next, missing, selection }) {
    setChildren(file, database);
    cells = new Map(runs.map(({ name }) => [name, cells.get(name) ?? pendingCells()]));
    const rows = runs.map((run) =>
      el(
        "tr",
        { "data-row": "" },
        el(
          "td.name",
          el("a", { href: href("run", { run: run.name, ...scope }) }, run.name),
          run.live ? liveTag() : run.kind !== "recording" && el("span.tag", run.kind),
          run.in_flight > 0 && inFlightTag(run.in_flight, run.oldest_age),
        ),
        cells.get(run.name),
        el("td.number.muted.wide-only", formatTime(run.created)),
      ),
    );
    const none = missing ? "This database does not exist yet. Record a run with " : "No runs yet. Record one with ";
    const empty = el("p.empty", total ? `This page is past the last of ${counted(total, "run")}.` : [none, el("code", "turntap run"), ", and it will appear here."]);
    return [
      scopeNote(selection),
      rows.length ? el("div.card.paged", table("runs", HEADINGS, rows)) : (total > 0 || !selection) && empty,
      pager("", params, "start", next),
    ];
  }

  /** Fills in the summaries one run at a time, so that a view opened meanwhile does not wait behind them all. */
  async function summarise() {
    for (const [run, [verdict, outcomes, turns]] of cells) {
      let summary;
      try {
        summary = await getJson("summary", { run, ...scope }, signal);
      } catch (error) { // as when the run was pruned: its old totals go, and the other runs still get theirs
        if (signal.aborted) throw error;
        setChildren(verdict, el("span.problem", error.message));
        for (const cell of [outcomes, turns]) setChildren(cell, el("span.muted", "?"));
        continue;
      }
      const [first, ...others] = [...summary.server_changes, ...summary.diagnoses];
      const whenComplete = summary.turns ? `Nothing wrong${summary.selected ? " in the selection" : ""}` : "No finished turns";
      const noDiagnosis = summary.failed_tasks?.headline ?? el("span.muted", summary.missing ? "Not all checked" : whenComplete);
      setChildren(verdict, first ? [first.headline, first.repaired && el("span.muted", " (repaired)"), others.length > 0 && el("span.muted", ` and ${others.length} more`)] : noDiagnosis);
      setChildren(outcomes, outcomeBar(summary.counts.outcome));
      setChildren(turns, formatNumber(summary.turns));
    }
    return null;
  }

  setBreadcrumbs();
  const list = region(() => getJson("runs", params, signal), draw);
  const summaries = region(summarise, () => null);
  async function refresh() {
    await list.refresh();
    summaries.refresh();
  }
  const controls = hasScope(params) && scopeControls("", params, "All runs");
  return { node: [el("h1", "Runs", file), controls, list.node, summaries.node], open: refresh, refresh };
}
