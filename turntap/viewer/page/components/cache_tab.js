// Draws a turn's Cache tab: the first bytes that differ from the turn before, and how much the server read again.

import { el } from "../dom.js";
import { counted, formatDuration, formatNumber, shortId } from "../format.js";
import { href } from "../routes.js";
import { swatch, tokenBar } from "./context_fill.js";
import { difference } from "./differences.js";

function cost({ prompt_tokens: total, cached_tokens: cached, previous_tokens: previous, prefill_seconds: seconds }) {
  const time = seconds != null && ` Reading the prompt took ${formatDuration(seconds)}.`;
  if (!total || !previous || cached == null) return el("p.note", "The server does not say how many tokens it reused, so the cost is not known.", time);
  const again = Math.max(Math.min(previous, total) - cached, 0);
  const parts = [["cached", cached], ["read again", again], ["new", Math.max(total - cached - again, 0)]];
  return [
    tokenBar(parts, total),
    el("p.token-legend", parts.map(([name, tokens]) => el("span", swatch(name), `${formatNumber(tokens)} ${name}`))),
    el("p.note", `The prompt had ${counted(total, "token")}.`, time),
  ];
}

export function cache(found, params) {
  if (!found.previous) return el("p.empty", "No earlier turn is linked to this one, so there is nothing to compare.");
  const link = el("a", { href: href("turn", { id: found.previous }) }, `turn ${shortId(found.previous)}`);
  const all = el("a", { href: href("turn", { id: params.id, tab: "changes" }) }, "Changes");
  const change = found.change
    ? [el("p.lead", "A server’s cache ends at the first change since ", link, ". ", all, " has all the others."), el("div.card", difference(found.change))]
    : el("p.empty", "The tools and the messages’ texts begin as in ", link, ". ", all, " has any other difference.");
  return [el("section", el("h2", "What broke the cache"), change), el("section", el("h2", "What it cost"), cost(found))];
}
