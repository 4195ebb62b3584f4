// Draws the turns that are in flight, each with an age that counts up.

import { el } from "../dom.js";
import { formatNumber, formatTime, joined } from "../format.js";

const TICK_MS = 500;

function formatAge(seconds) {
  const whole = Math.max(Math.floor(seconds), 0);
  if (whole < 60) return `${whole} s`;
  const minutes = Math.floor(whole / 60);
  return minutes < 60 ? `${minutes} min ${whole % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** Counts on from the server's figure, since the browser's clock may differ from the recorder's. */
const age = (seconds) => el("span.age", { "data-since": Date.now() - seconds * 1000 }, formatAge(seconds));

setInterval(() => {
  for (const node of document.querySelectorAll(".age[data-since]")) {
    node.textContent = formatAge((Date.now() - node.dataset.since) / 1000);
  }
}, TICK_MS);

export function inFlightTag(count, oldestAge) {
  return el("span.tag", `${formatNumber(count)} in flight${count > 1 ? ", the oldest" : ""} for `, age(oldestAge));
}

export function inFlightSection({ in_flight: turns, total }) {
  if (!total) return null;
  const rows = turns.map((turn) =>
    el(
      "div.in-flight",
      el("span", "for ", age(turn.age)),
      el("span.match-text", turn.last_message),
      el("span.facts.muted", joined(turn.label, turn.model)),
      el("span.number.muted.wide-only", formatTime(turn.started)),
    ),
  );
  const more = total > turns.length && el("p.more-in-flight.muted", `and ${formatNumber(total - turns.length)} newer`);
  return el("section", el("h2", "In flight", el("span.muted", "sent to the server, and the reply has not ended")), el("div.card", rows, more));
}
