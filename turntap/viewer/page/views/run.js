// The view of one run: its turns in flight, its diagnoses, its rates, and its episodes or the turns that a filter finds.

import { getJson } from "../api.js";
import { changeLegend } from "../components/change_marks.js";
import { liveTag } from "../components/controls.js";
import { diagnoses } from "../components/diagnoses.js";
import { filters, isFiltered } from "../components/filters.js";
import { inFlightSection } from "../components/in_flight.js";
import { markLegend } from "../components/outcomes.js";
import { rates } from "../components/rates.js";
import { episodeList, turnList } from "../components/run_lists.js";
import { runPanels } from "../components/run_panels.js";
import { hasScope, pickScope, scopeControls, scopeNote } from "../components/scope.js";
import { el, setChildren } from "../dom.js";
import { counted, joined } from "../format.js";
import { region } from "../region.js";
import { href } from "../routes.js";

const PATIENCE_MS = 200; // how long a summary or a search may hold up the first view, so that a small run does not jump

export function runView(context) {
  const { params, signal, place, setBreadcrumbs } = context;
  const { run } = params;
  const route = { run, ...pickScope(params) };
  const [totals, live, changes] = [el("span.muted"), el("span"), el("span.mark-legend.muted.change-legend")];
  const filtered = isFiltered(params);
  const filterBar = filters(params, () => list.refresh());
  setBreadcrumbs([run, href("run", route)]);

  function drawActivity(found) {
    body.hidden = totals.hidden = false;
    setChildren(live, found.live && liveTag());
    return inFlightSection(found);
  }

  /** Takes away all that was shown of a run that can no longer be read, as after a prune. */
  function hideRun() {
    body.hidden = totals.hidden = true;
    setChildren(live);
  }

  function drawSummary(found) {
    setChildren(totals, joined(counted(found.episodes, "episode"), counted(found.turns, "turn")));
    setChildren(changes, !filtered && found.counts.change.length > 0 && changeLegend());
    filterBar.setCounts(found.counts);
    return filtered ? params.arm && rates(found, route, params.arm) : [diagnoses(found), rates(found, route)];
  }

  function forgetSummary() {
    setChildren(totals);
    filterBar.setCounts({});
  }

  function drawSelection({ message }) {
    results.hidden = false;
    return scopeNote(message);
  }

  const loadSelection = async () => (hasScope(params) ? getJson("selection", route, signal) : {});
  const selection = region(loadSelection, drawSelection, null, () => (results.hidden = true)); // a bad time is told once
  const activity = region(() => getJson("activity", { run }, signal), drawActivity, null, hideRun);
  const summary = region(() => getJson("summary", params, signal), drawSummary, !filtered && "Diagnosing…", forgetSummary);
  const panels = runPanels(params, signal, filtered || hasScope(params)); // they cover the whole run
  const list = filtered ? turnList(context, filterBar.setMatches) : episodeList(context);
  const episodeTurns = params.episode && !filtered && turnList({ ...context, place: (place.turns ??= {}) }, () => {});
  const newest = params.before && el("a", { href: href("run", { ...params, before: null }) }, "← Newest");
  const results = el(
    "div",
    panels.node,
    summary.node,
    el(
      "section.paged",
      el("h2", filtered ? "Turns" : "Episodes", el("span.muted", "newest first"), newest, !filtered && markLegend(), changes),
      filterBar.node,
      list.node,
    ),
    episodeTurns && el("section", el("h2", "Turns", el("span.muted", "newest first")), episodeTurns.node),
  );
  const body = el("div", scopeControls("run", params, "Whole run"), selection.node, results);

  return {
    node: [el("h1", el("span.name", run), totals, live), activity.node, body],
    async open() {
      const listed = list.refresh();
      await Promise.all([activity.refresh(), selection.refresh(), !filtered && listed]);
      const loaded = Promise.all([listed, summary.refresh(), panels.refresh(), episodeTurns && episodeTurns.refresh()]);
      const isReturn = place.scrollY > 0; // its position needs the whole page
      await (isReturn ? loaded : Promise.race([loaded, new Promise((resolve) => setTimeout(resolve, PATIENCE_MS))]));
    },
    refresh() {
      for (const part of [activity, selection, list, summary, panels, episodeTurns].filter(Boolean)) part.refresh();
    },
  };
}
