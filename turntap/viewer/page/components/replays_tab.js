// Draws a turn's Replays tab.

import { el } from "../dom.js";
import { formatDuration, joined } from "../format.js";
import { href } from "../routes.js";
import { changeTag } from "./change_marks.js";
import { pager, turnLink } from "./controls.js";
import { reply } from "./messages.js";
import { outcomeLabel } from "./outcomes.js";
import { evidence, verdictTags } from "./verdict.js";

const emptyNote = (text) => el("p.empty", text);

export function replays({ original, source, replays: found, next }, params) {
  if (!found.length) return emptyNote(["This turn has no replays yet. Make one with ", el("code", "turntap replay"), "."]);
  const column = (turn) =>
    el(
      "article.card.column",
      { "aria-current": turn.id.startsWith(params.id) && "true" },
      el(
        "header",
        el("h3", turn === source ? "Source" : "Replay", turnLink(turn.id)),
        turn !== source && turn.source_turn !== original && el("span.muted", "of the replay ", turnLink(turn.source_turn)),
        el("b", { title: turn.arm }, joined(turn.model, turn.channel)),
        el("span.muted", joined(turn.stack, formatDuration(turn.latency), turn.repeat > 1 && `repeat ${turn.repeat}`)),
        el("a.facts", { href: href("run", { run: turn.run }) }, turn.run),
      ),
      el("div.column-verdict", el("p.tags", outcomeLabel(turn.outcome), changeTag(turn.change), verdictTags(turn)), evidence(turn)),
      reply(turn.reply),
    );
  return [
    el("div.side-by-side.paged", source ? column(source) : emptyNote("The source turn was pruned."), el("div.columns", found.map(column))),
    pager("turn", params, "start", next, ["First", "More"]),
  ];
}
