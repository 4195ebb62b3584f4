// A run: its diagnoses, its rates, and its episodes or the turns that a filter finds.

import { href } from "../address.js";
import { ask } from "../api.js";
import { el, fill } from "../dom.js";
import { liveTag, pager } from "../parts/controls.js";
import { diagnoses, rates } from "../parts/diagnoses.js";
import { filters, isFiltered } from "../parts/filters.js";
import { cues, named, strip } from "../parts/outcomes.js";
import { region } from "../region.js";
import { counted, joined, moment, shortId } from "../words.js";

const PATIENCE = 200; // milliseconds for which a summary may hold up the first view, so that a small run does not jump

export function runView({ params, signal, setTrail }) {
  const { run } = params;
  const [totals, live] = [el("span.soft"), el("span")];
  const filtered = isFiltered(params);
  const chooser = filters(params);
  setTrail([run, href("run", { run })]);

  function drawSummary(found) {
    fill(totals, joined(counted(found.episodes, "episode"), counted(found.turns, "turn")));
    chooser.offer(found.counts);
    return !filtered && [diagnoses(found), rates(found, run)];
  }

  function drawEpisodes(found) {
    fill(live, found.live && liveTag());
    const rows = found.episodes.map(episodeRow);
    return [rows.length ? el("div.card", rows) : el("p.nothing", "No episodes yet."), pager("run", params, "before", found.next)];
  }

  const summary = region(() => ask("summary", { run }, signal), drawSummary, !filtered && "Diagnosing…");
  const list = filtered
    ? region(() => ask("search", params, signal), (found) => matches(found, params, signal))
    : region(() => ask("episodes", params, signal), drawEpisodes);

  return {
    node: [
      el("h1", el("span.name", run), totals, live),
      summary.node,
      el(
        "section.paged",
        el("h2", filtered ? "Turns" : "Episodes", el("span.soft", "newest first"), !filtered && cues()),
        chooser.node,
        list.node,
      ),
    ],
    async open() {
      await list.refresh();
      await Promise.race([summary.refresh(), new Promise((resolve) => setTimeout(resolve, PATIENCE))]);
    },
    refresh() {
      if (!params.q) list.refresh(); // a search keeps the stretches that were asked for
      summary.refresh();
    },
  };
}

function episodeRow(episode) {
  const facts = joined(episode.label, episode.model, episode.channel !== "native" && episode.channel);
  return el(
    episode.total > 20 ? "div.episode.long" : "div.episode",
    { "data-row": "" },
    strip(episode),
    el("a.task", { href: href("turn", { id: episode.id }), tabindex: -1 }, episode.task || shortId(episode.id)),
    el("span.facts.soft", facts),
    el("span.figure.soft.wide", counted(episode.total, "turn")),
    el("span.figure.soft.wide", moment(episode.started)),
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
      named(turn.outcome),
      el("span.what", turn.excerpt ? [before, el("mark", phrase), after] : [turn.note && el("b", turn.note), turn.evidence]),
      el("span.facts.soft.wide", turn.model),
      el("span.figure.soft.wide", moment(turn.started)),
    ),
  );
}

/** The server searches a bounded stretch at a time, and the reader asks for the next. */
function matches(first, params, signal) {
  const [rows, foot] = [el("div.card"), el("div.pager")];
  let looked = 0;
  function add(found) {
    looked += found.looked;
    rows.append(...found.turns.map(matchRow));
    const click = (event) => {
      event.target.disabled = true;
      ask("search", { ...params, before: found.next }, signal).then(add, (error) => fill(foot, el("p.problem", error.message)));
    };
    const count = `${counted(rows.childElementCount, "turn")} found`;
    const reach = found.next ? (params.q ? ` in the newest ${counted(looked, "turn")}` : " so far") : "";
    fill(foot, el("span.soft", count + reach), found.next && el("button.button", { click }, "Look further"));
  }
  add(first);
  return [rows, foot];
}
