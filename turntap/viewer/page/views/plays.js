// The view of a study's plays. Opening one loads its task, and what the harness printed.

import { getJson } from "../api.js";
import { pager } from "../components/controls.js";
import { foldedText } from "../components/text.js";
import { definitionList, el } from "../dom.js";
import { counted, formatDuration, formatNumber, joined } from "../format.js";
import { region } from "../region.js";
import { href } from "../routes.js";

export function playsView({ params, signal, setBreadcrumbs }) {
  const { run, group, row } = params;
  const outputs = new Map(); // a finished play never changes, so its output outlasts a redraw
  setBreadcrumbs([run, href("run", { run })], ["Plays", href("plays", { run })]);

  function playRow(play) {
    if (!outputs.has(play.id)) outputs.set(play.id, region(() => getJson("play", { run, play: play.id }, signal), drawOutput, "Loading…"));
    const output = outputs.get(play.id);
    const status = play.exit_status === null ? "stopped" : `exit status ${play.exit_status}`;
    const turns = counted(play.turns, "turn");
    return el(
      "details.play",
      { "data-row": "", "data-name": play.id, toggle: (event) => event.target.open && output.refresh() },
      el(
        "summary",
        el("span.tag", { "data-verdict": play.verdict }, play.verdict),
        el("b", play.label),
        el("span.muted.about-play", joined(!group && play.arm, ...play.rows, status, formatDuration(play.seconds))),
        play.episode ? el("a.number", { href: href("episode", { id: play.episode, top: 1 }) }, turns) : el("span.number.muted", turns),
      ),
      output.node,
    );
  }

  function draw({ counts, found, plays, next }) {
    const chip = (value, label, count) =>
      el("a.chip", { href: href("plays", { run, group, row: value }), "aria-current": value === row && "true" }, label, el("span.muted", formatNumber(count)));
    const total = counts.succeeded + counts.failed;
    const chips = [chip(undefined, "all", total), Object.entries(counts).map(([name, count]) => chip(name, name, count))];
    return [
      el("h1", "Plays", el("span.muted", group ?? run), group && el("a.every-arm", { href: href("plays", { run, row }) }, "Every arm")),
      el("div.legend", chips, row && !Object.hasOwn(counts, row) && chip(row, row, found)),
      plays.length ? el("div.card.paged", plays.map(playRow)) : el("p.empty", total || group ? "No play matches." : "This run has no finished play."),
      pager("plays", params, "start", next, ["First", "More"]),
    ];
  }

  const list = region(() => getJson("plays", params, signal), draw);
  return { node: list.node, open: list.refresh, refresh: list.refresh };
}

function drawOutput({ task, output }) {
  return definitionList([
    ["Task", foldedText(task, "pre")],
    ["Output", output ? el("div.play-output", foldedText(output, "pre")) : el("span.muted", "The harness printed nothing.")],
  ]);
}
