// The view of one run: its diagnoses, its rates, and its episodes or the turns that a filter finds.

import { getJson } from "../api.js";
import { liveTag, pager } from "../components/controls.js";
import { diagnoses, rates } from "../components/diagnoses.js";
import { filters, isFiltered } from "../components/filters.js";
import { episodeStrip, markLegend, outcomeLabel } from "../components/outcomes.js";
import { el, setChildren } from "../dom.js";
import { counted, formatTime, joined, shortId } from "../format.js";
import { region } from "../region.js";
import { href } from "../routes.js";

const SUMMARY_WAIT_MS = 200; // how long a summary may hold up the first view, so that a small run does not jump

export function runView({ params, signal, setBreadcrumbs }) {
  const { run } = params;
  const [totals, live] = [el("span.muted"), el("span")];
  const filtered = isFiltered(params);
  const filterBar = filters(params);
  setBreadcrumbs([run, href("run", { run })]);

  function drawSummary(found) {
    setChildren(totals, joined(counted(found.episodes, "episode"), counted(found.turns, "turn")));
    filterBar.setCounts(found.counts);
    return !filtered && [diagnoses(found), rates(found, run)];
  }

  function drawEpisodes(found) {
    setChildren(live, found.live && liveTag());
    const rows = found.episodes.map((episode) => episodeRow(episode, run));
    return [rows.length ? el("div.card", rows) : el("p.empty", "No episodes yet."), pager("run", params, "before", found.next)];
  }

  const summary = region(() => getJson("summary", { run }, signal), drawSummary, !filtered && "Diagnosing…");
  const list = filtered
    ? region(() => getJson("search", params, signal), (found) => searchResults(found, params, signal))
    : region(() => getJson("episodes", params, signal), drawEpisodes);

  return {
    node: [
      el("h1", el("span.name", run), totals, live),
      summary.node,
      el(
        "section.paged",
        el("h2", filtered ? "Turns" : "Episodes", el("span.muted", "newest first"), !filtered && markLegend()),
        filterBar.node,
        list.node,
      ),
    ],
    async open() {
      await list.refresh();
      await Promise.race([summary.refresh(), new Promise((resolve) => setTimeout(resolve, SUMMARY_WAIT_MS))]);
    },
    refresh() {
      if (!params.q) list.refresh(); // a search keeps the pages that were loaded
      summary.refresh();
    },
  };
}

function episodeRow(episode, run) {
  const result = episode.result && `${episode.result.succeeded ? "succeeded" : "failed"} (${episode.result.ending})`;
  const facts = joined(episode.side_call, result, episode.model, episode.channel !== "native" && episode.channel);
  const label = episode.label && el("a", { href: href("run", { run, episode: episode.label }), tabindex: -1 }, episode.label);
  return el(
    episode.total > 20 ? "div.episode.long" : "div.episode",
    { "data-row": "" },
    episodeStrip(episode),
    el("a.task", { href: href("turn", { id: episode.id }), tabindex: -1 }, episode.task || shortId(episode.id)),
    el("span.facts.muted", label && [label, " · "], facts),
    el("span.number.muted.wide-only", counted(episode.total, "turn")),
    el("span.number.muted.wide-only", formatTime(episode.started)),
  );
}

function matchRow(turn) {
  const [before, phrase, after] = turn.excerpt ?? [];
  return el(
    "div",
    { "data-row": "" },
    el(
      "a.match",
      { href: href("turn", { id: turn.id }) },
      outcomeLabel(turn.outcome),
      el("span.match-text", turn.excerpt ? [before, el("mark", phrase), after] : [turn.note && el("b", turn.note), turn.evidence]),
      el("span.facts.muted.wide-only", turn.model),
      el("span.number.muted.wide-only", formatTime(turn.started)),
    ),
  );
}

/** Lists the turns found. The server searches a bounded number at a time, and a button loads the next. */
function searchResults(first, params, signal) {
  const [rows, footer] = [el("div.card"), el("div.pager")];
  let examined = 0;
  function add(found) {
    examined += found.looked;
    rows.append(...found.turns.map(matchRow));
    const click = (event) => {
      event.target.disabled = true;
      getJson("search", { ...params, before: found.next }, signal).then(add, (error) => setChildren(footer, el("p.problem", error.message)));
    };
    const count = `${counted(rows.childElementCount, "turn")} found`;
    const scope = params.q ? ` in the newest ${counted(examined, "turn")}` : " so far";
    setChildren(footer, el("span.muted", found.next ? count + scope : count), found.next && el("button.button", { click }, "Look further"));
  }
  add(first);
  return [rows, footer];
}
