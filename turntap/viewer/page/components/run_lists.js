// The two lists on a run's page: its episodes, and the turns that a filter or a search finds.

import { getJson } from "../api.js";
import { el } from "../dom.js";
import { counted, formatNumber, formatTime, joined, shortId } from "../format.js";
import { growingList } from "../growing_list.js";
import { href } from "../routes.js";
import { changeTag } from "./change_marks.js";
import { episodeStrip, outcomeLabel } from "./outcomes.js";
import { hasScope } from "./scope.js";

function loader(endpoint, field, params, signal) {
  return async ({ before = params.before, oldest }) => {
    const page = await getJson(endpoint, { ...params, before, oldest }, signal);
    return { rows: page[field], looked: page.looked ?? 0, next: page.next };
  };
}

export function episodeList({ params, signal, place }) {
  const none = params.before ? "No older episodes." : hasScope(params) ? "No episode is selected." : "No episode has a finished turn yet.";
  return growingList({
    load: loader("episodes", "episodes", params, signal),
    drawRow: (episode) => episodeRow(episode, params.run),
    describe: ({ rows, loading }) => (loading ? "Loading…" : !rows.length && el("p.empty", none)),
    pageSize: 30,
    moreLabel: "Older episodes",
    place,
  });
}

/** `setMatches` is given all the turns that match, or null while some are not known. */
export function turnList({ params, signal, place }, setMatches) {
  function describe({ rows, looked, next, loading }) {
    setMatches(loading || next || params.before ? null : rows);
    const count = `${counted(rows.length, "turn")} found`;
    if (loading) return looked ? `Searching… ${formatNumber(rows.length)} found in ${counted(looked, "turn")}` : "Searching…";
    if (!next) return count;
    return params.q ? `${count} in the newest ${counted(looked, "turn")}` : `${count} so far`;
  }
  const load = loader("search", "turns", params, signal);
  return growingList({ load, drawRow: matchRow, describe, pageSize: 50, moreLabel: "Look further", place });
}

function episodeRow(episode, run) {
  const result = episode.result && `${episode.result.succeeded ? "succeeded" : "failed"} (${episode.result.ending})`;
  const label = episode.label && el("a", { href: href("run", { run, episode: episode.label }), tabindex: -1 }, episode.label);
  return el(
    episode.total > 17 ? "div.episode.long" : "div.episode",
    { "data-row": "" },
    episodeStrip(episode),
    el("a.task", { href: href("episode", { id: episode.id, top: 1 }) }, episode.task || shortId(episode.id)),
    el("span.facts.muted", { title: episode.model }, label && [label, " · "], joined(episode.side_call, result, episode.arm)),
    el("span.number.muted.wide-only", counted(episode.total, "turn")),
    el("span.number.muted.wide-only", formatTime(episode.started)),
  );
}

function matchRow(turn) {
  const [before, phrase, after] = turn.excerpt ?? [];
  const text = turn.excerpt ? [before, el("mark", phrase), after] : [turn.note && el("b", turn.note), turn.evidence];
  return el(
    "div",
    { "data-row": "" },
    el(
      "a.match",
      { href: href("turn", { id: turn.id }) },
      outcomeLabel(turn.outcome),
      el("span.match-text", turn.change && changeTag(turn.change), text),
      el("span.facts.muted", { title: turn.model }, turn.arm),
      el("span.number.muted.wide-only", formatTime(turn.started)),
    ),
  );
}
