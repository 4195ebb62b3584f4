// Draws outcomes: a mark for a turn, a strip of marks for an episode, and a bar for a run.

import { el } from "../dom.js";
import { formatNumber, joined } from "../format.js";
import { href } from "../routes.js";

const SIGNS = { // each outcome has a sign or a shape of its own, so colour is never the only cue
  native_call: "",
  text_call: "t",
  no_call: "",
  malformed_call: "?",
  empty: "0",
  rejection: "×",
  server_error: "!",
  timeout: "…",
  cancelled: "–",
  retry_exhaustion: "↻",
};

export function sortOutcomes(counts) {
  const found = new Map(counts);
  return Object.keys(SIGNS).filter((outcome) => found.has(outcome)).map((outcome) => [outcome, found.get(outcome)]);
}

export function swatch(outcome, extra = "") {
  return el(`span.mark${extra}`, { "data-outcome": outcome, "data-sign": SIGNS[outcome], "aria-hidden": "true" });
}

export const outcomeLabel = (outcome) => el("span.named", swatch(outcome), outcome);

export function markLegend() {
  const meanings = [[".flagged", "finding or invalid call"], [".minor", "minor finding"], [".retried", "retried"]];
  return el("span.mark-legend.muted", meanings.map(([className, text]) => el("span.named", swatch("native_call", className), text)));
}

export function outcomeBar(counts) {
  const parts = sortOutcomes(counts).filter(([, count]) => count);
  const label = parts.map(([outcome, count]) => `${formatNumber(count)} ${outcome}`).join(", ");
  const pieces = parts.map(([outcome, count]) => el("span", { "data-outcome": outcome, style: { flexGrow: count } }));
  return el("span.bar", { role: "img", title: label, "aria-label": label }, pieces);
}

/** Draws a mark for each turn. `current` is the id of the open turn, and `inherited` the parameters for each link. */
export function episodeStrip(episode, current = null, inherited = {}) {
  const tabStop = current ?? episode.turns[0].id;
  const marks = episode.turns.map((turn, index) => {
    const label = joined(`Turn ${formatNumber(episode.earlier + index + 1)}`, turn.outcome, turn.change, turn.note);
    return el(`a.mark${turn.flagged ? ".flagged" : ""}${turn.minor ? ".minor" : ""}${turn.retried ? ".retried" : ""}`, {
      href: href("turn", { id: turn.id, ...inherited }),
      title: label,
      "aria-label": label,
      "aria-current": turn.id === current && "true",
      "data-outcome": turn.outcome,
      "data-change": turn.change,
      "data-sign": SIGNS[turn.outcome],
      tabindex: turn.id !== tabStop && -1,
    });
  });
  const later = episode.total - episode.earlier - marks.length;
  const first = href("turn", { id: episode.id, ...inherited });
  return el(
    "div.strip",
    episode.earlier > 0 && el("a.rest", { href: first }, `${formatNumber(episode.earlier)} earlier`),
    marks,
    later > 0 && el("span.rest", `${formatNumber(later)} later`),
  );
}
