// Outcomes as marks, strips and bars. Each has a sign or a shape of its own, so colour is never the only cue.

import { href } from "../address.js";
import { el } from "../dom.js";
import { joined, number } from "../words.js";

const SIGNS = {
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

export function inOrder(counts) {
  const found = new Map(counts);
  return Object.keys(SIGNS).filter((outcome) => found.get(outcome)).map((outcome) => [outcome, found.get(outcome)]);
}

export function swatch(outcome, extra = "") {
  return el(`span.mark${extra}`, { "data-outcome": outcome, "data-sign": SIGNS[outcome], "aria-hidden": "true" });
}

export const named = (outcome) => el("span.named", swatch(outcome), outcome);

export function cues() {
  const meanings = [[".flagged", "finding or invalid call"], [".retried", "retried"]];
  return el("span.cues.soft", meanings.map(([cue, text]) => el("span.named", swatch("native_call", cue), text)));
}

export function bar(counts) {
  const parts = inOrder(counts);
  const label = parts.map(([outcome, count]) => `${number(count)} ${outcome}`).join(", ");
  const pieces = parts.map(([outcome, count]) => el("span", { "data-outcome": outcome, style: { flexGrow: count } }));
  return el("span.bar", { role: "img", title: label, "aria-label": label }, pieces);
}

/** `current` is the id of the turn that is open, and `keep` what its neighbours' addresses inherit. */
export function strip(episode, current = null, keep = {}) {
  const stop = current ?? episode.turns[0].id;
  const marks = episode.turns.map((turn, at) => {
    const label = joined(`Turn ${number(episode.earlier + at + 1)}`, turn.outcome, turn.note);
    return el(`a.mark${turn.flagged ? ".flagged" : ""}${turn.retried ? ".retried" : ""}`, {
      href: href("turn", { id: turn.id, ...keep }),
      title: label,
      "aria-label": label,
      "aria-current": turn.id === current && "true",
      "data-outcome": turn.outcome,
      "data-sign": SIGNS[turn.outcome],
      tabindex: turn.id !== stop && -1,
    });
  });
  const later = episode.total - episode.earlier - marks.length;
  const first = href("turn", { id: episode.id, ...keep });
  return el(
    "div.strip",
    episode.earlier > 0 && el("a.rest", { href: first }, `${number(episode.earlier)} earlier`),
    marks,
    later > 0 && el("span.rest", `${number(later)} later`),
  );
}
